/** Writes the rows of stored parts again: changed, for another schema, or for another table. */
import pLimit from 'p-limit';
import type { NewPart, Table } from '#catalog';
import { settleAll } from '#common';
import {
  columnsNamed,
  definitionOf,
  derivedOf,
  isBlank,
  keyColumns,
  lacksColumn,
  lacksIndex,
  localDatabase,
  namesIn,
  sliceRowsMax,
  slicesOf,
  storedColumns,
  type TableScan,
  tableScan,
} from '#parts';
import type { Fragment } from '#planner';
import { type Assignment, call, identifier, integerLiteral, type Select, stringLiteral } from '#sql';
import type { Storage } from '../context.ts';
import { withBoundDefaults } from '../views/lookup-defaults.ts';
import type { Keep } from './commit.ts';
import { type Write, write } from './write.ts';

const partsAtOnce = 4;

/** Rows keep their order, none is folded, nothing is computed that was given, and a slice makes one part. */
const asTheyAre = Object.entries({
  max_threads: 1,
  max_insert_threads: 1,
  optimize_on_insert: 0,
  insert_allow_materialized_columns: 1,
  min_insert_block_size_rows: sliceRowsMax,
  min_insert_block_size_bytes: 96 << 20,
}).map(([name, value]) => ({ name, value: integerLiteral(value) }));

type Job = Pick<Write, 'warehouse' | 'client' | 'signal'>;

export interface Rewrite {
  readonly target: TableScan;
  /** Those that the query gives. */
  readonly columns: readonly string[];
  /** Its first table is the one part to write again. */
  readonly source: Fragment;
}

/** Whether new values for these columns can leave the files of all the others as they are. */
export function canPatch(part: NewPart, { schema }: TableScan, names: readonly string[]): boolean {
  const { columns, projections } = definitionOf(schema);
  // The kernel would refuse to assign to these, or compute them again.
  const computed = columns.flatMap(({ name, default: origin }) =>
    origin?.kind === 'MATERIALIZED' && origin.expr ? [name, ...columnsNamed(schema, namesIn(origin.expr))] : [],
  );
  const fixed = new Set([...computed, ...keyColumns(schema)]);
  const isComplete =
    !storedColumns(schema).some((column) => lacksColumn(part, column)) &&
    ![...derivedOf(schema).keys()].some((name) => lacksIndex(part, schema, name));
  return (
    part.statistics?.type === 'Wide' &&
    isComplete &&
    !projections &&
    names.length > 0 &&
    !names.some((name) => fixed.has(name))
  );
}

/** One statement's rewrites, of which a few run at a time. */
export class Rewriter {
  readonly #storage: Storage;
  readonly #job: Job;
  readonly #keep: Keep;
  readonly #limit = pLimit(partsAtOnce);

  constructor(storage: Storage, { warehouse, client, signal }: Job, keep: Keep) {
    this.#storage = storage;
    this.#job = { warehouse, client, signal };
    this.#keep = keep;
  }

  /** A large part is written in slices, side by side, unless each would have to run subqueries again. */
  async rewrite({ target, columns, source }: Rewrite): Promise<NewPart[]> {
    const [scan, another] = source.tables;
    const [part] = scan?.parts ?? [];
    const slices = part && !another ? slicesOf(part) : [];
    const sources =
      scan && slices.length > 1
        ? slices.map(({ part: { id }, index }) => ({ ...source, tables: [{ ...scan, slices: { [id]: [index] } }] }))
        : [source];
    const settings = [...source.settings, ...asTheyAre];
    const insert = { database: source.database, columns, settings };
    const { kernel, catalog } = this.#storage;
    const bound = withBoundDefaults(tableScan(target, []), { kernel, snapshot: catalog.latest() });
    const lookups = [...(source.lookups ?? []), ...bound.lookups];
    const written = await forEachPart(sources, (each) =>
      this.#write(bound.table, (worker, to) =>
        worker.insertSelect(
          { ...to, purpose: { isStored: true } },
          insert,
          { ...each, settings, lookups },
          this.#job.signal,
        ),
      ),
    );
    return written.flat();
  }

  /** Only the assigned columns are encoded anew. See `canPatch`. */
  async patch(part: NewPart, table: TableScan, assignments: readonly Assignment[]): Promise<NewPart[]> {
    const scan = tableScan(table, [{ ...part, version: 0 }]);
    const written = await this.#write(scan, (worker, to) => worker.merge(to, { assignments }, this.#job.signal));
    // The files of dropped columns are still in it.
    return written.map((it) => ({ ...it, lastId: part.lastId }));
  }

  /** The part's rows as `target` stores them. Columns are paired by `key`. */
  convert(part: NewPart, from: Table, target: TableScan, key: 'id' | 'name'): Promise<NewPart[]> {
    const sources = new Map(storedColumns(from.schema).map((column) => [column[key], column]));
    const pairs = storedColumns(target.schema).flatMap((column) => {
      const source = sources.get(column[key]);
      return source && !(key === 'id' && isBlank(part, column)) ? { source, column } : [];
    });
    // The kernel converts a column as it reads it, so assigning it to itself stores the new type.
    const retyped = pairs.flatMap(({ source, column }) => (source.type === column.type ? [] : column.name));
    // A cast between enums keeps a value that has lost its name, and only writing it out fails.
    const named = pairs.flatMap(({ source, column }) =>
      source.type !== column.type && column.type.includes('Enum')
        ? call('toString', call('CAST', identifier(source.name), stringLiteral(column.type)))
        : [],
    );
    if (key === 'id' && named.length === 0 && canPatch(part, target, retyped)) {
      return this.patch(
        part,
        target,
        retyped.map((column) => ({ column, expr: identifier(column) })),
      );
    }
    const query: Select = {
      kind: 'select',
      columns: pairs.map(({ source }) => identifier(source.name)),
      from: { source: { kind: 'table', database: localDatabase(from), name: from.name } },
      where: named.length > 0 ? call('not', call('ignore', ...named)) : undefined,
    };
    const tables = [tableScan(from, [{ ...part, version: from.dataVersion }])];
    const source = { query, tables, database: 'default', settings: [] };
    return this.rewrite({ target, columns: pairs.map(({ column }) => column.name), source });
  }

  #write(table: TableScan, work: Parameters<typeof write<NewPart[]>>[2]): Promise<NewPart[]> {
    return this.#limit(async () => this.#keep(await write(this.#storage, { ...this.#job, table }, work)));
  }
}

/** A few at a time. If one fails, those that have not started are skipped. */
export function forEachPart<Part, Result>(
  parts: readonly Part[],
  work: (part: Part) => Promise<Result>,
): Promise<Result[]> {
  const limit = pLimit(partsAtOnce);
  let failure: Promise<never> | undefined;
  const attempt = (part: Part) =>
    failure ??
    work(part).catch((error) => {
      failure ??= Promise.reject(error);
      return failure;
    });
  return settleAll(parts.map((part) => limit(attempt, part)));
}
