/** Replaces the views and aliases that one SELECT reads with what they stand for. The binder then binds that. */
import type { Table, TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, engineOf } from '#parts';
import {
  type Call,
  call,
  checkTreeLimits,
  type Expr,
  fromByteString,
  identifier,
  integerLiteral,
  mapChildren,
  mapSelect,
  type Query,
  quoteIdentifier,
  type Select,
  stringLiteral,
  type TableExpr,
  type TableFunction,
  type TableName,
} from '#sql';
import { aliasTarget, checkNesting, mergedTables, resolveAlias } from './aliases.ts';
import {
  type Conformed,
  castTo,
  conformQuery,
  conformTables,
  type Member,
  named,
  readAlike,
  readableColumns,
  virtualText,
  wantedColumns,
} from './conform.ts';
import { type FlattenScope, flattenView } from './flatten.ts';
import { markAs, markOf } from './marks.ts';
import { type Mentions, mentionsOf } from './mentions.ts';
import { nameIn, tableNamed } from './name-arguments.ts';
import { findTable, requireTable } from './names.ts';
import { mapParameters, unsetParameter } from './parameters.ts';
import { withFiltersOf } from './push-down.ts';
import { isOn } from './settings.ts';
import { viewOf } from './stored-views.ts';
import { isSystemDatabase } from './system-tables.ts';

export interface ExpansionScope extends FlattenScope {
  /** How many views and aliases this SELECT lies within. */
  readonly depth: number;
  /** Whether a WITH has named an expression, which a subquery would see. */
  readonly hasSharedAliases: boolean;
  /** Whether an alias names a function. */
  readonly hasLambdas: boolean;
  readonly mayAddWith: boolean;
  isCommon(name: string): boolean;
  /** Says that `table` has been replaced, and is now known by `alias`. */
  onReplaced(table: Table, alias: string): void;
}

export function expandRelations(select: Select, scope: ExpansionScope): Select {
  let current = select;
  for (let depth = scope.depth + 1; ; depth++) {
    const expanded = new Expansion(current, { ...scope, depth }).run();
    if (expanded === current) return current;
    current = expanded;
  }
}

const nameOf = ({ database, name }: Table): TableName => ({ kind: 'table', database, name });
const subquery = (query: Query) => ({ kind: 'subquery', query }) as const;
const isCalled = ({ alias, source }: TableExpr, name: string) =>
  (alias ?? (source.kind === 'table' && source.name)) === name;
const oneShard = new Map([['_shard_num', call('toUInt32', integerLiteral(1))]]);

/** One step. What it puts in FROM may need another. */
class Expansion {
  readonly #select: Select;
  readonly #scope: ExpansionScope;
  readonly #tables: readonly TableExpr[];
  /** Applied to each of the SELECT's own expressions, from the leaves up. */
  readonly #rewrites: ((expr: Expr) => Expr)[] = [];

  constructor(select: Select, scope: ExpansionScope) {
    this.#select = select;
    this.#scope = scope;
    const joined = (select.joins ?? []).flatMap((join) => (join.kind === 'join' ? join.table : []));
    this.#tables = select.from ? [select.from, ...joined] : [];
  }

  run(): Select {
    const select = this.#select;
    const flattened = this.#flattened();
    if (flattened) return flattened;
    const withTables = mapSelect(select, { table: (table) => this.#table(table) });
    const rewrite = (expr: Expr): Expr => this.#rewrites.reduce((it, next) => next(it), mapChildren(expr, rewrite));
    const expanded = this.#rewrites.length > 0 ? mapSelect(withTables, { expr: rewrite }) : withTables;
    const { prewhere, ...rest } = expanded;
    if (!prewhere || expanded.from === select.from || expanded.from?.source.kind !== 'subquery') return expanded;
    // A subquery takes no PREWHERE. Where WHERE would keep other rows, the kernel refuses it.
    const keepsOtherRows = select.joins?.some((join) => join.kind === 'join' && /RIGHT|FULL|PASTE/.test(join.type));
    if (select.from?.final || keepsOtherRows) return expanded;
    return { ...rest, where: rest.where ? call('and', prewhere, rest.where) : prewhere };
  }

  #relation(source: TableExpr['source'] | undefined): Table | undefined {
    if (source?.kind !== 'table' || (source.database === undefined && this.#scope.isCommon(source.name)))
      return undefined;
    return findTable(this.#scope.namespace, source);
  }

  #flattened(): Select | undefined {
    const { from, joins } = this.#select;
    const table = this.#relation(from?.source);
    if (table?.schema.kind !== 'view' || joins?.length || this.#scope.hasSharedAliases) return undefined;
    if (table.schema.columns.length === 0 || markOf(present(from).source)) return undefined;
    checkNesting(this.#scope.depth, table);
    const flattened = flattenView(this.#select, table, present(viewOf(table.schema)).query, this.#scope);
    if (!flattened || (flattened.with !== this.#select.with && !this.#scope.mayAddWith)) return undefined;
    this.#scope.onReplaced(table, from?.alias ?? table.name);
    return flattened;
  }

  #mentions(of: TableExpr): Mentions {
    if (!this.#scope.hasSharedAliases && !of.columnAliases) return mentionsOf(this.#select);
    return { ...mentionsOf(this.#select), isWholesale: true };
  }

  #table(of: TableExpr): TableExpr {
    if (of.source.kind === 'tableFunction') return this.#tableFunction(of, of.source);
    const table = this.#relation(of.source);
    if (!table) return of;
    const alias = of.alias ?? this.#freeName(of, table);
    const engine = definitionOf(table.schema).engine?.name;
    const expanded = markOf(of.source) ? of : this.#expanded({ ...of, alias }, table);
    if (engine !== 'Merge' || expanded === of) {
      const virtuals = new Map([['_database', virtualText(table.database)]]);
      if (table.schema.kind === 'view') virtuals.set('_table', virtualText(table.name));
      for (const { name } of table.schema.columns) virtuals.delete(name);
      this.#define(engine === 'Distributed' ? new Map([...virtuals, ...oneShard]) : virtuals, alias);
    }
    if (!expanded || expanded === of) return of;
    checkNesting(this.#scope.depth, table);
    this.#scope.onReplaced(table, alias);
    return expanded;
  }

  /** A table can be joined to itself with no alias, and the subquery in its place cannot. */
  #freeName(of: TableExpr, { database, name }: Table): string {
    const earlier = this.#tables.slice(0, this.#tables.indexOf(of)).filter((other) => isCalled(other, name));
    return earlier.length === 0 ? name : `${database}.${name}${earlier.length > 1 ? earlier.length : ''}`;
  }

  /** Undefined for a table that is read as it is stored. */
  #expanded(of: TableExpr, table: Table): TableExpr | undefined {
    const { schema } = table;
    if (schema.kind === 'view') return this.#view(of, table);
    const target = aliasTarget(table);
    if (target) return this.#alias(of, table, target);
    const { engine } = definitionOf(schema);
    if (engine?.name === 'Join') return firstOfEachKey(of, table, engine.args);
    if (engine?.name === 'GenerateRandom') return randomRows(of, schema, engine.args);
    if (engine?.name !== 'Merge') return undefined;
    const tables = mergedTables(this.#scope.namespace.snapshot, engine.args, table.database);
    const members = tables.filter(({ id }) => id !== table.id).map((member) => this.#member(of, member));
    return this.#readThrough(of, schema, members);
  }

  #view(of: TableExpr, { schema }: Table): TableExpr {
    const body = subquery(this.#filtered(schema, present(viewOf(schema)).query));
    const { final, sample, ...kept } = of;
    if (schema.columns.length === 0) return { ...kept, source: body };
    // A subquery's columns win over outer aliases, but its functions do not. The kernel lets no alias into view().
    const { hasLambdas, settings } = this.#scope;
    const mayCapture = hasLambdas || !isOn(settings, 'enable_scopes_for_with_statement', true);
    const source: TableExpr['source'] = mayCapture ? { kind: 'tableFunction', name: 'view', args: [body] } : body;
    return { ...kept, source: subquery(conformQuery(source, wantedColumns(schema, this.#mentions(of)))) };
  }

  #alias(of: TableExpr, { schema }: Table, name: TableName): TableExpr {
    if (isSystemDatabase(name.database ?? '')) return { ...of, source: name };
    const target = requireTable(this.#scope.namespace, name);
    // In a join, the target's own name could be taken for that of another table.
    const hasNamesake = this.#tables.some((other) => other.source !== of.source && isCalled(other, target.name));
    if (readAlike(schema, target.schema) && !hasNamesake) return { ...of, source: name };
    const member = { table: target, from: { source: name, final: of.final, sample: of.sample } };
    return this.#readThrough(of, schema, [member]);
  }

  #filtered(schema: TableSchema, query: Query): Query {
    return this.#scope.hasSharedAliases ? query : withFiltersOf(this.#select, schema, query, this.#scope);
  }

  #readThrough(of: TableExpr, schema: TableSchema, members: readonly Member[]): TableExpr {
    const mentions = this.#mentions(of);
    const { query, hidden } = conformTables(wantedColumns(schema, mentions), members, mentions);
    return this.#conformed(of, { query: this.#filtered(schema, query), hidden });
  }

  #member({ final, sample }: TableExpr, table: Table) {
    const { schema } = final ? resolveAlias(this.#scope.namespace, table) : table;
    const takesFinal = engineOf(schema)?.folds || definitionOf(schema).engine?.name === 'Merge';
    return { table, from: { source: nameOf(table), final: takesFinal ? final : undefined, sample } };
  }

  #conformed({ final, sample, ...kept }: TableExpr, { query, hidden }: Conformed): TableExpr {
    const except = { kind: 'except', strict: false, columns: hidden } as const;
    const reaches = (qualifier: readonly string[]) => qualifier.length === 0 || qualifier.at(-1) === kept.alias;
    if (hidden.length > 0) {
      this.#rewrites.push((expr) =>
        expr.kind === 'matcher' && !expr.columns && reaches(expr.qualifier)
          ? { ...expr, transformers: [except, ...expr.transformers] }
          : expr,
      );
      this.#rewrites.push((expr) => (isCountOfRows(expr) ? { ...expr, args: [] } : expr));
    }
    return { ...kept, source: subquery(query) };
  }

  /** Gives the SELECT virtual columns that the kernel lacks, or would fill with names of its own. */
  #define(virtuals: ReadonlyMap<string, Expr>, alias: string | undefined): void {
    const isAlias = (name: string) => this.#select.columns.some((it) => it.kind === 'alias' && it.name === name);
    this.#rewrites.push((expr) => {
      if (expr.kind !== 'identifier') return expr;
      const [name = '', qualifier] = expr.path.toReversed();
      const value = virtuals.get(name);
      if (!value || (qualifier ?? alias) !== alias || isAlias(name)) return expr;
      return named(value, this.#select.joins?.length ? expr.path.join('.') : name);
    });
  }

  #tableFunction(of: TableExpr, source: TableFunction): TableExpr {
    const { namespace } = this.#scope;
    const { database } = namespace;
    switch (source.name) {
      case 'merge':
        return this.#merge(of, source);
      case 'dictionary':
        return { ...of, source: tableNamed(nameIn(source.args[0], database)) };
      case 'cluster':
      case 'clusterAllReplicas':
        this.#define(oneShard, of.alias);
        return { ...of, source: clusterTarget(source.args.slice(1), database) };
      case 'remote':
      case 'remoteSecure':
        throw new QueryError(
          'ACCESS_DENIED',
          `Table function ${source.name} is not allowed in Cubehouse. Every server reads every table, so name the table`,
        );
    }
    const view = findTable(namespace, tableNamed(source.name));
    if (view?.schema.kind !== 'view' || view.schema.columns.length > 0) return of;
    checkNesting(this.#scope.depth, view);
    const alias = of.alias ?? view.name;
    this.#scope.onReplaced(view, alias);
    const { final, sample, ...kept } = of;
    return { ...kept, alias, source: subquery(withArguments(present(viewOf(view.schema)).query, source)) };
  }

  #merge(of: TableExpr, { args }: TableFunction): TableExpr {
    const { snapshot, database } = this.#scope.namespace;
    const tables = mergedTables(snapshot, args, database);
    const [first] = tables;
    if (!first) throw new QueryError('UNKNOWN_TABLE', 'No table matches the arguments of merge');
    checkNesting(this.#scope.depth, first);
    const mentions = this.#mentions(of);
    const all = tables.flatMap(({ schema }) => wantedColumns(schema, mentions));
    const columns = all.filter(({ name }, index) => all.findIndex((column) => column.name === name) === index);
    const members = tables.map((table) => this.#member(of, table));
    for (const table of tables) this.#scope.onReplaced(table, table.name);
    return this.#conformed({ alias: '_merge', ...of }, conformTables(columns, members, mentions, false));
  }
}

const isCountOfRows = (expr: Expr): expr is Call =>
  expr.kind === 'call' &&
  expr.name.toLowerCase() === 'count' &&
  expr.args.length === 1 &&
  expr.args[0]?.kind === 'matcher';

/** After the cluster's name: `db.t`, `db, t` or a table function, and then perhaps a sharding key. */
export function clusterTarget([first, second]: readonly Expr[], database: string): TableExpr['source'] {
  if (!first) return { kind: 'table', database: 'system', name: 'one' };
  if (first.kind === 'call' && !/^(currentDatabase|concat)$/.test(first.name))
    return { kind: 'tableFunction', name: first.name, args: first.args };
  const name = tableNamed(nameIn(first, database));
  if (name.database !== undefined || !second) return { database, ...name };
  return { kind: 'table', database: name.name || database, name: nameIn(second, database) };
}

/** The query of a parameterised view, for a call such as `v(day = today())`. */
function withArguments(query: Query, { name: view, args }: TableFunction): Query {
  const values = new Map(
    args.map((argument) => {
      const [key, value] = argument.kind === 'call' && argument.name === 'equals' ? argument.args : [];
      if (key?.kind === 'identifier' && value) return [key.path.join('.'), value];
      throw new QueryError('BAD_ARGUMENTS', `The view ${fromByteString(view)} takes arguments as name = value`);
    }),
  );
  const filled = mapParameters(query, ({ name, type }) => {
    const value = values.get(name);
    if (!value) throw unsetParameter(name);
    return type === 'Identifier' ? identifier(nameIn(value, '')) : castTo(value, type);
  });
  checkTreeLimits(filled);
  return filled;
}

function randomRows(of: TableExpr, schema: TableSchema, args: readonly Expr[]): TableExpr {
  const structure = readableColumns(schema).map(({ name, type }) => `${quoteIdentifier(name)} ${type}`);
  return {
    ...of,
    source: { kind: 'tableFunction', name: 'generateRandom', args: [stringLiteral(structure.join(', ')), ...args] },
  };
}

/** All rows of a Join table are stored. Unless it is an ALL or RIGHT join, one row of each key counts. */
function firstOfEachKey(
  of: TableExpr,
  table: Table,
  [strictness, kind, ...keys]: readonly Expr[],
): TableExpr | undefined {
  if (nameIn(strictness, '').toUpperCase() === 'ALL' || nameIn(kind, '').toUpperCase() === 'RIGHT') return undefined;
  const arrival = call('plus', identifier('_part_starting_offset'), identifier('_part_offset'));
  const query: Select = {
    kind: 'select',
    columns: readableColumns(table.schema).map(({ name }) => identifier(name)),
    from: { source: markAs('stored', nameOf(table)) },
    orderBy: [
      { expr: arrival, descending: isOn(definitionOf(table.schema).settings, 'join_any_take_last_row', false) },
    ],
    limitBy: { count: integerLiteral(1), by: keys.map((key) => identifier(nameIn(key, ''))) },
  };
  return { ...of, source: subquery(query) };
}
