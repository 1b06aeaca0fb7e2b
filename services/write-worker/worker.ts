/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import type { NewPart } from '#catalog';
import { type Bytes, present, QueryError, settleAll, untilAborted } from '#common';
import { type Kernel, outputClause } from '#kernel';
import { engineOf, type Mount, type Mounts, mountReading } from '#parts';
import {
  allowedFormat,
  type DataInsert,
  type Destination,
  type Fragment,
  type GroupResult,
  type MergeRequest,
  type SmallInsert,
  type WriteWorker,
  type Written,
} from '#planner';
import { integerLiteral, printQuery, printSettings } from '#sql';
import type { ObjectStore } from '#vfs';
import { tagged } from './hash-rows.ts';
import { inlineDefaults } from './inline-defaults.ts';
import { blockLimits, columnList, loadData } from './load-data.ts';
import { mergeParts } from './merge.ts';
import { Staging } from './staging.ts';
import { type Blueprint, type Inlet, StagingTables } from './staging-tables.ts';
import { viewSettings } from './view-settings.ts';
import { WarmTables } from './warm-tables.ts';

export interface WriteWorkerOptions {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
  readonly store: ObjectStore;
}

const parallelLoads = 4;
/** An insert can set these for itself, so passing one says nothing of its neighbours. */
const ownLimits = ['MEMORY_LIMIT_EXCEEDED', 'TIMEOUT_EXCEEDED'];

const inOrder = { name: 'max_insert_threads', value: integerLiteral(1) };

interface Job<Insert> {
  readonly to: Destination;
  /** The query of an INSERT SELECT. */
  readonly source?: Fragment;
  readonly inserts: readonly Insert[];
  /** Set for a group. */
  readonly isSmall?: boolean;
}

/** A statement that reads mounted parts runs through their mount, which mends a damaged cache. */
const inletOf = ({ inlet: { process, database, name } }: Staging, mount: Mount | undefined): Inlet => ({
  process: mount?.process ?? process,
  database,
  name,
});

function filling(to: Destination, columns: readonly string[]): Destination {
  return { ...to, table: { ...to.table, schema: inlineDefaults(to.table.schema, columns) } };
}

export class LocalWriteWorker implements WriteWorker {
  readonly #options: WriteWorkerOptions;
  readonly #warm = new WarmTables();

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
    return this.#stage({ to: filling(to, insert.columns), inserts: [insert] }, signal, (staging, [own], mount) =>
      staging.alongside(this.#load(inletOf(staging, mount), present(own), format, untilAborted(data, signal), signal)),
    );
  }

  async insertGroup(to: Destination, inserts: readonly SmallInsert[], signal: AbortSignal): Promise<GroupResult> {
    const outcomes: GroupResult['outcomes'] = inserts.map(() => 0);
    const limit = pLimit(parallelLoads);
    const loadEach = async (inlet: Inlet, [index, insert]: [number, SmallInsert]) => {
      outcomes[index] = await this.#load(inlet, insert, insert.format, Readable.from([insert.data]), signal).catch(
        (error) => {
          const isOwnFault =
            error instanceof QueryError && (error.isCallersFault || ownLimits.includes(error.codeName));
          if (!isOwnFault) throw error;
          return error;
        },
      );
    };
    const fill = async (staging: Staging, all: readonly SmallInsert[], mount: Mount | undefined) => {
      if (all.length > 1 && !staging.isEmpty) await staging.clear();
      const accepted = () => [...all.entries()].filter(([index]) => typeof outcomes[index] === 'number');
      // A refused insert may have left rows behind, so the others start again without it.
      for (let round = accepted(); round.length > 0; round = accepted()) {
        await settleAll(round.map((entry) => limit(loadEach, inletOf(staging, mount), entry)));
        if (accepted().length === round.length) break;
        await staging.clear();
      }
      if (outcomes.filter((rows) => typeof rows === 'number' && rows > 0).length > 1) await staging.merge();
    };
    const destination = filling(to, present(inserts[0]).columns);
    return { ...(await this.#stage({ to: destination, inserts, isSmall: true }, signal, fill)), outcomes };
  }

  async insertQuery(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<Written> {
    return this.#stage({ to, source, inserts: [insert] }, signal, (staging, [own], mount) => {
      const { process, name } = inletOf(staging, mount);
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
    const { parts } = await this.#stage({ to: { ...to, purpose }, inserts: [] }, signal, (staging) =>
      mergeParts(staging.table, this.#options.store, to.table, request, signal),
    );
    return parts.flat();
  }

  async countMatches(source: Fragment, signal: AbortSignal): Promise<Record<string, number>> {
    const { query, settings, database } = source;
    const mount = await mountReading(this.#options.mounts, source, signal);
    const sql = `${mount.localize(printQuery(query))} ${outputClause('TSV', [...settings, ...mount.settings])}`;
    const rows = await mount.process.rows(sql, { signal, database }).finally(mount.release);
    return Object.fromEntries(rows.map(([id, count]) => [id, Number(count)]));
  }

  async #load(
    staging: Inlet,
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
    { to, source, inserts, isSmall = false }: Job<Insert>,
    signal: AbortSignal,
    fill: (staging: Staging, inserts: readonly Insert[], mount: Mount | undefined) => Promise<unknown>,
  ): Promise<Written> {
    const { kernel, mounts, store } = this.#options;
    const { tables: others = [], views = [], reading = source, hashedColumns } = to.flow ?? {};
    const process = await kernel.process();
    const mount = reading && (await mountReading(mounts, reading, signal));
    let tables: StagingTables | undefined;
    let staging: Staging | undefined;
    try {
      const blueprint: Blueprint = {
        tables: [to.table, ...others],
        purpose: to.purpose,
        views,
        viewSettings: viewSettings(inserts, source, kernel.vocabulary),
        hashedColumns,
        localize: (sql) => mount?.localize(sql) ?? sql,
      };
      const loan = isSmall ? await this.#warm.borrow(process, blueprint) : undefined;
      tables = loan?.tables ?? (await StagingTables.create(process, blueprint));
      staging = new Staging(tables, to, store, signal);
      const keepsOrder = blueprint.tables.some(({ schema }) => engineOf(schema)?.family === 'log');
      const added = [...(keepsOrder ? [inOrder] : []), ...(mount?.settings ?? [])];
      const tags = inserts.map(() => randomUUID());
      const own = inserts.map((insert, index) => ({
        ...insert,
        settings: [...insert.settings, ...added, ...(hashedColumns ? [tagged(present(tags[index]))] : [])],
      }));
      await fill(staging, own, mount);
      const { parts, hashes } = await staging.finish(isSmall);
      if (loan) loan.giveBack(parts.flat());
      else tables.drop();
      return { parts, hashes: tags.map((tag) => hashes.get(tag) ?? '') };
    } catch (error) {
      await staging?.abandon();
      tables?.drop();
      // A crash takes the tables' folders away, which shows as all kinds of errors.
      process.requireAlive();
      throw error;
    } finally {
      mount?.release();
    }
  }
}
