/** The kernel validates a definition and spells out its types, on an empty table that lasts a moment. */
import type { TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { asMergeTree, engineInfo, isLocalSetting, keyElements, maskLookups, namesIn, scratchDatabase } from '#parts';
import { columnsOf } from '#planner';
import {
  asOperators,
  childrenOf,
  type Expr,
  fromByteString,
  mapDefinition,
  parseTableDefinition,
  printExpr,
  printTableDefinition,
  quoteIdentifier,
  quoteString,
  type Setting,
  type TableDefinition,
  type TtlRule,
} from '#sql';
import type { Context } from '../context.ts';
import { unmaskLookups } from '../views/lookup-defaults.ts';

export interface Trial {
  readonly name: string;
  /** Already checked. */
  readonly definition: TableDefinition;
  /** Those of a query, to create the table with. */
  readonly settings: readonly Setting[];
  /** What follows `ALTER TABLE name`, and what the definition's own parts are after it. */
  readonly alteration?: { readonly sql?: string } & Pick<TableDefinition, 'settings' | 'ttl'>;
}

export type TriedSchema = Pick<TableSchema, 'definition' | 'partitionTypes' | 'createdMs'> & {
  readonly columns: readonly { readonly name: string; readonly type: string }[];
};

/** The settings of a query that bear on what a definition means, or on whether it is accepted. */
export const shapesTables = ({ name }: Setting) =>
  /^(allow_|enable_|flatten_nested|materialize_ttl_after_modify|data_type_default_nullable|create_table_empty_primary_key)/.test(
    name,
  );

/** The kernel has no disks to move to. */
export const withoutMoves = (ttl: readonly TtlRule[] | undefined) => ttl?.filter(({ kind }) => kind !== 'move');

const afterName = (statement = '') =>
  present(/^CREATE TABLE (?:\w+\.)?(?:`(?:[^`\\]|\\.)*`|\w+) (.*)$/s.exec(statement)?.[1]);

/** The kernel reads `x IN name` as a table, which a worker would not have. */
function refuseTableSets(definition: TableDefinition): void {
  const check = (expr: Expr, free: ReadonlySet<string>): void => {
    const set = expr.kind === 'call' && /^(global)?(not)?(null)?in$/i.test(expr.name) ? expr.args[1] : undefined;
    const [name] = set?.kind === 'identifier' ? namesIn(set) : [];
    const isColumn = definition.columns.some((column) => `${name}.`.startsWith(`${column.name}.`));
    if (name !== undefined && free.has(name) && !isColumn) {
      throw new QueryError(
        'NOT_IMPLEMENTED',
        `IN ${fromByteString(name)}: a table's definition cannot read another table`,
      );
    }
    for (const child of childrenOf(expr)) check(child, free);
  };
  mapDefinition(definition, (expr) => {
    check(expr, columnsOf(expr));
    return expr;
  });
}

const isGranularity = ({ name }: Setting) => name === 'index_granularity';

/** Puts back what the kernel was not shown. */
function restored(tried: TableDefinition, given: TableDefinition): TableDefinition {
  const { engine, settings } = given;
  if (engineInfo(present(engine))?.family !== 'mergeTree') return { ...tried, engine, settings, orderBy: undefined };
  const isSet = settings.some(isGranularity);
  const added = isSet ? [] : tried.settings.filter(isGranularity);
  const moves = given.ttl?.filter(({ kind }) => kind === 'move') ?? [];
  return { ...tried, engine, settings: [...settings, ...added], ttl: [...moves, ...(tried.ttl ?? [])] };
}

export async function tryDefinition(
  { name, definition, settings, alteration }: Trial,
  context: Context,
): Promise<TriedSchema> {
  const process = await context.kernel.process();
  const database = scratchDatabase('trial');
  refuseTableSets(definition);
  const table = `${database}.${quoteIdentifier(name)}`;
  const local = asMergeTree({ ...definition, columns: definition.columns.map(maskLookups) });
  // The kernel applies a query's settings when it finds them among a table's, and does not keep them.
  const shown = {
    ...local,
    ttl: withoutMoves(local.ttl),
    settings: [...local.settings.filter(isLocalSetting), ...settings],
  };
  const keys = keyElements(definition.partitionBy).map(printExpr);
  const steps = [
    `CREATE DATABASE ${database} ENGINE = Memory`,
    `CREATE TABLE ${table} ${printTableDefinition(mapDefinition(shown, asOperators))}`,
    ...(alteration?.sql ? [`ALTER TABLE ${table} ${alteration.sql}`] : []),
    `SELECT create_table_query FROM system.tables WHERE database = '${database}'`,
    ...keys.map((key) => `DESCRIBE (SELECT ${key} FROM ${table}) SETTINGS print_pretty_type_names = 0`),
    `DESCRIBE ${table} SETTINGS print_pretty_type_names = 0`,
  ];
  try {
    const [[statement] = [], ...described] = await process.rows(steps.join('; '));
    const tried = parseTableDefinition(afterName(statement));
    refuseTableSets(tried);
    const final = restored(unmaskLookups(tried, context), { ...definition, ...alteration });
    const text = printTableDefinition(mapDefinition(final, asOperators));
    const isAsTried = text === printTableDefinition(mapDefinition(tried, asOperators));
    const format = `SELECT formatQuerySingleLine(${quoteString(`CREATE TABLE t ${text}`)})`;
    return {
      definition: afterName(isAsTried ? statement : (await process.rows(format))[0]?.[0]),
      columns: described.slice(keys.length).map(([column = '', type = '']) => ({ name: column, type })),
      partitionTypes: described.slice(0, keys.length).map(([, type = '']) => type),
      createdMs: Date.now(),
    };
  } finally {
    process.run(`DROP DATABASE IF EXISTS ${database} SYNC`).catch(() => undefined);
  }
}
