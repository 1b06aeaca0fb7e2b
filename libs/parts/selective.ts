/** Asks the kernel which granules a query's conditions on the primary key leave, so that only those are fetched. */
import { present, QueryError } from '#common';
import { outputClause, type Vocabulary } from '#kernel';
import {
  childrenOf,
  conjunctsOf,
  type Expr,
  integerLiteral,
  printExpr,
  quoteIdentifier,
  quoteString,
  type Setting,
} from '#sql';
import type { CachedPart } from './cached-part.ts';
import type { QueryUses } from './query-uses.ts';
import { type Range, union } from './ranges.ts';
import { canNumberRows, type RowRanges } from './restriction.ts';
import { definitionOf, keyElements, namesIn, type TableScan } from './schema.ts';
import type { Hold } from './shelf.ts';

/** Fetching less than this takes about as long as asking. */
const savingBytesMin = 1 << 20;
/** A column that is read this often is fetched whole, and spares its later readers the question and the filter. */
const selectiveReadsMax = 4;
/** Each range is a test on every row. */
const rangesMax = 32;

/** A condition on key columns that every row which the query takes from the table meets. */
export function keyCondition(scan: TableScan, uses: QueryUses, vocabulary: Vocabulary): string | undefined {
  const [only, another] = uses.occurrencesOf(scan);
  if (!only || another || only.select.joins?.length || only.table.final || only.table.columnAliases) return undefined;
  if (!canNumberRows(scan)) return undefined;
  const { primaryKey, orderBy } = definitionOf(scan.schema);
  const keyColumns = new Set(keyElements(primaryKey ?? orderBy).flatMap(namesIn));
  const standsAlone = (expr: Expr): boolean => {
    if (expr.kind !== 'call') return expr.kind === 'literal' || uses.isColumn(scan, expr);
    const isPure = !uses.aliases.has(expr.name) && vocabulary.findFunction(expr.name)?.deterministic;
    return Boolean(isPure) && childrenOf(expr).every(standsAlone);
  };
  const conjuncts = [only.select.prewhere, only.select.where]
    .flatMap(conjunctsOf)
    .filter((expr) => standsAlone(expr) && namesIn(expr).some((name) => keyColumns.has(name)));
  return conjuncts.map((expr) => `(${printExpr(expr)})`).join(' AND ') || undefined;
}

/** Counts as a selective read if so. */
export function isWorthSelecting(parts: readonly CachedPart[]): boolean {
  const entries = parts.flatMap(({ bundles }) => [...bundles.values()]);
  let bytes = 0;
  for (const entry of entries) {
    const partial = entry.copies.filter((copy) => copy.stored.rows && !copy.isWhole);
    if (partial.length === 0 || entry.selectiveReads++ >= selectiveReadsMax) continue;
    for (const { stored } of partial) bytes += stored.bytes;
  }
  return bytes >= savingBytesMin;
}

/** `settings` are the statement's, since they can change what the condition means. */
export async function selectedRows(
  { scan, hold, parts }: { scan: TableScan; hold: Hold; parts: readonly CachedPart[] },
  condition: string,
  settings: readonly Setting[],
  signal?: AbortSignal,
): Promise<RowRanges> {
  const { local, names } = hold;
  // Skip indexes are not fetched yet, and extremes would pass for parts.
  const off = ['use_skip_indexes', 'extremes'].map((name) => ({ name, value: integerLiteral(0) }));
  const args = [local.database, quoteIdentifier(scan.name), condition, `[${names.map(quoteString).join()}]`];
  const answer = await local.process
    .rows(`SELECT * FROM mergeTreeAnalyzeIndexes(${args.join()}) ${outputClause('TSV', [...settings, ...off])}`, {
      signal,
    })
    .catch((error) => {
      // The query will say what is wrong with it in its own words.
      if (error instanceof QueryError && !signal?.aborted) return [];
      throw error;
    });
  const granulesByName = new Map(answer.map(([name, granules]) => [name, granules]));
  const selected = new Map<string, readonly Range[]>();
  for (const [at, { part, index }] of parts.entries()) {
    const granules = granulesByName.get(names[at]);
    if (granules === undefined || index.granuleRows.length === 0) continue;
    const starts = [0];
    for (const rows of index.granuleRows) starts.push(present(starts.at(-1)) + rows);
    const rowAt = (granule: string | undefined) => present(starts[Number(granule)]);
    let ranges = union(
      [...granules.matchAll(/(\d+),(\d+)/g)].map(([, from, to]) => ({ start: rowAt(from), end: rowAt(to) })),
    );
    if (ranges.length > rangesMax) ranges = [{ start: present(ranges[0]).start, end: present(ranges.at(-1)).end }];
    // Most of a column costs about as much as all of it.
    if (ranges.reduce((sum, { start, end }) => sum + end - start, 0) <= part.rows / 2) selected.set(part.id, ranges);
  }
  return selected;
}
