/** Embedded ClickHouse in processes of its own: the judge of every answer, and the peer at its best. */
import { cp } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { present } from '#common';
import { clickhouseTable } from '../flights.ts';
import type { Throughput } from '../load.ts';
import { checkAnswer, perSecond } from '../measure.ts';
import { askAll, type Done, PeerProcess } from '../peers.ts';
import type { Query } from './panels.ts';
import { projectionStatements, raw, rollupStatements, type Source } from './sources.ts';

export interface Setup {
  readonly source: Source;
  readonly settings: Readonly<Record<string, number>>;
  readonly processes: number;
  /** In each process. */
  readonly sessions: number;
}

const sessionsMax = 32;
const checkedPerProcess = 30;
const cores = availableParallelism();

/** Where tuning starts. The last three are not the defaults, and each spares a small query some planning or unpacking. */
const leanSettings = { max_threads: 1, use_uncompressed_cache: 1, optimize_move_to_prewhere: 0, enable_analyzer: 0 };
const defaults = { max_threads: cores, use_uncompressed_cache: 0, optimize_move_to_prewhere: 1, enable_analyzer: 1 };

type Change = (setup: Setup) => Partial<Setup>;

/** After the source, each of these is settled in turn. */
const choices: readonly (readonly Change[])[] = [
  ...Object.entries(defaults).map(([name, value]): Change[] => [
    ({ settings }) => ({ settings: { ...settings, [name]: value } }),
  ]),
  [() => ({ sessions: 2 }), ...[cores, sessionsMax].map((sessions) => () => ({ processes: 1, sessions }))],
];

const assignments = (settings: Setup['settings']) =>
  Object.entries(settings).map(([name, value]) => `${name} = ${value}`);

export function describeSetup({ source, settings, processes, sessions }: Setup): string {
  const usual = assignments(defaults);
  const changed = assignments(settings).filter((it) => !usual.includes(it));
  return [source.name, `processes x sessions: ${processes} x ${sessions}`, ...changed].join('; ');
}

const settingsOf = ({ source, settings }: Pick<Setup, 'source' | 'settings'>) =>
  `SET ${[source.settings, ...assignments({ use_query_cache: 0, use_query_condition_cache: 0, ...settings })].join(', ')}`;

const plainSettings = settingsOf({ source: raw, settings: defaults });

const start = (directory: string) => new PeerProcess('ClickHouse', directory);

export class Peer {
  readonly #children: readonly PeerProcess[];

  private constructor(children: readonly PeerProcess[]) {
    this.#children = children;
  }

  /** A process has its folder to itself, so each gets a copy of the tables. */
  static async open(directory: string, parquet: string): Promise<Peer> {
    const [first = '', ...others] = Array.from({ length: cores }, (_, index) => join(directory, `peer-${index}`));
    const builder = start(first);
    const queries = [
      `${clickhouseTable('flights')} SETTINGS old_parts_lifetime = 0`,
      ...projectionStatements,
      `INSERT INTO flights SELECT * FROM file('${parquet}')`,
      'OPTIMIZE TABLE flights FINAL',
      ...rollupStatements,
    ];
    await builder.ask({ setup: plainSettings, queries }).finally(() => builder.close());
    for (const other of others) await cp(first, other, { recursive: true, verbatimSymlinks: true });
    return new Peer([first, ...others].map(start));
  }

  /** With no projection, no rollup and no cache. */
  async query(sql: string): Promise<string> {
    const { answers } = await present(this.#children[0]).ask({ setup: plainSettings, queries: [sql] });
    return present(answers[0]).body;
  }

  /** Throws unless these are the answers of a raw scan. */
  async check(system: string, queries: readonly Query[], answers: Done['answers']): Promise<void> {
    let filled = 0;
    for (const { request, body } of answers) {
      const sql = present(queries[request])(raw);
      const expected = await this.query(sql);
      if (expected !== '') filled++;
      if (expected !== '' || body !== '') checkAnswer(`${system}, for ${sql},`, body, expected);
    }
    if (2 * filled < answers.length) throw new Error('Most of the queries found no rows');
  }

  run(setup: Setup, queries: readonly Query[], seconds: number): Promise<Done> {
    const order = {
      setup: settingsOf(setup),
      queries: queries.map((query) => query(setup.source)),
      timed: { sessions: setup.sessions, seconds },
    };
    return askAll(this.#children.slice(0, setup.processes), order, checkedPerProcess);
  }

  /**
   * Tries one choice at a time, and keeps whichever is faster. Gives every trial, the best first. With a setup that is
   * already `tuned`, only its source is chosen anew.
   */
  async tune(sources: readonly Source[], trial: (setup: Setup) => Promise<Throughput>, tuned?: Setup) {
    const trials: { setup: Setup; rate: number }[] = [];
    for (const changes of [sources.map((source) => () => ({ source })), ...(tuned ? [] : choices)]) {
      const best = trials[0]?.setup ?? tuned ?? { source: raw, settings: leanSettings, processes: cores, sessions: 1 };
      for (const setup of changes.map((change) => ({ ...best, ...change(best) })))
        trials.push({ setup, rate: perSecond(await trial(setup)) });
      trials.sort((a, b) => b.rate - a.rate);
    }
    return trials;
  }

  async close(): Promise<void> {
    await Promise.all(this.#children.map((child) => child.close()));
  }
}
