/** Columns that are handed over with a query, and not read from parts: the results of a first stage or of inner queries. */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { TableSchema } from '#catalog';
import { memoize, present } from '#common';
import { type NativeColumn, scalarType } from '#kernel';
import { sliceRowsMax, type TableScan } from '#parts';
import { decline, type ResultColumn, structureOf } from '#planner';
import { identifier, printExpr } from '#sql';
import type { InputTerm, LookupTerm } from '../plan/plan.ts';
import { assemble, rowsOf, TooManyStrings } from './assemble.ts';
import type { Lease } from './cache.ts';
import { inputOf, type Loaded } from './loader.ts';

const tables = new LRUCache<string, TableScan>({
  maxSize: 8 << 20,
  sizeCalculation: (_, key) => 1024 + 8 * key.length,
});

/** An empty table with these columns, over which the engine can plan. Undefined unless it can hold them all. */
export function givenTable(fields: readonly ResultColumn[]): TableScan | undefined {
  const structure = structureOf(fields);
  const isHeld = ({ type }: ResultColumn) => (scalarType(type)?.name ?? 'Nothing') !== 'Nothing';
  if (!tables.has(structure) && !fields.every(isHeld)) return undefined;
  return memoize(tables, structure, () => {
    const columns = fields.map((field, index) => ({ id: index + 1, ...field }));
    const schema = { columns, definition: `(${structure}) ENGINE = MergeTree ORDER BY tuple()` };
    return { id: hash('md5', structure), name: '__given', schemaVersion: 0, schema, parts: [] };
  });
}

/** Each block has the schema's columns, in order. They leave the cache when the lease ends. */
export function loadGiven(
  blocks: readonly NativeColumn[][],
  schema: TableSchema,
  terms: readonly (InputTerm | LookupTerm)[],
  lease: Lease,
): Loaded {
  const total = blocks.reduce((sum, [first]) => sum + (first?.values.length ?? 0), 0);
  const slices = Array.from({ length: Math.ceil(total / sliceRowsMax) }, (_, index) => {
    const start = index * sliceRowsMax;
    return { key: String(index), start, rows: Math.min(sliceRowsMax, total - start) };
  });
  const load = (term: InputTerm | LookupTerm) => {
    const index = schema.columns.findIndex(({ name }) => printExpr(identifier(name)) === term.sql);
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
  try {
    return { slices, leaves: new Map(terms.map(load)) };
  } catch (error) {
    if (error instanceof TooManyStrings) decline('a column has too many distinct values');
    throw error;
  }
}
