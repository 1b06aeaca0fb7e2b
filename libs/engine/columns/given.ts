/** Columns that are handed over with a query, and not read from parts: the results of a first stage or of inner queries. */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { memoize, present } from '#common';
import { type NativeColumn, scalarType } from '#kernel';
import { sliceRowsMax, type TableScan } from '#parts';
import { decline, type ResultColumn, structureOf } from '#planner';
import { stringLiteral, type TableFunction } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { assemble, rowsOf } from './assemble.ts';
import type { Lease } from './lease.ts';
import { inputOf, type Loaded } from './loader.ts';

const tables = new LRUCache<string, TableScan>({
  maxSize: 8 << 20,
  sizeCalculation: (_, key) => 1024 + 8 * key.length,
});

const givenName = '__given';

export const isGiven = ({ name, id }: TableScan) => name === givenName && !id.includes('-');

/** What the kernel can describe a query over, with no table made for it. */
export const emptySource = (columns: readonly ResultColumn[]): TableFunction => ({
  kind: 'tableFunction',
  name: 'null',
  args: [stringLiteral(structureOf(columns))],
});

/** An empty table with these columns, over which the engine can plan. Undefined unless it can hold them all. */
export function givenTable(fields: readonly ResultColumn[]): TableScan | undefined {
  const structure = structureOf(fields);
  const isHeld = ({ type }: ResultColumn) => (scalarType(type)?.name ?? 'Nothing') !== 'Nothing';
  if (!tables.has(structure) && !fields.every(isHeld)) return undefined;
  return memoize(tables, structure, () => {
    const columns = fields.map((field, index) => ({ id: index + 1, ...field }));
    const schema = { columns, definition: `(${structure}) ENGINE = MergeTree ORDER BY tuple()` };
    return { id: hash('md5', structure), name: givenName, schemaVersion: 0, schema, parts: [] };
  });
}

/** `held` is the SQL of each column of a block. They leave the cache when the lease ends. */
export function loadGiven(
  blocks: readonly NativeColumn[][],
  held: readonly string[],
  terms: readonly (InputTerm | LookupTerm)[],
  lease: Lease,
): Loaded {
  const total = blocks.reduce((sum, [first]) => sum + (first?.values.length ?? 0), 0);
  const slices = Array.from({ length: Math.ceil(total / sliceRowsMax) }, (_, index) => {
    const start = index * sliceRowsMax;
    return { key: String(index), start, rows: Math.min(sliceRowsMax, total - start) };
  });
  const load = (term: InputTerm | LookupTerm) => {
    const index = held.indexOf(term.sql);
    if (index < 0) decline(`only the kernel can compute ${term.sql}`);
    const series = lease.privateSeries(term.type);
    const assembled = assemble(
      blocks.map((block) => present(block[index])),
      term.type,
      total,
      series.dictionary,
    );
    for (const slice of slices) lease.add(series, slice.key, rowsOf(assembled, slice.start, slice.rows));
    return [term.sql, inputOf(series, slices, lease)] as const;
  };
  return { slices, leaves: new Map(terms.map(load)) };
}
