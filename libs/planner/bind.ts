/** Checks a query against the allow lists, and points its table names at one snapshot. */
import type { Table } from '#catalog';
import { memoize, QueryError, rowsIn } from '#common';
import type { Vocabulary } from '#kernel';
import { definitionOf, engineOf, type Lookup, localDatabase, lookupFunctions } from '#parts';
import {
  type Call,
  childrenOf,
  type Expr,
  fromByteString,
  integerLiteral,
  limits,
  mapChildren,
  mapSelect,
  type Query,
  quoteString,
  type Select,
  type Setting,
  stringLiteral,
  type TableExpr,
  type TableName,
} from '#sql';
import { checkNesting } from './aliases.ts';
import { kernelSystemTables } from './allow-lists.ts';
import { applySettings } from './apply-settings.ts';
import { checkCall, checkIdentifier, isKernelDatabase, withoutAlias } from './check-call.ts';
import { checkTableFunction } from './check-table-function.ts';
import { commonTablesIn, commonTablesInBody } from './common-tables.ts';
import { named } from './conform.ts';
import { expandRelations } from './expand.ts';
import { lookupOf } from './lookups.ts';
import { insertedDatabase, markOf } from './marks.ts';
import { membership, nameIn, tableNamed } from './name-arguments.ts';
import { displayName, findTable, type Namespace, requireTable } from './names.ts';
import { unsetParameter } from './parameters.ts';
import { findSetting, isOn, kernelSettings } from './settings.ts';
import { isSystemDatabase, systemSource } from './system-tables.ts';

export interface BoundQuery {
  /** Safe to print for the kernel. */
  readonly query: Query;
  /** One for each time that the query names a stored table. */
  readonly reads: readonly TableRead[];
  /** The dictionaries and Join tables that it calls or reads. */
  readonly lookups: readonly Lookup[];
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
  /** All that are in force, with later ones winning. */
  readonly settings: readonly Setting[];
  /** How many views, aliases and dictionaries lie around it. */
  readonly depth: number;
  /** It opens a set operation, so a WITH of its own would reach the other branches. */
  readonly isFirstBranch?: boolean;
}

/** Views that each read another twice would double the query at every step. */
interface Budget {
  expandedBytes: number;
}

const serialRowsMax = 1_000_000;

export function bindQuery(
  query: Query,
  namespace: Namespace & { readonly settings?: readonly Setting[] },
  vocabulary: Vocabulary,
): BoundQuery {
  return new Binder(namespace, vocabulary, { expandedBytes: 0 }).bind(query, namespace.settings ?? [], 0);
}

export function selectAllFrom(source: TableExpr['source']): Select {
  return { kind: 'select', columns: [{ kind: 'matcher', qualifier: [], transformers: [] }], from: { source } };
}

function declareValues(expr: Expr, scope: Scope): Expr {
  if (expr.kind === 'alias') {
    const { expr: value, name } = expr;
    const isLambda =
      value.kind === 'lambda' || (value.kind === 'identifier' && scope.lambdas.has(value.path.join('.')));
    (isLambda ? scope.lambdas : scope.values).add(name);
  }
  if (expr.kind === 'lambda') for (const name of expr.parameters) scope.values.add(name);
  for (const child of childrenOf(expr)) declareValues(child, scope);
  return expr;
}

const same = <T>(value: T) => value;

class Binder {
  readonly #reads: { table: Table; soleReader?: Select }[] = [];
  readonly #lookups = new Map<Table, Lookup>();
  readonly #settings: Setting[] = [];
  #hasSharedAliases = false;
  readonly #namespace: Namespace;
  readonly #vocabulary: Vocabulary;
  readonly #budget: Budget;

  constructor(namespace: Namespace, vocabulary: Vocabulary, budget: Budget) {
    this.#namespace = namespace;
    this.#vocabulary = vocabulary;
    this.#budget = budget;
  }

  bind(query: Query, settings: readonly Setting[], depth: number): BoundQuery {
    const names = { commonTables: new Set<string>(), values: new Set<string>(), lambdas: new Set<string>() };
    const bound = this.#query(query, { ...names, qualifiers: new Map(), settings, depth });
    return {
      query: this.#inArrivalOrder(bound, settings),
      reads: this.#reads,
      lookups: [...this.#lookups.values()],
      settings: this.#settings,
      hasSharedAliases: this.#hasSharedAliases,
    };
  }

  /** One thread gives the rows of a Log or Memory table as they came. A large table keeps its threads. */
  #inArrivalOrder(query: Query, settings: readonly Setting[]): Query {
    const [read, other] = this.#reads;
    if (!read || other || read.soleReader !== query || engineOf(read.table.schema)?.family !== 'log') return query;
    const rows = rowsIn(read.table.parts);
    const isSet = findSetting([...settings, ...this.#settings], 'max_threads') !== undefined;
    if (isSet || read.table.parts.length < 2 || rows > serialRowsMax) return query;
    read.soleReader = {
      ...query,
      settings: [...(query.settings ?? []), { name: 'max_threads', value: integerLiteral(1) }],
    };
    return read.soleReader;
  }

  #query(query: Query, outer: Scope): Query {
    if (query.kind === 'select') return this.#select(query, outer);
    // The WITH of the first branch reaches the others, and so do the SETTINGS of the last.
    const last = query.rest.at(-1)?.query;
    const settings = [...outer.settings, ...((last?.kind === 'select' && last.settings) || [])];
    const first = this.#query(query.first, { ...outer, settings, isFirstBranch: true });
    const scope = { ...outer, settings, commonTables: commonTablesIn(query, outer.commonTables) };
    return {
      ...query,
      first,
      rest: query.rest.map((branch) => ({ ...branch, query: this.#query(branch.query, scope) })),
    };
  }

  /** The SELECT with its settings written in and its views and aliases replaced, and the scope of what is in it. */
  #expanded(written: Select, outer: Scope): [Select, Scope] {
    const commonTables = commonTablesIn(written, outer.commonTables);
    const settings = written.settings ? [...outer.settings, ...written.settings] : outer.settings;
    // Values and lambdas are shared with subqueries both ways, since their aliases are our columns.
    const scope = { ...outer, commonTables, qualifiers: new Map(outer.qualifiers), settings, isFirstBranch: false };
    const isCommon = (name: string) => commonTables.has(name);
    const shared = { namespace: this.#namespace, vocabulary: this.#vocabulary, settings, isCommon };
    const applied = applySettings(written, shared);
    this.#declare(applied, scope);
    const select = expandRelations(mapSelect(applied, { table: (it) => this.#distinguished(it, applied, scope) }), {
      ...shared,
      depth: outer.depth,
      hasSharedAliases: this.#hasSharedAliases,
      mayAddWith: !outer.isFirstBranch,
      hasLambdas: scope.lambdas.size > 0,
      onReplaced: (table, alias) => {
        this.#spend(table);
        scope.depth = outer.depth + 1;
        scope.qualifiers.set(JSON.stringify([table.database, table.name]), [alias]);
        for (const { name } of table.schema.columns) scope.values.add(name);
      },
    });
    if (select !== applied) this.#declare(select, scope);
    return [select, scope];
  }

  #declare(select: Select, scope: Scope): void {
    mapSelect(select, { expr: (expr) => declareValues(expr, scope) });
    this.#hasSharedAliases ||= select.with?.some((item) => item.kind !== 'commonTable') ?? false;
  }

  #spend({ schema }: Table): void {
    this.#budget.expandedBytes += (schema.statement ?? schema.definition).length;
    if (this.#budget.expandedBytes <= limits.treeSizeMax) return;
    throw new QueryError('TOO_BIG_AST', `With its views written out, the query passes ${limits.treeSizeMax} bytes`);
  }

  #select(written: Select, outer: Scope): Select {
    const [select, scope] = this.#expanded(written, outer);
    const commonQuery = (query: Query) =>
      this.#query(query, {
        ...scope,
        commonTables: commonTablesInBody(query, select, outer.commonTables),
        depth: outer.depth,
      });
    let soleRead: { soleReader?: Select } | undefined;
    const table = (tableExpr: TableExpr) => {
      const readsBefore = this.#reads.length;
      const bound = this.#table(tableExpr, scope);
      if (tableExpr.source.kind === 'table' && !select.joins?.length) soleRead = this.#reads[readsBefore];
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
    this.#settings.push(...kept);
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
        return { ...table, source: { ...source, query: this.#query(source.query, scope) } };
      case 'tableFunction': {
        const args = checkTableFunction(source, this.#vocabulary).map((argument) => this.#expr(argument, scope));
        return { ...table, source: { ...source, args } };
      }
      case 'table':
        if (source.database === undefined && scope.commonTables.has(source.name)) return table;
        return this.#namedTable(table, source, scope);
    }
  }

  #storedTable(table: TableExpr, name: TableName, scope: Scope): TableExpr {
    const stored = requireTable(this.#namespace, name);
    const { schema } = stored;
    const mark = markOf(name);
    const folds = mark !== 'inserted' && engineOf(schema)?.folds;
    if (table.final && !folds) {
      const engine = definitionOf(schema).engine?.name ?? 'Dictionary';
      throw new QueryError('ILLEGAL_FINAL', `Storage ${engine} doesn't support FINAL`);
    }
    const isLoaded = schema.kind === 'dictionary' && !mark;
    const local = isLoaded
      ? this.#lookup(stored, scope)
      : { database: mark === 'inserted' ? insertedDatabase : localDatabase(stored), name: stored.name };
    if (mark !== 'inserted' && !isLoaded) this.#reads.push({ table: stored });
    for (const column of schema.columns) scope.values.add(column.name);
    const alias = table.alias ?? (local.name === name.name ? undefined : name.name);
    const isKnownByAlias = alias === `${stored.database}.${name.name}` || mark === 'inserted' || isLoaded;
    scope.qualifiers.set(
      JSON.stringify([stored.database, name.name]),
      isKnownByAlias ? [alias ?? name.name] : [local.database, name.name],
    );
    const final = folds && isOn(scope.settings, 'final', false);
    return {
      ...table,
      source: { ...name, database: local.database, name: local.name },
      ...(alias && { alias }),
      ...(final && { final }),
    };
  }

  #namedTable(table: TableExpr, name: TableName, scope: Scope): TableExpr {
    const database = name.database ?? this.#namespace.database;
    if (!isSystemDatabase(database) || findTable(this.#namespace, name)) return this.#storedTable(table, name, scope);
    const source = systemSource(database, name.name);
    if (source.kind === 'table') return { ...table, source };
    const alias = table.alias ?? name.name;
    scope.qualifiers.set(JSON.stringify([database, name.name]), [alias]);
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
        return { ...expr, query: this.#query(expr.query, scope) };
      case 'parameter':
        throw unsetParameter(expr.name);
      case 'identifier':
        checkIdentifier(expr);
        if (expr.path.at(-1) === '_database' && !scope.values.has('_database')) {
          throw new QueryError('NOT_IMPLEMENTED', 'The virtual column _database is not supported here');
        }
        return expr.path.length > 2 ? { ...expr, path: requalify(expr.path) } : expr;
      case 'matcher':
        return children({ ...expr, qualifier: requalify(expr.qualifier) });
      case 'call':
        if (lookupFunctions.test(expr.name)) return children(this.#lookupCall(expr, scope));
        checkCall(expr, this.#vocabulary, scope.lambdas);
        // The kernel never runs in a system database, so it would give another name.
        if (
          isSystemDatabase(this.#namespace.database) &&
          this.#vocabulary.findFunction(expr.name)?.name === 'currentDatabase'
        )
          return stringLiteral(this.#namespace.database);
        return children(membership.test(expr.name) ? this.#expandInTable(expr, scope) : expr);
      default:
        return children(expr);
    }
  }

  #lookup(table: Table, { depth }: Scope): Lookup {
    checkNesting(depth, table);
    return memoize(this.#lookups, table, () => {
      this.#spend(table);
      const { snapshot } = this.#namespace;
      const binder = new Binder({ snapshot, database: table.database }, this.#vocabulary, this.#budget);
      return lookupOf(table, snapshot, (query) => binder.bind(query, [], depth + 1));
    });
  }

  #lookupCall(call: Call, scope: Scope): Call {
    const written = nameIn(call.args[0], this.#namespace.database);
    const name = tableNamed(written);
    const isJoin = call.name.startsWith('joinGet');
    const table = (isJoin ? requireTable : findTable)(this.#namespace, name);
    if (table && isJoin && definitionOf(table.schema).engine?.name !== 'Join')
      throw new QueryError('BAD_ARGUMENTS', `Table ${displayName(this.#namespace, name)} should have engine Join`);
    if (!table || (!isJoin && table.schema.kind !== 'dictionary'))
      throw new QueryError('BAD_ARGUMENTS', `Dictionary (\`${fromByteString(written)}\`) not found`);
    const { database, name: loaded } = this.#lookup(table, scope);
    // A result column is named after the alias, so it shows the name as it was written.
    return { ...call, args: call.args.with(0, named(stringLiteral(`${database}.${loaded}`), quoteString(written))) };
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
