/** The queries that a build has write workers run, each with the parts that it reads. */
import type { NewPart, Part, Table } from '#catalog';
import { present, rowsIn } from '#common';
import { type Cube, type Cuboid, factOf, fromCuboid, fromRawRows, joinKeysOf, localTable, starTable } from '#cube';
import type { Vocabulary } from '#kernel';
import { type TableScan, tableScan } from '#parts';
import { type Fragment, guardDecimalSums } from '#planner';
import { allOf, call, type Expr, identifier, integerLiteral, type Select } from '#sql';

/** A piece up to this size is one part. Larger ones are sorted first, so that their parts do not overlap. */
const partRowsMax = 4_000_000;
const spillBytes = 512 << 20;

const settings = Object.entries({
  max_insert_threads: 1,
  min_insert_block_size_rows: partRowsMax,
  max_bytes_before_external_group_by: spillBytes,
  max_bytes_before_external_sort: spillBytes,
}).map(([name, value]) => ({ name, value: integerLiteral(value) }));

/** A local table of the builder's own: queries' tables are left alone, and a joined copy of the same table is whole. */
const apart = (table: Table) => ({ ...table, isShare: true }) as const;

function scanApart(table: Table, parts: readonly NewPart[]): TableScan {
  const stored = parts.map((part) => ({ version: 0, ...part }));
  return { ...tableScan(table, stored), isShare: true, isComplete: true };
}

const wholeScan = (table: Table): TableScan => ({
  ...tableScan(table, table.parts),
  dataVersion: table.dataVersion,
  isComplete: true,
});

const fragmentOf = (query: Select, tables: readonly TableScan[]): Fragment => ({
  query,
  tables,
  database: 'default',
  settings,
});

function filling(cuboid: Cuboid, query: Select, tables: readonly TableScan[], vocabulary: Vocabulary): Fragment {
  const mayBeLarge = rowsIn(present(tables[0]).parts) > partRowsMax / 4 && cuboid.layout.rows > partRowsMax / 16;
  const orderBy = cuboid.dimensions.map(({ name }) => ({ expr: identifier(name), descending: false }));
  const sorted = mayBeLarge && orderBy.length > 0 ? { ...query, orderBy } : query;
  const columns = tables.flatMap(({ schema }) => schema.columns);
  return fragmentOf(guardDecimalSums(sorted, columns, vocabulary) as Select, tables);
}

export function ofRawRows(cube: Cube, cuboid: Cuboid, sources: readonly Part[], vocabulary: Vocabulary): Fragment {
  const { model } = cube;
  const tables = model.tables.map((it, place) => (place === 0 ? { ...it, table: apart(it.table) } : it));
  const joined = [...new Set(model.tables.slice(1).map(({ table }) => table))].map(wholeScan);
  const scans = [scanApart(factOf(cube), sources), ...joined];
  return filling(cuboid, fromRawRows(cuboid, { ...model, tables }), scans, vocabulary);
}

export function ofPieces(cuboid: Cuboid, parent: Cuboid, parts: readonly NewPart[], vocabulary: Vocabulary): Fragment {
  const query = fromCuboid(cuboid, { ...parent, table: apart(parent.table) });
  return filling(cuboid, query, [scanApart(parent.table, parts)], vocabulary);
}

/** In the shape that `countMatches` takes: the number is the only value of its answer. */
const counting = (value: Expr, from: Select['from']): Select => ({
  kind: 'select',
  columns: [integerLiteral(0), value],
  from,
});

/** Counts 1 if the joined table has a key twice, and else 0. A NULL matches nothing, so it is no key. */
export function repeatedKeys({ model }: Cube, place: number): Fragment {
  const joined = present(model.tables[place]);
  const keys = joinKeysOf(joined, place).map(({ own }) => own);
  const query: Select = {
    kind: 'select',
    columns: [call('count')],
    from: starTable(joined, place),
    where: allOf(keys.map((key) => call('isNotNull', key))),
    groupBy: { kind: 'keys', keys },
    having: call('greater', call('count'), integerLiteral(1)),
  };
  const any = call('least', call('count'), integerLiteral(1));
  return fragmentOf(counting(any, { source: { kind: 'subquery', query } }), [wholeScan(joined.table)]);
}

/** Counts the joined rows that these parts of a cuboid stand for. */
export function rowsCounted({ table, measures }: Cuboid, parts: readonly NewPart[]): Fragment {
  const total = call('sum', identifier(present(measures[0]).name));
  return fragmentOf(counting(total, localTable(apart(table))), [scanApart(table, parts)]);
}
