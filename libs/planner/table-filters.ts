/** `additional_table_filters`, written into the query. There they prune parts, and reach the compiled engine. */
import { QueryError } from '#common';
import { definitionOf, namesIn } from '#parts';
import {
  call,
  type Expr,
  identifier,
  mapChildren,
  mapSelect,
  parseExpression,
  parseStatement,
  type Query,
  type Select,
  type Setting,
  type TableExpr,
  type TableName,
} from '#sql';
import { aliasTarget } from './aliases.ts';
import { membership } from './name-arguments.ts';
import { findTable, type Namespace } from './names.ts';
import { readingSetting, settingText } from './settings.ts';

const settingName = 'additional_table_filters';

type Filters = readonly (readonly [table: string, filter: Expr])[];

export interface FilterScope {
  /** All that hold for the SELECT, with later ones winning. */
  readonly settings: readonly Setting[];
  readonly namespace: Namespace;
  /** Whether a name is that of a WITH table. */
  isCommon(name: string): boolean;
}

/** `{'t': 'x > 1'}` or `[('t', 'x > 1')]`, or either in a string. */
function textsOf(value: Expr | undefined): string[] {
  if (value?.kind === 'literal' && value.type === 'string') {
    const statement = parseStatement(`SET filters = ${value.value || '{}'}`);
    const [only, other] = statement.kind === 'set' ? statement.changes : [];
    if (only?.value?.kind === 'call' && !other) return textsOf(only.value);
  } else if (value?.kind === 'call') {
    const items = value.args.flatMap((item) => (item.kind === 'call' && item.args.length === 2 ? item.args : item));
    const texts = items.flatMap((item) => (item.kind === 'literal' && item.type === 'string' ? item.value : []));
    if (texts.length === items.length && texts.length % 2 === 0) return texts;
  }
  throw new QueryError('BAD_ARGUMENTS', "Expected a map of strings, such as {'visits': 'id > 1'}");
}

export function tableFiltersOf(settings: readonly Setting[]): Filters {
  const setting = settings.findLast(({ name }) => name === settingName);
  if (!setting || settingText(setting) === '') return [];
  return readingSetting(settingName, () =>
    textsOf(setting.value).flatMap((text, index, texts) =>
      index % 2 === 0 ? [[text, parseExpression(texts[index + 1] ?? '')] as const] : [],
    ),
  );
}

function filterOf(
  { source, alias }: TableExpr,
  filters: Filters,
  { namespace, isCommon }: FilterScope,
): Expr | undefined {
  const find = (...names: (string | undefined)[]) => filters.find(([table]) => names.includes(table))?.[1];
  if (source.kind !== 'table') return source.kind === 'tableFunction' ? find(alias) : undefined;
  if (source.database === undefined && isCommon(source.name)) return undefined;
  const spellings = ({ database = namespace.database, name }: TableName) => [
    `${database}.${name}`,
    ...(database === namespace.database ? [name] : []),
  ];
  const own = find(alias, ...spellings(source));
  // ClickHouse's shards get the setting too, and apply it to the table that they read.
  const table = findTable(namespace, source);
  const target = table && definitionOf(table.schema).engine?.name === 'Distributed' ? aliasTarget(table) : undefined;
  const ofTarget = target && find(...spellings(target));
  return own && ofTarget ? call('and', own, ofTarget) : (own ?? ofTarget);
}

/** The copies of the setting that hold inside a filter's own subqueries. */
const withinFilter = new WeakSet<Setting>();

/** Filters could otherwise call each other without end. */
function markedAsWithinFilter(query: Query, settings: readonly Setting[]): Select {
  const setting = settings.findLast(({ name }) => name === settingName);
  if (!setting || withinFilter.has(setting)) {
    throw new QueryError(
      'TOO_DEEP_SUBQUERIES',
      `A subquery in ${settingName} reads a table whose filter has a subquery`,
    );
  }
  const copy = { ...setting };
  withinFilter.add(copy);
  return { kind: 'select', columns: [everyColumn], from: { source: { kind: 'subquery', query } }, settings: [copy] };
}

/** In `x IN name`, the name is a table's unless the filtered table has such a column. */
function withSetAsQuery(expr: Expr, { source }: TableExpr, namespace: Namespace): Expr {
  const set = expr.kind === 'call' && membership.test(expr.name) ? expr.args[1] : undefined;
  if (expr.kind !== 'call' || set?.kind !== 'identifier' || set.path.length > 2) return expr;
  const [name = '', database] = set.path.toReversed();
  const named: TableName = { kind: 'table', database, name };
  const columns = (source.kind === 'table' && findTable(namespace, source)?.schema.columns) || [];
  if (columns.some((column) => column.name === name) || !findTable(namespace, named)) return expr;
  const query: Select = { kind: 'select', columns: [everyColumn], from: { source: named } };
  return { ...expr, args: expr.args.with(1, { kind: 'subquery', query }) };
}

/** A filter sees only its table's columns, whatever aliases the query has. */
function qualified(filter: Expr, table: TableExpr, { settings, namespace }: FilterScope): Expr {
  const ownName = table.source.kind === 'table' ? table.source.name : '';
  const qualify = (expr: Expr, parameters: readonly string[]): Expr => {
    if (expr.kind === 'subquery') return { ...expr, query: markedAsWithinFilter(expr.query, settings) };
    if (expr.kind === 'alias') throw new QueryError('BAD_ARGUMENTS', `A filter in ${settingName} cannot have an alias`);
    if (expr.kind !== 'identifier') {
      const inScope = expr.kind === 'lambda' ? [...parameters, ...expr.parameters] : parameters;
      return mapChildren(withSetAsQuery(expr, table, namespace), (child) => qualify(child, inScope));
    }
    if (parameters.includes(expr.path[0] ?? '')) return expr;
    const qualifierLength = expr.path.slice(0, Math.min(2, expr.path.length - 1)).indexOf(ownName) + 1;
    return identifier(table.alias ?? ownName, ...expr.path.slice(qualifierLength));
  };
  return qualify(filter, []);
}

const everyColumn: Expr = { kind: 'matcher', qualifier: [], transformers: [] };

/** The MATERIALIZED and ALIAS columns that the SELECT names, which `*` would not pass on. */
function hiddenColumns({ source }: TableExpr, select: Select, namespace: Namespace): Expr[] {
  const table = source.kind === 'table' ? findTable(namespace, source) : undefined;
  const mentioned = new Set<string>();
  const mention = (expr: Expr) => {
    for (const piece of namesIn(expr).flatMap((name) => name.split('.'))) mentioned.add(piece);
    return expr;
  };
  mapSelect(select, { expr: mention });
  return (table ? definitionOf(table.schema).columns : [])
    .filter(({ name, default: origin }) => /^(MATERIALIZED|ALIAS)$/.test(origin?.kind ?? '') && mentioned.has(name))
    .map(({ name }) => identifier(name));
}

/** Handles one SELECT. In a join, a filtered table becomes a subquery, which is filtered when its own turn comes. */
export function withTableFilters(select: Select, scope: FilterScope): Select {
  const filters = tableFiltersOf(scope.settings);
  const { from, where } = select;
  if (filters.length === 0 || !from) return select;
  if (!select.joins?.length && !from.columnAliases) {
    const filter = filterOf(from, filters, scope);
    const condition = filter && qualified(filter, from, scope);
    return condition ? { ...select, where: where ? call('and', condition, where) : condition } : select;
  }
  const aliases = new Map<string, string>();
  const wrap = (table: TableExpr): TableExpr => {
    if (!filterOf(table, filters, scope)) return table;
    const { columnAliases, ...inner } = table;
    const query: Select = {
      kind: 'select',
      columns: [everyColumn, ...hiddenColumns(table, select, scope.namespace)],
      from: inner,
    };
    const { source } = table;
    const alias = table.alias ?? (source.kind === 'table' ? source.name : undefined);
    if (source.kind === 'table' && alias)
      aliases.set(`${source.database ?? scope.namespace.database}\0${source.name}`, alias);
    return { source: { kind: 'subquery', query }, alias, columnAliases };
  };
  const requalify = (expr: Expr): Expr => {
    if (expr.kind !== 'identifier') return mapChildren(expr, requalify);
    const alias = expr.path.length > 2 ? aliases.get(expr.path.slice(0, 2).join('\0')) : undefined;
    return alias ? identifier(alias, ...expr.path.slice(2)) : expr;
  };
  return mapSelect(mapSelect(select, { table: wrap }), { expr: requalify });
}
