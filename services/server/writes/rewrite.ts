/** Writes the rows of stored parts again, for another schema or another table. */
import pLimit from 'p-limit';
import type { Column, NewPart, Table } from '#catalog';
import { settleAll } from '#common';
import { isBlank, localDatabase, storedColumns, type TableScan, tableScan } from '#parts';
import type { Fragment } from '#planner';
import { identifier, integerLiteral, type Select } from '#sql';
import type { Storage } from '../context.ts';
import { type Write, write } from './write.ts';

const partsAtOnce = 4;

/** Rows keep their order, none is folded, and nothing is computed that was given. */
const asTheyAre = Object.entries({
  max_threads: 1,
  max_insert_threads: 1,
  optimize_on_insert: 0,
  insert_allow_materialized_columns: 1,
}).map(([name, value]) => ({ name, value: integerLiteral(value) }));

export type Job = Pick<Write, 'warehouse' | 'client' | 'signal'>;

export interface Rewrite {
  readonly target: TableScan;
  /** Those that the query gives. */
  readonly columns: readonly string[];
  readonly source: Fragment;
}

export function rewrite(storage: Storage, job: Job, { target, columns, source }: Rewrite): Promise<NewPart[]> {
  const settings = [...source.settings, ...asTheyAre];
  const insert = { database: source.database, columns, settings };
  return write(storage, { ...job, table: tableScan(target, []) }, (worker, to) =>
    worker.insertSelect({ ...to, purpose: { isStored: true } }, insert, { ...source, settings }, job.signal),
  );
}

/** The part's rows as `target` stores them. Columns are paired by `key`. */
export function convert(
  storage: Storage,
  job: Job,
  part: NewPart,
  {
    from,
    target,
    key,
  }: { readonly from: Table; readonly target: TableScan; readonly key: keyof Column & ('id' | 'name') },
): Promise<NewPart[]> {
  const sources = new Map(storedColumns(from.schema).map((column) => [column[key], column]));
  const pairs = storedColumns(target.schema).flatMap((column) => {
    const source = sources.get(column[key]);
    return source && !(key === 'id' && isBlank(part, column)) ? { source: source.name, target: column.name } : [];
  });
  const query: Select = {
    kind: 'select',
    columns: pairs.map(({ source }) => identifier(source)),
    from: { source: { kind: 'table', database: localDatabase(from), name: from.name } },
  };
  const source = {
    query,
    tables: [tableScan(from, [{ ...part, version: from.dataVersion }])],
    database: 'default',
    settings: [],
  };
  return rewrite(storage, job, { target, columns: pairs.map((pair) => pair.target), source });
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
