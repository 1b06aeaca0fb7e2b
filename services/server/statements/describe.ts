/** DESCRIBE of a table or a view, from its definition. Some clients send it before every insert. */
import { buffer } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { streamQuery } from '#kernel';
import { anyFieldType, inlineTable, isOn, type QueryResult, selectAllFrom } from '#planner';
import { integerLiteral, printQuery, printSettings, quoteString, type TableName } from '#sql';
import type { Context } from '../context.ts';
import { ColumnFacts } from '../system/column-facts.ts';
import { findRelation } from '../system/registry.ts';

const headings = 'name type default_type default_expression comment codec_expression ttl_expression'.split(' ');

const answers = new LRUCache<string, Buffer>({
  maxSize: 16 << 20,
  sizeCalculation: (bytes, key) => bytes.length + key.length,
});

/** ClickHouse spreads a named tuple over several lines. */
async function prettyTypes(
  types: readonly string[],
  { kernel, settings, signal }: Context,
): Promise<readonly string[]> {
  if (!types.some((type) => /(Tuple|Nested)\(/.test(type)) || !isOn(settings, 'print_pretty_type_names', true))
    return types;
  const structure = types.map((type, index) => `c${index} ${type}`).join(', ');
  const unchecked = [
    'allow_suspicious_fixed_string_types',
    'allow_suspicious_variant_types',
    'enable_nullable_tuple_type',
  ];
  const lenient = [anyFieldType, ...unchecked.map((name) => ({ name, value: integerLiteral(1) }))];
  const sql = `DESCRIBE null(${quoteString(structure)}) SETTINGS flatten_nested = 0, ${printSettings(lenient)}`;
  return (await (await kernel.process()).rows(sql, { signal })).map(([, type = '']) => type);
}

/** Undefined where only the kernel can tell. */
export async function describeFromCatalog(name: TableName, context: Context): Promise<QueryResult | undefined> {
  const { kernel, format, kernelSettings: settings, signal } = context;
  const includes = (what: string) => isOn(context.settings, `describe_include_${what}`, false);
  const relation = await findRelation(name, context);
  if (!relation || includes('subcolumns') || includes('virtual_columns')) return undefined;

  const key = `${format} ${printSettings(settings)}\n${relation.table?.schema.definition ?? `${relation.database}.${relation.name}`}`;
  let body = answers.get(key);
  if (!body) {
    const columns = ColumnFacts.of(relation);
    const types = await prettyTypes(
      columns.map(({ type }) => type),
      context,
    );
    const width = isOn(settings, 'describe_compact_output', false) ? 2 : headings.length;
    const rows = columns.map(({ name, defaultKind, defaultExpression, comment, codec, ttl }, index) =>
      [name, types[index], defaultKind, defaultExpression, comment, codec.slice('CODEC('.length, -1), ttl].slice(
        0,
        width,
      ),
    );
    const structure = headings.slice(0, width).map((heading) => `${heading} String`);
    const sql = printQuery(selectAllFrom(inlineTable(structure.join(', '), rows)));
    body = await buffer(streamQuery(await kernel.process(), { sql, format, settings }, { signal }));
    answers.set(key, body);
  }
  return { route: 'kernel', body, statistics: { rowsRead: relation.columns.length, bytesRead: 0 } };
}
