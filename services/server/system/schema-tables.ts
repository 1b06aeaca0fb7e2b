/** The system tables that describe definitions. */
import type { Part } from '#catalog';
import { holdsParts, keyElements } from '#parts';
import {
  databaseEngine,
  isCube,
  isSystemDatabase,
  isTemporaryDatabase,
  parametersIn,
  systemDatabases,
  viewOf,
  viewsFedBy,
} from '#planner';
import { printQuery, queryAsOperators, textAfter } from '#sql';
import { ColumnFacts } from './column-facts.ts';
import {
  allRelations,
  createStatement,
  engineName,
  type Relation,
  storedRelations,
  visibleDatabases,
  writtenOf,
} from './relations.ts';
import { type Columns, type Reading, seconds, systemTable, unknown } from './table.ts';

export const noUuid = '00000000-0000-0000-0000-000000000000';
export const asUuid = (id = '') => (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id) ? id : noUuid);

export function databaseRows({ context }: Reading): { name: string; id?: string; comment?: string }[] {
  const stored = visibleDatabases(context).filter(({ name }) => !isTemporaryDatabase(name));
  return [...stored, ...systemDatabases.map((name) => ({ name }))].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export const engineOfDatabase = (name: string) =>
  isSystemDatabase(name) && name !== 'system' ? 'Memory' : databaseEngine;

/** Unknown if the relation holds no rows of its own, or some part lacks the figure. */
export function overParts({ table }: Relation, figure: (part: Part) => number | undefined): number | undefined {
  if (!table || !holdsParts(table.schema)) return undefined;
  const total = table.parts.reduce((sum, part) => sum + (figure(part) ?? Number.NaN), 0);
  return Number.isNaN(total) ? undefined : total;
}

export function asSelect({ table }: Relation): string {
  const { kind = 'dictionary', statement = '' } = table?.schema ?? {};
  return kind === 'dictionary' ? '' : textAfter('AS', statement);
}

export const commentOf = (relation: Relation) => writtenOf(relation).definition.comment ?? '';

function keyText(relation: Relation, key: 'orderBy' | 'primaryKey'): string {
  const { definition, text } = writtenOf(relation);
  return keyElements(definition[key] ?? definition.orderBy)
    .map(text)
    .join(', ');
}

function clauseText(relation: Relation, key: 'partitionBy' | 'sampleBy'): string {
  const { definition, text } = writtenOf(relation);
  return keyElements(definition[key]).length > 0 ? text(definition[key]) : '';
}

async function tableRows(reading: Reading) {
  const { snapshot } = reading.context;
  const relations = await allRelations(reading, ['database', 'name']);
  return relations.map((relation) => ({ ...relation, feeds: () => viewsFedBy(snapshot, relation) }));
}

/** The first columns of a table that has a row for each of something in a table. */
export const ofRelation: Columns<{ readonly relation: Relation }> = {
  'database String': ({ relation }) => relation.database,
  'table String': ({ relation }) => relation.name,
};

function elementsOf<Element>(pick: (definition: ReturnType<typeof writtenOf>['definition']) => readonly Element[]) {
  return (reading: Reading) =>
    storedRelations(reading).flatMap((relation) => {
      const { definition, text } = writtenOf(relation);
      return pick(definition).map((element) => ({ relation, text, ...element }));
    });
}

export const schemaTables = {
  databases: systemTable(databaseRows, {
    'name String': ({ name }) => name,
    'engine String': ({ name }) => engineOfDatabase(name),
    'data_path String': () => '',
    'metadata_path String': () => '',
    'uuid UUID': ({ id }) => asUuid(id),
    'engine_full String': ({ name }) => engineOfDatabase(name),
    'comment String': ({ comment = '' }) => comment,
    'is_external UInt8': () => 0,
    'database String': 'name',
  }),

  tables: systemTable(tableRows, {
    'database String': ({ database }) => database,
    'name String': ({ name }) => name,
    'uuid UUID': ({ table }) => asUuid(table?.id),
    'engine String': engineName,
    'is_temporary UInt8': ({ database }) => database === '',
    'data_paths Array(String)': () => [],
    'metadata_path String': () => '',
    'metadata_modification_time DateTime': ({ table }) => seconds(table?.schema.createdMs) ?? 0,
    'dependencies_database Array(String)': (row) => row.feeds().map(({ database }) => database),
    'dependencies_table Array(String)': (row) => row.feeds().map(({ name }) => name),
    'create_table_query String': ({ table, ...relation }) => (table ? createStatement({ ...relation, table }) : ''),
    'engine_full String': ({ table }) =>
      table && !table.schema.kind ? textAfter('ENGINE', table.schema.definition).replace(/^= /, '') : '',
    'as_select String': asSelect,
    'parameterized_view_parameters Array(Tuple(name String, type String))': ({ table }) => {
      const parameters = parametersIn(table && viewOf(table.schema)?.query);
      return [...new Map(parameters.map(({ name, type }) => [name, { tuple: [name, type] }])).values()];
    },
    'partition_key String': (relation) => clauseText(relation, 'partitionBy'),
    'sorting_key String': (relation) => keyText(relation, 'orderBy'),
    'primary_key String': (relation) => keyText(relation, 'primaryKey'),
    'sampling_key String': (relation) => clauseText(relation, 'sampleBy'),
    'storage_policy String': (relation) => (engineName(relation).endsWith('MergeTree') ? 'default' : ''),
    'total_rows Nullable(UInt64)': (relation) => overParts(relation, ({ rows }) => rows),
    'total_bytes Nullable(UInt64)': (relation) => overParts(relation, ({ objectBytes }) => objectBytes),
    'total_bytes_uncompressed Nullable(UInt64)': (relation) =>
      overParts(relation, ({ statistics }) => statistics?.uncompressedBytes),
    'parts Nullable(UInt64)': (relation) => overParts(relation, () => 1),
    'active_parts Nullable(UInt64)': (relation) => overParts(relation, () => 1),
    'total_marks Nullable(UInt64)': (relation) => overParts(relation, ({ statistics }) => statistics?.marks),
    'lifetime_rows Nullable(UInt64)': unknown,
    'lifetime_bytes Nullable(UInt64)': unknown,
    'comment String': commentOf,
    'has_own_data UInt8': ({ table }) => table !== undefined && holdsParts(table.schema),
    'target_database String': ({ table }) => (table && viewOf(table.schema)?.to?.database) ?? '',
    'target_table String': ({ table }) => (table && viewOf(table.schema)?.to?.name) ?? '',
    'table String': 'name',
  }),

  columns: systemTable<ColumnFacts>(
    async (reading) => (await allRelations(reading, ['database', 'table'])).flatMap(ColumnFacts.of),
    {
      ...ofRelation,
      'name String': ({ name }) => name,
      'type String': ({ type }) => type,
      'position UInt64': ({ position }) => position,
      'default_kind String': ({ defaultKind }) => defaultKind,
      'default_expression String': ({ defaultExpression }) => defaultExpression,
      'data_compressed_bytes Nullable(UInt64)': unknown,
      'data_uncompressed_bytes Nullable(UInt64)': unknown,
      'marks_bytes Nullable(UInt64)': unknown,
      'comment String': ({ comment }) => comment,
      'is_in_partition_key UInt8': (column) => column.isIn('partitionBy'),
      'is_in_sorting_key UInt8': (column) => column.isIn('orderBy'),
      'is_in_primary_key UInt8': (column) => column.isIn('primaryKey'),
      'is_in_sampling_key UInt8': (column) => column.isIn('sampleBy'),
      'compression_codec String': ({ codec }) => codec,
      'character_octet_length Nullable(UInt64)': ({ size }) => size.octets,
      'numeric_precision Nullable(UInt64)': ({ size }) => size.precision,
      'numeric_precision_radix Nullable(UInt64)': ({ size }) => size.radix,
      'numeric_scale Nullable(UInt64)': ({ size }) => size.scale,
      'datetime_precision Nullable(UInt64)': ({ size }) => size.timePrecision,
      'column String': 'name',
    },
  ),

  data_skipping_indices: systemTable(
    elementsOf(({ indexes }) => indexes),
    {
      ...ofRelation,
      'name String': ({ name }) => name,
      'type String': ({ type }) => type.replace(/\(.*/s, ''),
      'type_full String': ({ type }) => type,
      'expr String': ({ expr, text }) => keyElements(expr).map(text).join(', '),
      'granularity UInt64': ({ granularity = 1 }) => granularity,
      'data_compressed_bytes Nullable(UInt64)': unknown,
      'data_uncompressed_bytes Nullable(UInt64)': unknown,
      'marks_bytes Nullable(UInt64)': unknown,
    },
  ),

  projections: systemTable(
    elementsOf(({ projections = [] }) => projections),
    {
      ...ofRelation,
      'name String': ({ name }) => name,
      "type Enum8('Normal' = 0, 'Aggregate' = 1)": ({ query }) => (query.orderBy ? 'Normal' : 'Aggregate'),
      'sorting_key Array(String)': ({ query: { orderBy, groupBy }, text }) => {
        const groupKeys = groupBy?.kind === 'keys' && groupBy.keys !== 'ALL' ? groupBy.keys : [];
        return (orderBy?.flatMap(({ expr }) => keyElements(expr)) ?? groupKeys).map(text);
      },
      'query String': {
        from: 'String',
        via: 'formatQuerySingleLine',
        get: ({ query }) => printQuery(queryAsOperators(query)),
      },
    },
  ),

  constraints: systemTable(
    elementsOf(({ constraints }) => constraints),
    {
      ...ofRelation,
      'name String': ({ name }) => name,
      "type Enum8('CHECK' = 0, 'ASSUME' = 1)": ({ isAssumed }) => (isAssumed ? 'ASSUME' : 'CHECK'),
      'expression String': ({ check, text }) => text(check),
    },
  ),

  detached_tables: systemTable((reading) => storedRelations(reading, undefined, true), {
    'database String': ({ database }) => database,
    'table String': ({ name }) => name,
    'uuid UUID': ({ table }) => asUuid(table.id),
    'is_permanently UInt8': () => 1,
  }),

  dropped_tables: systemTable(
    ({ context }) =>
      context.catalog.droppedTables().filter(({ table }) => !isTemporaryDatabase(table.database) && !isCube(table)),
    {
      'database String': ({ table }) => table.database,
      'table String': ({ table }) => table.name,
      'table_dropped_time DateTime': ({ droppedMs }) => seconds(droppedMs),
      'dropped_version UInt64': ({ droppedVersion }) => droppedVersion,
      'uuid UUID': ({ table }) => asUuid(table.id),
      'engine String': ({ table }) => engineName({ ...table, columns: [], table }),
    },
  ),
};
