/** What all queries of one shape depend on. It is found by binding one of them, and holds until a name changes meaning. */
import type { Snapshot, Table, Version } from '#catalog';
import type { Vocabulary } from '#kernel';
import { holdsParts } from '#parts';
import { visitDeep } from '#planner';
import { printQuery, printSettings, type Query } from '#sql';
import type { Context } from '../context.ts';
import { bind } from '../statements/plan.ts';
import { Consulted } from './consulted.ts';
import { seesMerges } from './merges.ts';
import { fillsUnsteadily, isRepeatable } from './repeatable.ts';

/** The binder replaces such a call by a value, which may be that of a setting that is in no key. */
const readsSetting = /getSetting/;

/** One that reads nothing is a ping, which must reach a worker. */
function readsRows(query: Query): boolean {
  let reads = false;
  visitDeep(query, {
    table: () => {
      reads = true;
    },
  });
  return reads;
}

let lastId = 0;

export class Dependencies {
  /** Stands for the shape, and for what its names mean. */
  readonly id = ++lastId;
  readonly #consulted = new Consulted();
  readonly #meanings: string;
  readonly #readIds: ReadonlySet<string>;
  readonly #isRepeatable: boolean;
  readonly #seesMerges: boolean;
  readonly #vocabulary: Vocabulary;
  #checked: Version | undefined;
  #stamp: string | undefined;
  #reads: readonly Pick<Table, 'database' | 'name'>[] = [];

  constructor(query: Query, context: Context) {
    const { snapshot, settings, kernelSettings } = context;
    const { vocabulary } = context.kernel;
    const bound = bind(query, { ...context, snapshot: this.#consulted.watch(snapshot) });
    const { meanings, tables } = this.#consulted.in(snapshot);
    const texts = [printQuery(query), printSettings(settings), ...tables.map(({ schema }) => schema.statement ?? '')];
    this.#vocabulary = vocabulary;
    this.#meanings = meanings;
    this.#readIds = new Set(bound.reads.map(({ table }) => table.id));
    this.#seesMerges = seesMerges(bound, kernelSettings, vocabulary);
    this.#isRepeatable =
      (bound.lookups.length > 0 || readsRows(bound.query)) &&
      !texts.some((text) => readsSetting.test(text)) &&
      isRepeatable(bound, kernelSettings, vocabulary);
    this.holdIn(snapshot);
  }

  /** Stands for the rows in the snapshot last given to `holdIn`. Undefined if a result of them must not be kept. */
  get stamp(): string | undefined {
    return this.#stamp;
  }

  /** The stored tables that the query reads. */
  get reads(): readonly Pick<Table, 'database' | 'name'>[] {
    return this.#reads;
  }

  /** `snapshot` is one that a commit left, so that its version stands for it. */
  holdIn(snapshot: Snapshot): boolean {
    if (snapshot.version === this.#checked) return true;
    const { meanings, tables } = this.#consulted.in(snapshot);
    if (meanings !== this.#meanings) return false;
    const canKeep =
      this.#isRepeatable && !tables.some((it) => holdsParts(it.schema) && fillsUnsteadily(it, this.#vocabulary));
    this.#checked = snapshot.version;
    this.#stamp = canKeep ? this.stampOf(tables) : undefined;
    this.#reads = tables.flatMap(({ id, database, name }) => (this.#readIds.has(id) ? { database, name } : []));
    return true;
  }

  stampOf(tables: readonly Table[]): string {
    return tables
      .map(({ rowsVersion, dataVersion }) => (this.#seesMerges ? dataVersion : (rowsVersion ?? dataVersion)))
      .join();
  }
}
