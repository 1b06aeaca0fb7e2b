/** Checks a query against the allow lists, and points its table names at one snapshot. */
import type { Table } from '#catalog';
import { QueryError } from '#common';
import type { Vocabulary } from '#kernel';
import { localDatabase } from '#parts';
import {
  type Call,
  childrenOf,
  type Expr,
  fromByteString,
  mapChildren,
  mapSelect,
  type Query,
  type Select,
  type Setting,
  stringLiteral,
  type TableExpr,
  type TableName,
} from '#sql';
import { kernelSystemTables } from './allow-lists.ts';
import { checkCall, checkIdentifier, isKernelDatabase, withoutAlias } from './check-call.ts';
import { checkTableFunction } from './check-table-function.ts';
import { findTable, type Namespace, requireTable } from './names.ts';
import { kernelSettings } from './settings.ts';
import { catalogTable } from './system-tables.ts';

export interface BoundQuery {
  /** Safe to print for the kernel. */
  readonly query: Query;
  /** One for each time that the query names a stored table. */
  readonly reads: readonly TableRead[];
  /** The kernel's settings from every SETTINGS clause in it. */
  readonly settings: readonly Setting[];
  /** Whether a WITH names an expression, which subqueries can then see. */
  readonly hasSharedAliases: boolean;
}

export interface TableRead {
  readonly table: Table;
  /** The SELECT that reads this table and nothing else, if there is one. */
  readonly soleReader?: Select;
}

interface Scope {
  readonly commonTables: ReadonlySet<string>;
  /** Aliases, columns and lambda parameters: names that are values, and so not tables. */
  readonly values: Set<string>;
  readonly lambdas: Set<string>;
  /** How `database.table` must be written as a qualifier now that the table has moved. */
  readonly qualifiers: Map<string, readonly string[]>;
}

const membership = /^(global)?(not)?(null)?in(ignoreset)?$/i;

export function bindQuery(query: Query, namespace: Namespace, vocabulary: Vocabulary): BoundQuery {
  const binder = new Binder(namespace, vocabulary);
  const scope = { commonTables: new Set<string>(), values: new Set<string>(), lambdas: new Set<string>() };
  const bound = binder.query(query, { ...scope, qualifiers: new Map() });
  return { query: bound, reads: binder.reads, settings: binder.settings, hasSharedAliases: binder.hasSharedAliases };
}

export function selectAllFrom(source: TableExpr['source']): Select {
  return { kind: 'select', columns: [{ kind: 'matcher', qualifier: [], transformers: [] }], from: { source } };
}

function commonTablesOf(query: Query): string[] {
  if (query.kind === 'setOperation') return commonTablesOf(query.first);
  return (query.with ?? []).flatMap((item) => (item.kind === 'commonTable' ? [item.name] : []));
}

function declareValues(expr: Expr, scope: Scope): Expr {
  if (expr.kind === 'alias') (expr.expr.kind === 'lambda' ? scope.lambdas : scope.values).add(expr.name);
  if (expr.kind === 'lambda') for (const name of expr.parameters) scope.values.add(name);
  for (const child of childrenOf(expr)) declareValues(child, scope);
  return expr;
}

const same = <T>(value: T) => value;

class Binder {
  readonly reads: { table: Table; soleReader?: Select }[] = [];
  readonly settings: Setting[] = [];
  hasSharedAliases = false;
  readonly #namespace: Namespace;
  readonly #vocabulary: Vocabulary;

  constructor(namespace: Namespace, vocabulary: Vocabulary) {
    this.#namespace = namespace;
    this.#vocabulary = vocabulary;
  }

  query(query: Query, outer: Scope): Query {
    if (query.kind === 'select') return this.#select(query, outer);
    const first = this.query(query.first, outer);
    // The first branch's WITH reaches the others.
    const scope = { ...outer, commonTables: new Set([...outer.commonTables, ...commonTablesOf(query)]) };
    return {
      ...query,
      first,
      rest: query.rest.map((branch) => ({ ...branch, query: this.query(branch.query, scope) })),
    };
  }

  #select(select: Select, outer: Scope): Select {
    const scope: Scope = {
      commonTables: new Set([...outer.commonTables, ...commonTablesOf(select)]),
      // Shared with subqueries both ways, since their aliases are our columns.
      values: outer.values,
      lambdas: outer.lambdas,
      qualifiers: new Map(outer.qualifiers),
    };
    mapSelect(select, { expr: (expr) => declareValues(expr, scope), table: same, query: same });

    const commonQuery = (query: Query) => {
      // Inside its own body, a name still means what it meant outside.
      const own = select.with?.find((item) => item.kind === 'commonTable' && item.query === query);
      const commonTables = new Set(scope.commonTables);
      if (own?.kind === 'commonTable' && !select.recursive && !outer.commonTables.has(own.name)) {
        commonTables.delete(own.name);
      }
      return this.query(query, { ...scope, commonTables });
    };
    let soleRead: (typeof this.reads)[number] | undefined;
    const table = (tableExpr: TableExpr) => {
      const readsBefore = this.reads.length;
      const bound = this.#table(this.#distinguished(tableExpr, select, scope), scope);
      if (tableExpr.source.kind === 'table' && !select.joins?.length) soleRead = this.reads[readsBefore];
      return bound;
    };
    // Tables first: expressions need to know their columns and qualifiers.
    const withTables = mapSelect(select, { expr: same, table, query: commonQuery });
    const { settings = [], ...rest } = mapSelect(withTables, {
      expr: (expr) => this.#expr(expr, scope),
      table: same,
      query: same,
    });
    const kept = kernelSettings(settings, this.#vocabulary);
    this.settings.push(...kept);
    this.hasSharedAliases ||= select.with?.some((item) => item.kind !== 'commonTable') ?? false;
    const bound = kept.length > 0 ? { ...rest, settings: kept } : rest;
    if (soleRead) soleRead.soleReader = bound;
    return bound;
  }

  /** The kernel names the columns of joined namesakes by their databases, which are not the client's. */
  #distinguished(table: TableExpr, { from, joins = [] }: Select, scope: Scope): TableExpr {
    const { source } = table;
    if (source.kind !== 'table' || table.alias !== undefined || joins.length === 0) return table;
    const databaseOf = (name: TableName) => name.database ?? this.#namespace.database;
    const hasNamesake = [from, ...joins.map((join) => (join.kind === 'join' ? join.table : undefined))].some(
      (other) =>
        other?.source.kind === 'table' &&
        other.alias === undefined &&
        other.source.name === source.name &&
        databaseOf(other.source) !== databaseOf(source),
    );
    const isCommon = source.database === undefined && scope.commonTables.has(source.name);
    return hasNamesake && !isCommon ? { ...table, alias: `${databaseOf(source)}.${source.name}` } : table;
  }

  #table(table: TableExpr, scope: Scope): TableExpr {
    const { source } = table;
    for (const name of table.columnAliases ?? []) scope.values.add(name);
    switch (source.kind) {
      case 'subquery':
        return { ...table, source: { ...source, query: this.query(source.query, scope) } };
      case 'tableFunction': {
        const args = checkTableFunction(source, this.#vocabulary).map((argument) => this.#expr(argument, scope));
        return { ...table, source: { ...source, args } };
      }
      case 'table':
        if (source.database === undefined && scope.commonTables.has(source.name)) return table;
        return this.#namedTable(table, source, scope);
    }
  }

  #namedTable(table: TableExpr, name: TableName, scope: Scope): TableExpr {
    const database = name.database ?? this.#namespace.database;
    const qualifier = JSON.stringify([database, name.name]);
    if (database !== 'system') {
      const stored = requireTable(this.#namespace, name);
      this.reads.push({ table: stored });
      for (const column of stored.schema.columns) scope.values.add(column.name);
      const isDistinguished = table.alias === `${database}.${name.name}`;
      scope.qualifiers.set(qualifier, isDistinguished ? [table.alias] : [localDatabase(stored), name.name]);
      return { ...table, source: { ...name, database: localDatabase(stored) } };
    }
    if (kernelSystemTables.has(name.name)) return { ...table, source: { ...name, database } };
    const source = this.#namespace.liveTables?.get(name.name) ?? catalogTable(name.name, this.#namespace.snapshot);
    if (!source) throw new QueryError('UNKNOWN_TABLE', `Table system.${fromByteString(name.name)} does not exist`);
    const alias = table.alias ?? name.name;
    scope.qualifiers.set(qualifier, [alias]);
    return { ...table, source, alias };
  }

  #expr(expr: Expr, scope: Scope): Expr {
    const requalify = (path: readonly string[]) => {
      const qualifier = scope.qualifiers.get(JSON.stringify(path.slice(0, 2)));
      return qualifier ? [...qualifier, ...path.slice(2)] : path;
    };
    const children = (parent: Expr) => mapChildren(parent, (child) => this.#expr(child, scope));
    switch (expr.kind) {
      case 'subquery':
        return { ...expr, query: this.query(expr.query, scope) };
      case 'parameter':
        throw new QueryError('NOT_IMPLEMENTED', `Query parameters, such as {${expr.name}}, are not supported`);
      case 'identifier':
        checkIdentifier(expr);
        if (expr.path.at(-1) === '_database' && !scope.values.has('_database')) {
          throw new QueryError('NOT_IMPLEMENTED', 'The virtual column _database is not supported');
        }
        return expr.path.length > 2 ? { ...expr, path: requalify(expr.path) } : expr;
      case 'matcher':
        return children({ ...expr, qualifier: requalify(expr.qualifier) });
      case 'call':
        checkCall(expr, this.#vocabulary, scope.lambdas);
        // The kernel never runs in `system`, so it would give another name.
        if (
          this.#namespace.database === 'system' &&
          this.#vocabulary.findFunction(expr.name)?.name === 'currentDatabase'
        )
          return stringLiteral('system');
        return children(membership.test(expr.name) ? this.#expandInTable(expr, scope) : expr);
      default:
        return children(expr);
    }
  }

  /** `x IN t` becomes `x IN (SELECT * FROM t)`, which is bound like any other read. */
  #expandInTable(call: Call, scope: Scope): Call {
    const [value, set] = call.args;
    const target = set && withoutAlias(set);
    if (!value || target?.kind !== 'identifier' || target.path.length > 2) return call;
    const [first = '', second] = target.path;
    const name: TableName =
      second === undefined ? { kind: 'table', name: first } : { kind: 'table', database: first, name: second };
    const isSystem = isKernelDatabase(name.database ?? this.#namespace.database);
    const isShadowed = second === undefined && (scope.values.has(first) || scope.commonTables.has(first));
    if (
      isShadowed ||
      !(findTable(this.#namespace, name) || (isSystem && (second !== undefined || kernelSystemTables.has(first))))
    )
      return call;
    return { ...call, args: [value, { kind: 'subquery', query: selectAllFrom(name) }] };
  }
}
