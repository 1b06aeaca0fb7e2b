/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import type { NewPart } from '#catalog';
import { type Bytes, present, QueryError, settleAll, untilAborted } from '#common';
import { type Kernel, outputClause, type Vocabulary } from '#kernel';
import { engineOf, type Mount, type Mounts, mountReading } from '#parts';
import {
  allowedFormat,
  type DataInsert,
  type Destination,
  type Fragment,
  type GroupResult,
  type MergeRequest,
  resultSettings,
  type SmallInsert,
  type WriteWorker,
  type Written,
} from '#planner';
import { integerLiteral, printQuery, printSettings, type Query, type Setting, stringLiteral } from '#sql';
import type { ObjectStore } from '#vfs';
import { tagged } from './hash-rows.ts';
import { inlineDefaults } from './inline-defaults.ts';
import { blockLimits, columnList, loadData } from './load-data.ts';
import { mergeParts } from './merge.ts';
import { Staging } from './staging.ts';

export interface WriteWorkerOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly store: ObjectStore;
}

const parallelLoads = 4;
/** An insert can set these for itself, so passing one says nothing of its neighbours. */
const ownLimits = ['MEMORY_LIMIT_EXCEEDED', 'TIMEOUT_EXCEEDED'];

const inOrder = { name: 'max_insert_threads', value: integerLiteral(1) };

/** The kernel applies them to the whole of an INSERT SELECT. */
function closingSettings(query: Query | undefined): readonly Setting[] {
  return query?.kind === 'setOperation'
    ? closingSettings(query.rest.at(-1)?.query ?? query.first)
    : (query?.settings ?? []);
}

function atDefault(name: string, { settings }: Vocabulary): Setting {
  const text = settings.get(name)?.value ?? '';
  return { name, value: /^-?\d+$/.test(text) ? integerLiteral(BigInt(text)) : stringLiteral(text) };
}

function filling(to: Destination, columns: readonly string[]): Destination {
  return { ...to, table: { ...to.table, schema: inlineDefaults(to.table.schema, columns) } };
}

export class LocalWriteWorker implements WriteWorker {
  readonly #options: WriteWorkerOptions;

  constructor(options: WriteWorkerOptions) {
    this.#options = options;
  }

  async insertData(
    to: Destination,
    insert: DataInsert,
    format: string,
    data: Bytes,
    signal: AbortSignal,
  ): Promise<Written> {
    return this.#stage(filling(to, insert.columns), undefined, [insert], signal, (staging, [own]) =>
      staging.alongside(this.#load(staging, present(own), format, untilAborted(data, signal), signal)),
    );
  }

  async insertGroup(to: Destination, inserts: readonly SmallInsert[], signal: AbortSignal): Promise<GroupResult> {
    const outcomes: GroupResult['outcomes'] = inserts.map(() => 0);
    const limit = pLimit(parallelLoads);
    const loadEach = async (staging: Staging, [index, insert]: [number, SmallInsert]) => {
      outcomes[index] = await this.#load(staging, insert, insert.format, Readable.from([insert.data]), signal).catch(
        (error) => {
          const isOwnFault =
            error instanceof QueryError && (error.isCallersFault || ownLimits.includes(error.codeName));
          if (!isOwnFault) throw error;
          return error;
        },
      );
    };
    const fill = async (staging: Staging, all: readonly SmallInsert[]) => {
      const accepted = () => [...all.entries()].filter(([index]) => typeof outcomes[index] === 'number');
      // A refused insert may have left rows behind, so the others start again without it.
      for (let round = accepted(); round.length > 0; round = accepted()) {
        await settleAll(round.map((entry) => limit(loadEach, staging, entry)));
        if (accepted().length === round.length) break;
        await staging.clear();
      }
      if (outcomes.filter((rows) => typeof rows === 'number' && rows > 0).length > 1) await staging.merge();
    };
    const destination = filling(to, present(inserts[0]).columns);
    return { ...(await this.#stage(destination, undefined, inserts, signal, fill)), outcomes };
  }

  async insertQuery(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<Written> {
    return this.#stage(to, source, [insert], signal, (staging, [own], mount) => {
      const { process, name } = staging.inlet;
      const settings = printSettings([...blockLimits, ...present(own).settings]);
      const query = present(mount).localize(printQuery(source.query));
      const sql = `INSERT INTO ${name} (${columnList(insert.columns)}) SETTINGS ${settings} ${query}`;
      return staging.alongside(process.run(sql, { signal, database: source.database }));
    });
  }

  async insertSelect(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]> {
    return (await this.insertQuery(to, insert, source, signal)).parts.flat();
  }

  async merge(to: Destination, request: MergeRequest, signal: AbortSignal): Promise<NewPart[]> {
    const purpose = { isStored: true, appliesTtl: request.appliesTtl };
    const { parts } = await this.#stage({ ...to, purpose }, undefined, [], signal, (staging) =>
      mergeParts(staging.table, this.#options.store, to.table, request, signal),
    );
    return parts.flat();
  }

  async countMatches(source: Fragment, signal: AbortSignal): Promise<Record<string, number>> {
    const { tables, query, settings, database } = source;
    const mount = await mountReading(this.#options.mounts, source, signal);
    const sql = `${mount.localize(printQuery(query))} ${outputClause('TSV', [...settings, ...mount.settings])}`;
    const rows = await mount.process.rows(sql, { signal, database }).finally(mount.release);
    const counts = new Map(rows.map(([name, count]) => [name, Number(count)]));
    return Object.fromEntries(present(tables[0]).parts.map((part) => [part.id, counts.get(mount.nameOf(part)) ?? 0]));
  }

  async #load(
    { inlet: staging }: Staging,
    insert: DataInsert,
    formatName: string,
    data: Bytes,
    signal: AbortSignal,
  ): Promise<number> {
    const { vocabulary } = this.#options.kernel;
    return loadData(
      { staging, insert, format: allowedFormat(vocabulary, formatName, 'input'), vocabulary, signal },
      data,
    );
  }

  /** Mounts what the statement reads, and gives `fill` the inserts with the settings that they must run with. */
  async #stage<Insert extends DataInsert>(
    to: Destination,
    source: Fragment | undefined,
    inserts: readonly Insert[],
    signal: AbortSignal,
    fill: (staging: Staging, inserts: readonly Insert[], mount: Mount | undefined) => Promise<unknown>,
  ): Promise<Written> {
    const { kernel, mounts, store } = this.#options;
    const { tables = [], reading = source, hashedColumns } = to.flow ?? {};
    const mount = reading && (await mountReading(mounts, reading, signal));
    try {
      const keepsOrder = [to.table, ...tables].some(({ schema }) => engineOf(schema)?.family === 'log');
      const added = [...(keepsOrder ? [inOrder] : []), ...(mount?.settings ?? [])];
      const own = inserts.map((insert, index) => ({
        ...insert,
        settings: [...insert.settings, ...added, ...(hashedColumns ? [tagged(String(index))] : [])],
      }));
      // What shapes the result of an INSERT SELECT's own query must not cut short those of its views.
      const viewSettings = [...inserts.flatMap(({ settings }) => settings), ...closingSettings(source?.query)]
        .filter(({ name }) => resultSettings.test(name))
        .map(({ name }) => atDefault(name, kernel.vocabulary));
      const process = mount?.process ?? (await kernel.process());
      const options = { process, store, signal, viewSettings, localize: mount?.localize };
      const { parts, hashes } = await Staging.run(to, options, (staging) => fill(staging, own, mount));
      return { parts, hashes: inserts.map((_, index) => hashes.get(String(index)) ?? '') };
    } finally {
      mount?.release();
    }
  }
}
