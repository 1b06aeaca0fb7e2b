/** The write worker: has the kernel sort and encode rows into parts in a staging table, then uploads them. */
import type { NewPart } from '#catalog';
import { type Bytes, present, untilAborted } from '#common';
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
import { newTag } from './hash-rows.ts';
import { inlineDefaults } from './inline-defaults.ts';
import { blockLimits, columnList, loadData } from './load-data.ts';
import { GroupLoad } from './load-group.ts';
import { mergeParts } from './merge.ts';
import { parallelStructure } from './parallel-load.ts';
import { infersTypes, isRowWise } from './row-wise.ts';
import { Staging } from './staging.ts';
import { type Blueprint, type Inlet, StagingTables } from './staging-tables.ts';
import type { Outlets } from './upload.ts';
import { viewSettings } from './view-settings.ts';
import { WarmTables } from './warm-tables.ts';

export interface WriteWorkerOptions extends Outlets {
  readonly kernel: Kernel;
  readonly mounts: Mounts;
}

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
    const { vocabulary } = this.#options.kernel;
    const filled = filling(to, insert.columns);
    return this.#stageAlone({ to: filled }, insert, signal, (inlet, own) => {
      const load = {
        staging: inlet,
        insert: own,
        format: allowedFormat(vocabulary, format, 'input'),
        vocabulary,
        signal,
        structure: isRowWise(to, vocabulary) ? parallelStructure(filled, insert) : undefined,
      };
      return loadData(load, untilAborted(data, signal));
    });
  }

  async insertGroup(to: Destination, given: readonly SmallInsert[], signal: AbortSignal): Promise<GroupResult> {
    const { vocabulary } = this.#options.kernel;
    const job = { to: filling(to, present(given[0]).columns), inserts: given, isSmall: true };
    const traits = {
      canShare: given.length > 1 && isRowWise(to, vocabulary) && !infersTypes(to),
      columns: to.table.schema.columns,
      isHashed: Boolean(to.flow?.hashedColumns),
    };
    let outcomes: GroupResult['outcomes'] = [];
    const written = await this.#stage(job, signal, async (staging, inserts, mount) => {
      const load = new GroupLoad({ ...traits, staging, inlet: inletOf(staging, mount), inserts, vocabulary, signal });
      await load.run();
      outcomes = load.outcomes;
      return load.hashKeys;
    });
    return { ...written, outcomes };
  }

  async insertQuery(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<Written> {
    return this.#stageAlone({ to, source }, insert, signal, ({ process, name }, own, mount) => {
      const settings = printSettings([...blockLimits, ...own.settings]);
      const query = present(mount).localize(printQuery(source.query));
      const sql = `INSERT INTO ${name} (${columnList(insert.columns)}) SETTINGS ${settings} ${query}`;
      return process.run(sql, { signal, database: source.database });
    });
  }

  async insertSelect(to: Destination, insert: DataInsert, source: Fragment, signal: AbortSignal): Promise<NewPart[]> {
    return (await this.insertQuery(to, insert, source, signal)).parts.flat();
  }

  async merge(to: Destination, request: MergeRequest, signal: AbortSignal): Promise<NewPart[]> {
    const purpose = { isStored: true, appliesTtl: request.appliesTtl };
    const { parts } = await this.#stage({ to: { ...to, purpose }, inserts: [] }, signal, async (staging) => {
      await mergeParts(staging.table, this.#options.store, to.table, request, signal);
      return [];
    });
    return parts.flat();
  }

  async countMatches(source: Fragment, signal: AbortSignal): Promise<Record<string, number>> {
    const { query, settings, database } = source;
    const mount = await mountReading(this.#options.mounts, source, signal);
    const sql = `${mount.localize(printQuery(query))} ${outputClause('TSV', [...settings, ...mount.settings])}`;
    const rows = await mount.process.rows(sql, { signal, database }).finally(mount.release);
    return Object.fromEntries(rows.map(([id, count]) => [id, Number(count)]));
  }

  /** For one insert of any size, whose parts are uploaded as they are written. */
  #stageAlone(
    job: Pick<Job<DataInsert>, 'to' | 'source'>,
    insert: DataInsert,
    signal: AbortSignal,
    fill: (inlet: Inlet, insert: DataInsert, mount: Mount | undefined) => Promise<unknown>,
  ): Promise<Written> {
    return this.#stage({ ...job, inserts: [insert] }, signal, async (staging, [given], mount) => {
      const { setting, keys } = newTag();
      const settings = [...present(given).settings, ...(job.to.flow?.hashedColumns ? [setting] : [])];
      await staging.alongside(fill(inletOf(staging, mount), { ...insert, settings }, mount));
      return keys;
    });
  }

  /**
   * Mounts what the statement reads, and gives `fill` the inserts with the settings that they must run with. It returns
   * the keys of their hashes.
   */
  async #stage<Insert extends DataInsert>(
    { to, source, inserts, isSmall = false }: Job<Insert>,
    signal: AbortSignal,
    fill: (staging: Staging, inserts: readonly Insert[], mount: Mount | undefined) => Promise<string[]>,
  ): Promise<Written> {
    const { kernel, mounts } = this.#options;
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
      const isOfData = inserts.length > 0 && !source;
      const loan = isOfData ? await this.#warm.borrow(process, blueprint) : undefined;
      tables = loan?.tables ?? (await StagingTables.create(process, blueprint));
      staging = new Staging(tables, to, this.#options, signal);
      const keepsOrder = blueprint.tables.some(({ schema }) => engineOf(schema)?.family === 'log');
      const added = [...(keepsOrder ? [inOrder] : []), ...(mount?.settings ?? [])];
      const own = inserts.map((insert) => ({ ...insert, settings: [...insert.settings, ...added] }));
      const keys = await fill(staging, own, mount);
      const { parts, hashes } = await staging.finish(isSmall);
      if (loan) loan.giveBack(parts.flat());
      else tables.drop();
      return { parts, hashes: keys.map((key) => hashes.get(key) ?? '') };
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
