/** The standard's views of the catalog, in the form that ClickHouse gives them. */
import { ColumnFacts } from './column-facts.ts';
import { allRelations, engineName, type Keys, type Relation, storedRelations } from './relations.ts';
import { asSelect, commentOf, databaseRows, overParts } from './schema-tables.ts';
import { type Columns, type Reading, systemTable, unknown } from './table.ts';

const keys: Keys = ['table_schema', 'table_name'];
const yesOrNo = "Enum8('NO' = 0, 'YES' = 1)";

/** Each column is there twice, in lower and in upper case. */
function view<Row>(rowsOf: (reading: Reading) => readonly Row[] | Promise<readonly Row[]>, columns: Columns<Row>) {
  const upper = Object.entries(columns).map(([heading, get]) => [
    heading.replace(/\w+/, (it) => it.toUpperCase()),
    get,
  ]);
  const inAnyCase = (reading: Reading) =>
    rowsOf({ ...reading, keeps: (column) => reading.keeps(column) ?? reading.keeps(column.toUpperCase()) });
  return systemTable(inAnyCase, { ...columns, ...Object.fromEntries(upper) });
}

const nullColumns = (names: string) =>
  Object.fromEntries(names.split(/\s+/).map((name) => [`${name} Nullable(String)`, unknown]));

function place<Row>(relationIn: (row: Row) => Relation): Columns<Row> {
  return {
    'table_catalog String': (row) => relationIn(row).database,
    'table_schema String': (row) => relationIn(row).database,
    'table_name String': (row) => relationIn(row).name,
  };
}

function tableType(relation: Relation): string {
  if (relation.database === '') return 'LOCAL TEMPORARY';
  if (engineName(relation).endsWith('View')) return 'VIEW';
  if (!relation.table) return 'SYSTEM VIEW';
  return overParts(relation, () => 0) === undefined ? 'FOREIGN TABLE' : 'BASE TABLE';
}

const generated = new Map([
  ['DEFAULT', 'DEFAULT_GENERATED'],
  ['MATERIALIZED', 'STORED GENERATED'],
  ['ALIAS', 'VIRTUAL GENERATED'],
]);

export const informationSchema = {
  schemata: view(databaseRows, {
    'catalog_name String': ({ name }) => name,
    'schema_name String': ({ name }) => name,
    'schema_owner String': () => 'default',
    ...nullColumns('default_character_set_catalog default_character_set_schema default_character_set_name sql_path'),
  }),

  tables: view<Relation>((reading) => allRelations(reading, keys), {
    ...place((relation: Relation) => relation),
    'table_type String': tableType,
    'table_rows Nullable(UInt64)': (relation) => overParts(relation, ({ rows }) => rows),
    'data_length Nullable(UInt64)': (relation) => overParts(relation, ({ objectBytes }) => objectBytes),
    'index_length Nullable(UInt64)': unknown,
    'table_collation Nullable(String)': () => 'utf8mb4_0900_ai_ci',
    'table_comment Nullable(String)': commentOf,
  }),

  views: view<Relation>((reading) => storedRelations(reading, keys).filter((it) => engineName(it).endsWith('View')), {
    ...place((relation: Relation) => relation),
    'view_definition String': asSelect,
    'check_option String': () => 'NONE',
    [`is_updatable ${yesOrNo}`]: () => 'NO',
    [`is_insertable_into ${yesOrNo}`]: (relation: Relation) => (engineName(relation) === 'View' ? 'NO' : 'YES'),
    [`is_trigger_updatable ${yesOrNo}`]: () => 'NO',
    [`is_trigger_deletable ${yesOrNo}`]: () => 'NO',
    [`is_trigger_insertable_into ${yesOrNo}`]: () => 'NO',
  }),

  columns: view<ColumnFacts>(async (reading) => (await allRelations(reading, keys)).flatMap(ColumnFacts.of), {
    ...place(({ relation }: ColumnFacts) => relation),
    'column_name String': ({ name }) => name,
    'ordinal_position UInt64': ({ position }) => position,
    'column_default String': ({ defaultExpression }) => defaultExpression,
    'is_nullable String': ({ type }) => (type.startsWith('Nullable(') ? '1' : '0'),
    'data_type String': ({ type }) => type,
    'character_maximum_length Nullable(UInt64)': ({ size }) => size.octets,
    'character_octet_length Nullable(UInt64)': ({ size }) => size.octets,
    'numeric_precision Nullable(UInt64)': ({ size }) => size.precision,
    'numeric_precision_radix Nullable(UInt64)': ({ size }) => size.radix,
    'numeric_scale Nullable(UInt64)': ({ size }) => size.scale,
    'datetime_precision Nullable(UInt64)': ({ size }) => size.timePrecision,
    ...nullColumns(`character_set_catalog character_set_schema character_set_name collation_catalog collation_schema
      collation_name domain_catalog domain_schema domain_name`),
    'extra Nullable(String)': ({ defaultKind }) => generated.get(defaultKind) ?? '',
    'column_comment String': ({ comment }) => comment,
    'column_type String': ({ type }) => type,
  }),

  key_column_usage: view<ColumnFacts>(
    (reading) =>
      storedRelations(reading, keys)
        .flatMap(ColumnFacts.of)
        .filter((column) => column.isIn('primaryKey')),
    {
      'constraint_catalog String': () => 'def',
      'constraint_schema String': ({ relation }) => relation.database,
      'constraint_name Nullable(String)': () => 'PRIMARY',
      ...place(({ relation }: ColumnFacts) => relation),
      'table_catalog String': () => 'def',
      'column_name Nullable(String)': ({ name }) => name,
      'ordinal_position UInt32': () => 1,
      'position_in_unique_constraint Nullable(UInt32)': unknown,
      ...nullColumns('referenced_table_schema referenced_table_name referenced_column_name'),
    },
  ),

  // These two are empty in ClickHouse too.
  referential_constraints: view(
    () => [],
    nullColumns(`constraint_catalog constraint_schema constraint_name unique_constraint_catalog
      unique_constraint_schema unique_constraint_name match_option update_rule delete_rule table_name
      referenced_table_name`),
  ),

  statistics: view(() => [], {
    ...nullColumns('table_catalog table_schema table_name'),
    'non_unique Int32': unknown,
    ...nullColumns('index_schema index_name'),
    'seq_in_index UInt32': unknown,
    ...nullColumns('column_name collation'),
    'cardinality Nullable(Int64)': unknown,
    'sub_part Nullable(Int64)': unknown,
    ...nullColumns('packed nullable index_type comment index_comment is_visible expression'),
  }),
};
