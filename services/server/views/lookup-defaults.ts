/** Defaults that call a dictionary: checked when a table is defined, and bound for each insert. */
import type { TableSchema } from '#catalog';
import { invariant, present } from '#common';
import {
  behindMask,
  callsLookup,
  definitionOf,
  type Lookup,
  lookupFunctions,
  maskLookups,
  type TableScan,
} from '#parts';
import {
  bindQuery,
  checkStandalone,
  findTable,
  isKernelDatabase,
  nameIn,
  qualifyLookup,
  refusal,
  tableNamed,
} from '#planner';
import {
  type ColumnDefinition,
  call,
  type Expr,
  mapChildren,
  printTableDefinition,
  type SchemaCommand,
  type TableDefinition,
} from '#sql';
import type { Context } from '../context.ts';

const mapLookups = (expr: Expr, fn: (lookup: Expr & { kind: 'call' }) => Expr): Expr => {
  const node = mapChildren(expr, (child) => mapLookups(child, fn));
  return node.kind === 'call' && lookupFunctions.test(node.name) ? fn(node) : node;
};

/** The type of a call that gives one attribute. */
function typeGiven(expr: Expr | undefined, context: Context): string | undefined {
  if (
    expr?.kind !== 'call' ||
    !/^dictGet(U?Int\d+|Float\d+|String|Date|DateTime|UUID|IPv\d)?(OrDefault)?$/.test(expr.name)
  )
    return undefined;
  const [dictionary, attribute] = expr.args;
  const { columns = [] } = findTable(context, tableNamed(nameIn(dictionary, context.database)))?.schema ?? {};
  return columns.find(
    ({ name }) => attribute?.kind === 'literal' && attribute.type === 'string' && attribute.value === name,
  )?.type;
}

export function maskNewColumn(column: ColumnDefinition, context: Context): ColumnDefinition {
  return maskLookups({ ...column, type: column.type ?? typeGiven(column.default?.expr, context) });
}

export function maskCommand(command: SchemaCommand, { columns }: TableSchema): SchemaCommand {
  if (!('column' in command)) return command;
  const { column } = command;
  const type = column.type ?? columns.find(({ name }) => name === column.name)?.type;
  return { ...command, column: { ...maskLookups({ ...column, type }), type: column.type } };
}

/** Anyone can write a mask, so this is where what it hides is checked. */
export function unmaskLookups(definition: TableDefinition, { kernel, database }: Context): TableDefinition {
  const columns = definition.columns.map((column) => {
    const hidden = behindMask(column.default?.expr);
    if (!hidden || !column.default || column.default.kind === 'ALIAS') return column;
    const expr = mapLookups(hidden, (lookup) => qualifyLookup(lookup, database));
    const withoutLookups = mapLookups(expr, ({ name, args, parameters, over }) => {
      if (parameters || over || isKernelDatabase(nameIn(args[0], database))) throw refusal(`This call of ${name}`);
      return call('tuple', ...args);
    });
    checkStandalone(withoutLookups, kernel.vocabulary);
    return { ...column, default: { ...column.default, expr } };
  });
  return { ...definition, columns };
}

/** The table as an insert's staging table must have it, and the lookups that it then needs. */
export function withBoundDefaults(
  table: TableScan,
  { snapshot, kernel }: Pick<Context, 'snapshot' | 'kernel'>,
): { table: TableScan; lookups: readonly Lookup[] } {
  const definition = definitionOf(table.schema);
  const defaults = definition.columns.map((column) => column.default?.expr).filter(callsLookup);
  if (defaults.length === 0) return { table, lookups: [] };
  const { query, lookups } = bindQuery(
    { kind: 'select', columns: defaults },
    { snapshot, database: 'default' },
    kernel.vocabulary,
  );
  invariant(query.kind === 'select', 'A SELECT stays one');
  const withoutAlias = (expr: Expr) => (expr.kind === 'alias' ? expr.expr : expr);
  const columns = definition.columns.map((column) => {
    const bound = column.default?.expr && query.columns[defaults.indexOf(column.default.expr)];
    if (!bound) return column;
    const expr = mapLookups(bound, (it) => ({ ...it, args: it.args.with(0, withoutAlias(present(it.args[0]))) }));
    return { ...column, default: { ...present(column.default), expr } };
  });
  const schema = { ...table.schema, definition: printTableDefinition({ ...definition, columns }) };
  return { table: { ...table, schema }, lookups };
}
