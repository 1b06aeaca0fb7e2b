/** Turns what CREATE TABLE says into a schema. The kernel validates it and spells out its types. */
import type { TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { keyElements, scratchDatabase } from '#parts';
import { checkStandalone, kernelSettings, refusal, tableEngines, tableSettings } from '#planner';
import {
  fromByteString,
  mapDefinition,
  parseTableDefinition,
  printExpr,
  printTableDefinition,
  quoteIdentifier,
  type TableDefinition,
} from '#sql';
import type { Context } from '../context.ts';

/** Snapshots and the compiled engine read the kernel's virtual columns of these names. */
const reservedColumns = ['_part', '_part_offset'];

/** The settings of a query that bear on what a definition means, or on whether it is accepted. */
const shapesTables = /^(allow_|enable_|flatten_nested|data_type_default_nullable|create_table_empty_primary_key)/;

function checked(
  definition: TableDefinition,
  { kernelSettings: ofRequest }: Context,
  vocabulary: Vocabulary,
): TableDefinition {
  const engine = definition.engine ?? { name: 'MergeTree', args: [] };
  if (!tableEngines.has(engine.name)) {
    throw new QueryError(
      'UNKNOWN_STORAGE',
      `Table engine ${fromByteString(engine.name)} is not supported. Use MergeTree`,
    );
  }
  if (engine.args.length > 0)
    throw new QueryError('NOT_IMPLEMENTED', 'MergeTree takes no arguments. Use ORDER BY and PARTITION BY');
  for (const { name, ttl } of definition.columns) {
    if (ttl) throw new QueryError('NOT_IMPLEMENTED', 'TTL is not supported');
    if (reservedColumns.includes(name)) throw new QueryError('BAD_ARGUMENTS', `The column name ${name} is reserved`);
  }
  const own = definition.settings.filter(({ name }) => tableSettings.has(name));
  const others = definition.settings.filter(({ name }) => !tableSettings.has(name));
  for (const { name } of others)
    if (!vocabulary.settings.has(name)) throw refusal(`Table setting ${fromByteString(name)}`);
  mapDefinition(definition, (expr) => checkStandalone(expr, vocabulary));
  // The kernel applies a query's settings when it finds them among a table's, and does not keep them.
  const ofQuery = [...ofRequest, ...kernelSettings(others, vocabulary)].filter(({ name }) => shapesTables.test(name));
  return { ...definition, engine, settings: [...own, ...ofQuery] };
}

export async function tableSchema(name: string, given: TableDefinition, context: Context): Promise<TableSchema> {
  const { kernel } = context;
  const definition = checked(given, context, kernel.vocabulary);
  const process = await kernel.process();
  // Longer than any database that will hold the table, since the two names share one limit.
  const database = scratchDatabase('trial').padEnd(64, '_');
  const table = `${database}.${quoteIdentifier(name)}`;
  try {
    await process.run(
      `CREATE DATABASE ${database} ENGINE = Atomic; CREATE TABLE ${table} ${printTableDefinition(definition)}`,
    );
    const [[statement = ''] = []] = await process.rows(
      `SELECT create_table_query FROM system.tables WHERE database = '${database}'`,
    );
    const text = present(/^CREATE TABLE \w+\.(?:`(?:[^`\\]|\\.)*`|\w+) (.*)$/s.exec(statement)?.[1]);
    const columns = await process.rows(
      `SELECT name, type FROM system.columns WHERE database = '${database}' ORDER BY position`,
    );
    const partitionKey = keyElements(parseTableDefinition(text).partitionBy).map(
      (element) => `toTypeName(any(${printExpr(element)}))`,
    );
    const [partitionTypes] =
      partitionKey.length > 0 ? await process.rows(`SELECT ${partitionKey.join(', ')} FROM ${table}`) : [];
    return {
      definition: text,
      columns: columns.map(([column = '', type = ''], index) => ({ id: index + 1, name: column, type })),
      partitionTypes,
    };
  } finally {
    process.run(`DROP DATABASE IF EXISTS ${database} SYNC`).catch(() => undefined);
  }
}
