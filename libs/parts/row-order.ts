/** When a statement must meet rows in the order of their commits. */
import { rowsIn } from '#common';
import { integerLiteral, type Setting } from '#sql';
import { engineOf } from './engines.ts';
import type { QueryUses } from './query-uses.ts';
import type { TableScan } from './schema.ts';
import type { Claim } from './shelf.ts';

const smallRowsMax = 100_000;

/** FINAL lets the later row win. On one thread, or from a log, ClickHouse gives rows in the order of their inserts. */
export function orderOf(
  scan: TableScan,
  uses: QueryUses,
  settings: readonly Setting[] = [],
): Pick<Claim, 'isOrdered' | 'isFinal'> {
  const isFinal = uses.occurrencesOf(scan).some(({ table }) => table.final);
  const threads = [...settings, ...uses.settings].findLast(({ name }) => name === 'max_threads')?.value;
  const isSerial = threads?.kind === 'literal' && threads.type !== 'null' && threads.value === '1';
  return { isFinal, isOrdered: isFinal || isSerial || engineOf(scan.schema)?.family === 'log' };
}

/** Several threads would return a log's inserts in any order, and ClickHouse reads so few rows on one. */
export function orderSettings(scans: readonly TableScan[]): Setting[] {
  if (!scans.some(({ schema, parts }) => parts.length > 1 && engineOf(schema)?.family === 'log')) return [];
  const rows = rowsIn(scans.flatMap(({ parts }) => parts));
  return rows <= smallRowsMax ? [{ name: 'max_threads', value: integerLiteral(1) }] : [];
}
