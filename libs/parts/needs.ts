/** Which bundles of its parts a statement may read. */
import type { Column, TableSchema } from '#catalog';
import { memoize, present } from '#common';
import { arrayOf, scalarType } from '#kernel';
import type { Expr, Setting } from '#sql';
import { backfilledColumns, derivedOf, storedColumns } from './evolution.ts';
import { type FittedIndex, nestOf } from './fitting.ts';
import type { ColumnSize, PartIndex } from './format.ts';
import type { PartNeed } from './part-cache.ts';
import type { QueryUses } from './query-uses.ts';
import { columnsNamed, definitionOf, keyElements, namesIn, type TableScan } from './schema.ts';

/** Under these the kernel splits its work by the sorting key, which it then reads. */
const keyReadingSettings = /_(pk|split)_ranges/;
/** The kernel never folds these away, given a column. */
const keepers = /^(sum|avg|min|max|any|uniq|uniqExact|toLowCardinality)$/;

export function columnsRead(scan: TableScan, uses: QueryUses, settings: readonly Setting[]): Set<string> {
  const columns = uses.columnsOf(scan);
  if (![...settings, ...uses.settings].some(({ name }) => keyReadingSettings.test(name))) return columns;
  const { orderBy, primaryKey } = definitionOf(scan.schema);
  return new Set([...columns, ...columnsNamed(scan.schema, keyElements(orderBy ?? primaryKey).flatMap(namesIn))]);
}

/** Most mentions can be optimised away: `count(x)`, `x OR 1`, a column of a subquery. */
export function surelyReadsAColumn(scan: TableScan, uses: QueryUses): boolean {
  const [only, another] = uses.occurrencesOf(scan);
  if (!only || another || only.select !== uses.query || only.select.joins?.length) return false;
  const keeps = (expr: Expr): boolean => {
    if (expr.kind === 'alias') return keeps(expr.expr);
    if (expr.kind === 'call') {
      return (
        keepers.test(expr.name) && !uses.aliases.has(expr.name) && expr.args.length === 1 && expr.args.every(keeps)
      );
    }
    return uses.isColumn(scan, expr);
  };
  return only.select.columns.some(keeps);
}

function columnsUpTo(sizes: readonly ColumnSize[], bytes: number): string[] {
  const end = sizes.findIndex(({ bytesMin }) => bytesMin > bytes);
  return sizes.slice(0, end < 0 ? undefined : end).map(({ name }) => name);
}

/**
 * To count rows, the kernel reads the column that is smallest over all the parts that the local table has at that
 * moment. Whichever those are, it is no larger than any one column that we choose, and so in some part too.
 */
export class SmallestColumns {
  readonly #yardstick: string | undefined;

  constructor(indexes: readonly PartIndex[]) {
    const largestOf = ({ columnSizes }: PartIndex) => columnSizes.at(-1)?.bytesMin ?? -1;
    const largest = indexes.reduce<PartIndex | undefined>(
      (a, b) => (a && largestOf(a) >= largestOf(b) ? a : b),
      undefined,
    );
    this.#yardstick = largest?.columnSizes[0]?.name;
  }

  /** The columns that the kernel might pick because of this part. */
  in({ columnSizes, lacking }: FittedIndex): string[] {
    if (this.#yardstick === undefined) return [];
    return [
      ...lacking,
      ...columnsUpTo(columnSizes, columnSizes.find(({ name }) => name === this.#yardstick)?.bytesMax ?? 0),
    ];
  }
}

const narrowestBySchema = new WeakMap<TableSchema, readonly string[]>();

/** While parts come and go the kernel may have no sizes to go by. It then reads the first column of the narrowest type. */
export function narrowestColumns({ schema }: TableScan): readonly string[] {
  return memoize(narrowestBySchema, schema, () => findNarrowest(schema));
}

function findNarrowest(schema: TableSchema): string[] {
  const stored = storedColumns(schema);
  const widthOf = ({ type }: Column) => {
    const scalar = scalarType(type);
    const isFixed = scalar && scalar.family !== 'string' && !scalar.lowCardinality && !scalar.isDoubleWord;
    return isFixed ? arrayOf[scalar.storage].BYTES_PER_ELEMENT + Number(scalar.nullable) : Number.POSITIVE_INFINITY;
  };
  const [narrowest] = stored.toSorted((a, b) => widthOf(a) - widthOf(b) || 0);
  // We cannot tell the width of these, so any might be narrower.
  const isUnsized = ({ type }: Column) =>
    /^(Nullable\()?(FixedString|Tuple|BFloat16|Time)|^LowCardinality\((?!(Nullable\()?String)/.test(type);
  const hasNone = !narrowest || widthOf(narrowest) === Number.POSITIVE_INFINITY;
  const candidates = stored.filter(
    (column) => column === narrowest || isUnsized(column) || (hasNone && !/String|Array|Map|JSON/.test(column.type)),
  );
  return candidates.map(({ name }) => name);
}

/** Whether a projection has all that the statement may read. */
export function fitsProjection({ schema, slices }: TableScan, columns: ReadonlySet<string>): boolean {
  const covers = ([name, inputs]: [string, readonly string[]]) =>
    name.endsWith('.proj') && [...columns].every((it) => inputs.includes(it));
  return !slices && [...derivedOf(schema)].some(covers);
}

/** What the kernel reads in place of the columns that a part lacks: their defaults' inputs, and a Nested's lengths. */
function standIns({ schema }: TableScan, { lacking }: FittedIndex): Set<string> {
  if (lacking.length === 0) return new Set();
  const columns = backfilledColumns(schema).filter(({ name }) => lacking.includes(name));
  return columnsNamed(
    schema,
    columns.flatMap(({ name, default: origin }) => [
      nestOf(name) ?? name,
      ...(origin?.expr ? namesIn(origin.expr) : []),
    ]),
  );
}

/** `indexes` are those of the scan's parts. */
export function partNeeds(
  scan: TableScan,
  indexes: readonly FittedIndex[],
  columns: ReadonlySet<string>,
  usesProjections = false,
): PartNeed[] {
  const indexed = columnsNamed(
    scan.schema,
    definitionOf(scan.schema).indexes.flatMap(({ expr }) => namesIn(expr)),
  );
  const usesIndexes = [...indexed].some((name) => columns.has(name));
  return scan.parts.map((part, at) => {
    const index = present(indexes[at]);
    // A first PREWHERE step that has no stored column, as our own filters can make, reads the part's smallest.
    const smallest = columnsUpTo(index.columnSizes, index.columnSizes[0]?.bytesMax ?? 0);
    const others = standIns(scan, index);
    const isRead = (name: string) => columns.has(name) || smallest.includes(name) || others.has(name);
    const bundles = index.bundles.filter(({ neededBy }) => {
      if (neededBy === 'indexes') return usesIndexes;
      if (neededBy === 'projections') return usesProjections;
      return neededBy === 'all' || neededBy.some(isRead);
    });
    return { part, index, bundles };
  });
}
