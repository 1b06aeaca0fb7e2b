import { dictionaryOf, dictionaryQuery } from '#planner';
import { type DictionaryDefinition, printQuery } from '#sql';
import { storedRelations } from './relations.ts';
import { asUuid } from './schema-tables.ts';
import { type Reading, systemTable, unknown } from './table.ts';

const statuses = `Enum8('NOT_LOADED' = 0, 'LOADED' = 1, 'FAILED' = 2, 'LOADING' = 3, 'FAILED_AND_RELOADING' = 4,
  'LOADED_AND_RELOADING' = 5, 'NOT_EXIST' = 6)`.replace(/\s+/g, ' ');

function rowsOf(reading: Reading) {
  const { snapshot } = reading.context;
  return storedRelations(reading, ['database', 'name']).flatMap((relation) => {
    const dictionary = dictionaryOf(relation.table.schema);
    return dictionary
      ? [{ ...relation, ...dictionary, query: () => dictionaryQuery(dictionary, snapshot, relation.database) }]
      : [];
  });
}

const keysOf = ({ attributes, keys }: DictionaryDefinition) =>
  keys.flatMap((key) => attributes.filter(({ name }) => name === key));
const valuesOf = ({ attributes, keys, range }: DictionaryDefinition) =>
  attributes.filter(({ name }) => ![...keys, range?.min, range?.max].includes(name));

/** Each worker loads a dictionary when a query needs it, so it is always ready, and has no one size. */
export const dictionaries = systemTable(rowsOf, {
  'database String': ({ database }) => database,
  'name String': ({ name }) => name,
  'uuid UUID': ({ table }) => asUuid(table.id),
  [`status ${statuses}`]: () => 'LOADED',
  'origin String': ({ table }) => asUuid(table.id),
  'type String': ({ layout }) => layout.name.toLowerCase().replace(/(?:^|_)(.)/g, (_, first) => first.toUpperCase()),
  'key.names Array(String)': (row) => keysOf(row).map(({ name }) => name),
  'key.types Array(String)': (row) => keysOf(row).map(({ type }) => type),
  'attribute.names Array(String)': (row) => valuesOf(row).map(({ name }) => name),
  'attribute.types Array(String)': (row) => valuesOf(row).map(({ type }) => type),
  'bytes_allocated Nullable(UInt64)': unknown,
  'element_count Nullable(UInt64)': unknown,
  'source String': (row) => {
    const query = row.query();
    const source = query.kind === 'select' ? query.from?.source : undefined;
    return `ClickHouse: ${source?.kind === 'table' ? `${source.database}.${source.name}` : printQuery(query)}`;
  },
  'lifetime_min UInt64': ({ lifetime }) => lifetime?.min ?? 0,
  'lifetime_max UInt64': ({ lifetime }) => lifetime?.max ?? 0,
  'last_exception String': () => '',
  'comment String': ({ comment = '' }) => comment,
});
