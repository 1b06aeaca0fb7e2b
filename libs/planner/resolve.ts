/** Rewrites the expressions of a SELECT so that they hold no aliases and every name is a column. */
import type { TableSchema } from '#catalog';
import { memoize } from '#common';
import type { Vocabulary } from '#kernel';
import { definitionOf, isStored } from '#parts';
import {
  type Call,
  childrenOf,
  type Expr,
  identifier,
  mapChildren,
  mapSelect,
  printExpr,
  type Query,
  type Select,
  update,
} from '#sql';

/** A shortcut does not apply, for the reason given. The general path takes over. */
export class Declined extends Error {}

export function decline(reason: string): never {
  throw new Declined(reason);
}

export async function orReason<T>(work: Promise<T>): Promise<T | Declined> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof Declined) return error;
    throw error;
  }
}

export async function unlessDeclined<T>(work: Promise<T>): Promise<T | undefined> {
  const result = await orReason(work);
  return result instanceof Declined ? undefined : result;
}

/** Aliases of aliases can double an expression at each step. */
const resolvedNodesMax = 20_000;
const resolvedDepthMax = 200;

const storedNamesBySchema = new WeakMap<TableSchema, ReadonlyMap<string, boolean>>();

/** Columns whose values are stored, by name, with whether `*` includes them. */
export function storedNames(schema: TableSchema): ReadonlyMap<string, boolean> {
  return memoize(storedNamesBySchema, schema, () => {
    const stored = definitionOf(schema).columns.filter(isStored);
    return new Map(stored.map(({ name, default: origin }) => [name, origin?.kind !== 'MATERIALIZED']));
  });
}

/** What the names of a SELECT stand for, if it reads more than one table's own columns. */
export interface ColumnScope {
  has(name: string): boolean;
  /** Declines if there is none. */
  column(path: readonly string[]): Expr;
  /** What `*` stands for. */
  all(): Expr[];
}

export class Resolver {
  /** Those that it has met. A name that one of them lacks is resolved here. */
  readonly subqueries = new Set<Query>();
  readonly #aliases = new Map<string, Expr>();
  readonly #columns: ReadonlyMap<string, boolean> = new Map();
  readonly #qualifiers: readonly string[] = [];
  readonly #scope: ColumnScope | undefined;
  readonly #vocabulary: Vocabulary;
  readonly #isOpen: boolean;
  readonly #hasJoins: boolean;
  #nodes = 0;

  /** With `isOpen`, joins are allowed, and subqueries and names that are no stored column stay as written. */
  constructor(select: Select, source: TableSchema | ColumnScope, vocabulary: Vocabulary, isOpen = false) {
    this.#isOpen = isOpen;
    this.#hasJoins = Boolean(select.joins?.length);
    this.#vocabulary = vocabulary;
    const { from } = select;
    if ('column' in source) {
      this.#scope = source;
    } else {
      if (from?.source.kind !== 'table' || from.columnAliases) decline('it does not read one stored table');
      this.#qualifiers = [from.alias ?? from.source.name];
      this.#columns = storedNames(source);
    }
    mapSelect(select, { expr: (expr) => this.#declare(expr), table: (table) => table, query: (query) => query });
  }

  /** Function names come out in their canonical spelling. */
  resolve(expr: Expr): Expr {
    return this.#resolve(expr, [], new Set(), 0);
  }

  /** The select list, with `*` expanded. */
  resolveColumns(columns: readonly Expr[]): Expr[] {
    return columns.flatMap((column) => {
      if (column.kind !== 'matcher') return [this.resolve(column)];
      if (column.columns || column.transformers.length > 0 || this.#hasJoins) decline('it selects columns by pattern');
      if (column.qualifier.length > 0 && column.qualifier.join('.') !== this.#qualifiers[0])
        decline('it expands a tuple');
      return (
        this.#scope?.all() ?? [...this.#columns].flatMap(([name, inAsterisk]) => (inAsterisk ? [identifier(name)] : []))
      );
    });
  }

  isAlias(name: string): boolean {
    return this.#aliases.has(name);
  }

  #declare(expr: Expr): Expr {
    if (expr.kind === 'alias') {
      const earlier = this.#aliases.get(expr.name);
      if (earlier && printExpr(earlier) !== printExpr(expr.expr)) decline('an alias has two meanings');
      this.#aliases.set(expr.name, expr.expr);
    }
    if (expr.kind === 'matcher' && expr.transformers.some(({ kind }) => kind === 'replace')) {
      decline('REPLACE gives a column another meaning in every clause');
    }
    for (const child of childrenOf(expr)) this.#declare(child);
    return expr;
  }

  #resolve(expr: Expr, expanding: readonly string[], parameters: ReadonlySet<string>, depth: number): Expr {
    if (++this.#nodes > resolvedNodesMax || depth > resolvedDepthMax) decline('its expressions are too large');
    const children = (parent: Expr, inScope = parameters) =>
      mapChildren(parent, (child) => this.#resolve(child, expanding, inScope, depth + 1));
    switch (expr.kind) {
      case 'alias':
        if (parameters.size > 0) decline('it has an alias inside a lambda');
        return this.#resolve(expr.expr, [...expanding, expr.name], parameters, depth + 1);
      case 'lambda':
        if (expr.parameters.some((name) => (this.#scope ?? this.#columns).has(name) || this.#aliases.has(name))) {
          decline('a lambda parameter hides another name');
        }
        return children(expr, new Set([...parameters, ...expr.parameters]));
      case 'call': {
        if (this.#scope && /^grouping$/i.test(expr.name)) return children(update(expr, { name: 'grouping' }));
        if (this.#isOpen && expr.name === 'exists') return children(expr);
        const info = this.#vocabulary.findFunction(expr.name);
        if (!info || this.#aliases.get(expr.name)?.kind === 'lambda') decline(`it calls ${expr.name}`);
        if (expr.over !== undefined && !this.#scope) decline('it has a window function');
        const isCountAll = info.name === 'count' && expr.args.length === 1 && isAsterisk(expr.args[0]);
        return children(update(expr, { name: info.name, args: isCountAll ? [] : expr.args }));
      }
      case 'identifier': {
        const [first = '', ...rest] = expr.path;
        if (parameters.has(first)) return expr;
        const aliased = this.#aliases.get(first);
        // An alias wins over a column everywhere but in its own definition.
        if (aliased && expanding.at(-1) !== first) {
          if (rest.length > 0 || expanding.includes(first)) decline(`the alias ${first} is used indirectly`);
          return this.#resolve(aliased, [...expanding, first], new Set(), depth + 1);
        }
        if (this.#scope) return this.#scope.column(expr.path);
        const isQualified = rest.length > 0 && this.#qualifiers.includes(first) && !this.#columns.has(first);
        const name = (isQualified ? rest : expr.path).join('.');
        if (this.#columns.has(name) && !this.#hasJoins) return identifier(name);
        return this.#isOpen ? expr : decline(`${name} is not a stored column`);
      }
      case 'literal':
        return expr;
      default:
        if (!this.#isOpen || expr.kind !== 'subquery') decline(`it has a ${expr.kind} inside an expression`);
        this.subqueries.add(expr.query);
        return expr;
    }
  }
}

function isAsterisk(expr: Expr | undefined): boolean {
  return expr?.kind === 'matcher' && !expr.columns && expr.transformers.length + expr.qualifier.length === 0;
}

/** The columns that a resolved expression reads. */
export function columnsOf(expr: Expr, found = new Set<string>(), parameters: readonly string[] = []): Set<string> {
  if (expr.kind === 'identifier' && !parameters.includes(expr.path[0] ?? '')) found.add(expr.path.join('.'));
  const inScope = expr.kind === 'lambda' ? [...parameters, ...expr.parameters] : parameters;
  for (const child of childrenOf(expr)) columnsOf(child, found, inScope);
  return found;
}

/**
 * The kernel calls these deterministic, but they depend on other rows, the plan, the clock, the names of their
 * arguments, or how a value is stored, as with what lies beneath a NULL.
 */
const contextual =
  /^(sleep|sleepEachRow|throwIf|indexHint|runningConcurrency|byteSize|toTypeName|isNullable|parseDateTime(64|32)?BestEffort\w*|formatRow\w*|assumeNotNull|JSON(Dynamic|SharedData)Paths\w*|isDynamicElementInSharedData|__\w+)$/;

/** Whether a call is a function of its arguments' values alone. */
export function isPureCall({ name, args: [first] }: Call, vocabulary: Vocabulary): boolean {
  const info = vocabulary.findFunction(name);
  const text = first?.kind === 'literal' && first.type === 'string' ? first.value : '';
  // The clock only supplies the year that a text lacks.
  const isDated = name.includes('BestEffort') && /^\d{4}-\d\d-\d\d/.test(text);
  // arrayReduce and its kin run the aggregate that their first argument names.
  if (info?.deterministic !== true || info.aggregate || text.includes('groupArraySample')) return false;
  return isDated || !contextual.test(info.name);
}

/** Whether a resolved expression is a function of its row alone. */
export function isPure(expr: Expr, vocabulary: Vocabulary): boolean {
  if (expr.kind === 'call' && !isPureCall(expr, vocabulary)) return false;
  return childrenOf(expr).every((child) => isPure(child, vocabulary));
}
