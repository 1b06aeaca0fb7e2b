/** What one cuboid holds of the fact table in one snapshot, and how a query gets the rest. */
import type { Part, Piece, Table } from '#catalog';
import { memoize, present, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { engineOf, rangeTerms, type TableScan, tableScan } from '#parts';
import { canBeTrue, columnParts, decline, guardDecimalSums, selectParts } from '#planner';
import { identifier, printExpr } from '#sql';
import { coverOf } from '../cover.ts';
import { type Cube, factOf, partsOf, piecesOf } from '../cube.ts';
import { fromRawRows } from '../cuboid.ts';
import { digest } from '../model.ts';
import { checkDefaults } from './defaults.ts';
import { type Grain, isPlainInAllYears, plainYears, secondsPerDay } from './grains.ts';
import type { Option } from './options.ts';

export interface Coverage {
  /** The cuboid, with the parts of the pieces that are read. */
  readonly table: Table;
  /** The same for a worker, with the rows that it computes from a few small parts that have no piece. */
  readonly scan: TableScan;
  readonly uncovered: readonly Part[];
  /** Set if those are too many for that: a table of them alone, which the query reads raw. */
  readonly rest?: Table;
}

/** Computing these takes some tens of milliseconds, once. */
const computedMax = { parts: 64, rows: 500_000 };

/** Its parts are no version of any table, which pruning would otherwise tell the worker. */
const standIn = (table: Table, parts: readonly Part[]): Table => ({ ...table, parts, dataVersion: -1 });

function cover(cube: Cube, { match, question }: Option, vocabulary: Vocabulary): Coverage {
  const { cuboid, needs, pairing } = match;
  const fact = factOf(cube);
  const isSafe = (piece: Piece) =>
    (piece.keepsRows || !needs.keepsRows) && needs.uniqueJoins.every((it) => piece.uniqueJoins.includes(it));
  const built = piecesOf(cube, cuboid);
  const { pieces, uncovered } = coverOf(fact.parts, built.filter(isSafe));
  const rows = rowsIn(uncovered);
  const isSelfJoin = cube.model.tables.some(({ table }, place) => place > 0 && table.id === fact.id);
  const isComputed = uncovered.length <= computedMax.parts && rows <= computedMax.rows && !isSelfJoin;
  if (uncovered.length > 0 && (pieces.length === 0 || (!isComputed && 2 * rows > rowsIn(fact.parts)))) {
    decline(
      built.every(isSafe) ? 'too little of it is built yet' : 'a join that the query lacks drops or repeats rows',
    );
  }
  const table = standIn(cuboid.table, partsOf(cube, pieces));
  const scan: TableScan = { ...tableScan(table, table.parts), isComplete: true };
  if (uncovered.length === 0) return { table, scan, uncovered };
  if (!isComputed)
    return { table, scan, uncovered, rest: standIn({ ...fact, id: digest(fact.id, 'rest') }, uncovered) };

  // They are joined as the query joins them, which needs no proof.
  const tables = cube.model.tables.map((it, place) => {
    const asked = question.star.tables[pairing[place] ?? -1];
    return asked && { ...it, isLeft: asked.isLeft };
  });
  const joined = new Set(tables.slice(1).flatMap((it) => it?.table ?? []));
  // A left join stands in for one of the cube's inner joins only if it gives no NULL.
  const usesNulls = cube.model.usesNulls && cube.model.tables.some(({ isLeft }, place) => isLeft && tables[place]);
  const unguarded = fromRawRows(cuboid, { filter: cube.model.filter, tables, usesNulls });
  const query = guardDecimalSums(
    unguarded,
    [fact, ...joined].flatMap(({ schema }) => schema.columns),
    vocabulary,
  ) as typeof unguarded;
  const computed = {
    key: digest(
      cuboid.id,
      cube.joined,
      tables.map((it) => it?.isLeft),
    ),
    query,
    tables: [
      tableScan(fact, uncovered),
      ...[...joined].map((it) => ({ ...tableScan(it, it.parts), isComplete: true as const })),
    ],
  };
  return { table, scan: { ...scan, computed }, uncovered };
}

/** Whether a time column may have a value outside the plain years. */
function hasValuesBeyond(table: Table, { column, type }: Grain): boolean {
  const sql = printExpr(identifier(present(columnParts(column)).name));
  const term = rangeTerms(table.schema).find((it) => it.sql === sql);
  const perDay = type.family === 'date' ? 1n : BigInt(secondsPerDay) * 10n ** BigInt(type.scale);
  const [first, end] = [BigInt(plainYears.firstDay) * perDay, BigInt(plainYears.endDay) * perDay];
  const outside = selectParts(table.parts, (ranges) => {
    const range = term && ranges(term);
    return !range || (range.bounds && (BigInt(range.bounds[0]) < first || BigInt(range.bounds[1]) >= end))
      ? canBeTrue
      : 0;
  });
  return outside.length > 0;
}

function checkData(cube: Cube, { match, question }: Option): void {
  const { tables } = cube.model;
  const fact = factOf(cube);
  if (tables.slice(1).some(({ table }) => table.dataVersion < 0))
    decline('this transaction has changed a joined table');
  if (question.star.tables[present(match.pairing[0])]?.isFinal) {
    const { name, args } = present(engineOf(fact.schema)).local;
    // The other engines drop rows even from a part that is folded.
    const onlyFolds = name === 'AggregatingMergeTree' || (name === 'ReplacingMergeTree' && args.length < 2);
    if (!onlyFolds || fact.parts.length > 1 || fact.parts.some((part) => !part.isFolded))
      decline('FINAL has rows to fold');
  }
  for (const { bucket, grain } of match.derivations) {
    if (isPlainInAllYears(bucket) && isPlainInAllYears(grain)) continue;
    const { place, name } = present(columnParts(bucket.column));
    const isFilledIn = question.star.tables[present(match.pairing[place])]?.isLeft;
    if (isFilledIn || hasValuesBeyond(present(tables[place]).table, bucket))
      decline(`${name} may have values beyond the years 1971 to 2099`);
  }
}

const coverages = new WeakMap<
  Table,
  { readonly versions: string; readonly fact: Table; readonly byUse: Map<string, Coverage> }
>();

/** Declines if the cuboid is of no use in this snapshot. Queries that need the same share one. */
export function coverageOf(cube: Cube, option: Option, vocabulary: Vocabulary): Coverage {
  checkData(cube, option);
  checkDefaults(cube.model, vocabulary);
  const { cuboid, needs, pairing } = option.match;
  const fact = factOf(cube);
  const versions = cube.model.tables
    .map(({ table }) => `${table.id} ${table.schemaVersion} ${table.dataVersion}`)
    .join();
  let known = coverages.get(cube.table);
  if (known?.fact !== fact || known.versions !== versions) {
    known = { fact, versions, byUse: new Map() };
    coverages.set(cube.table, known);
  }
  const use = JSON.stringify([
    cuboid.id,
    needs,
    pairing.map((place) => option.question.star.tables[place ?? -1]?.isLeft),
  ]);
  return memoize(known.byUse, use, () => cover(cube, option, vocabulary));
}
