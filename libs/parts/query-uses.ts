/** What a bound query mentions, found without resolving a name: so always at least what it reads. */
import {
  childrenOf,
  type Expr,
  type Join,
  mapSelect,
  type Query,
  type Select,
  type Setting,
  type TableExpr,
} from '#sql';
import { columnsNamed, definitionOf, isStored, keyElements, localDatabase, namesIn, type TableScan } from './schema.ts';

export interface Occurrence {
  readonly table: TableExpr;
  readonly select: Select;
}

export class QueryUses {
  readonly query: Query;
  /** From every SETTINGS clause. */
  readonly settings: Setting[] = [];
  /** Every alias, lambda parameter and name in a REPLACE. Any of them may hide a column. */
  readonly aliases = new Set<string>();
  readonly joins: Join[] = [];
  readonly #names = new Set<string>();
  readonly #occurrences: Occurrence[] = [];
  /** The SELECTs that take columns without naming them. */
  readonly #wholesale = new Set<Select>();
  #hasRovingMatcher = false;

  constructor(query: Query) {
    this.query = query;
    this.#query(query, []);
  }

  occurrencesOf(scan: TableScan): Occurrence[] {
    const database = localDatabase(scan);
    return this.#occurrences.filter(({ table: { source } }) => source.kind === 'table' && source.database === database);
  }

  /** Whether the expression is for certain a stored column, in a SELECT that reads this table alone. */
  isColumn({ schema }: TableScan, expr: Expr): boolean {
    const name = expr.kind === 'identifier' && expr.path.length === 1 ? expr.path[0] : undefined;
    if (name === undefined || this.aliases.has(name)) return false;
    return definitionOf(schema).columns.some((column) => column.name === name && isStored(column));
  }

  columnsOf(scan: TableScan): Set<string> {
    const { schema } = scan;
    const occurrences = this.occurrencesOf(scan);
    const takesAll = ({ table, select }: Occurrence) =>
      table.columnAliases || this.#wholesale.has(select) || this.#hasRovingMatcher;
    // Without an occurrence, the caller's SQL is not the query that it showed us.
    if (occurrences.length === 0 || occurrences.some(takesAll)) return new Set(schema.columns.map(({ name }) => name));
    const { sampleBy, orderBy, primaryKey, partitionBy, engine } = definitionOf(schema);
    const implied = [
      ...(occurrences.some(({ table }) => table.sample) ? [sampleBy] : []),
      ...(occurrences.some(({ table }) => table.final)
        ? [orderBy, primaryKey, partitionBy, ...(engine?.args ?? [])]
        : []),
    ];
    return columnsNamed(schema, [...this.#names, ...implied.flatMap(keyElements).flatMap(namesIn)]);
  }

  #query(query: Query, outer: readonly Select[]): Query {
    if (query.kind === 'setOperation') {
      for (const member of [query.first, ...query.rest.map((branch) => branch.query)]) this.#query(member, outer);
      return query;
    }
    const scopes = [...outer, query];
    this.settings.push(...(query.settings ?? []));
    this.joins.push(...(query.joins ?? []).filter((join) => join.kind === 'join'));
    if (query.joins?.some((join) => join.kind === 'join' && join.natural)) this.#wholesale.add(query);
    // An expression of a WITH is resolved wherever it is used.
    for (const item of query.with ?? [])
      if (item.kind !== 'commonTable' && hasMatcher(item)) this.#hasRovingMatcher = true;
    return mapSelect(query, {
      expr: (expr) => this.#expr(expr, scopes),
      query: (common) => this.#query(common, scopes),
      table: (table) => {
        const { source } = table;
        if (source.kind === 'table') this.#occurrences.push({ table, select: query });
        else for (const expr of source.kind === 'subquery' ? [source] : source.args) this.#expr(expr, scopes);
        return table;
      },
    });
  }

  #expr(expr: Expr, scopes: readonly Select[]): Expr {
    if (expr.kind === 'identifier') this.#names.add(expr.path.join('.'));
    if (expr.kind === 'alias') this.aliases.add(expr.name);
    if (expr.kind === 'lambda') for (const name of expr.parameters) this.aliases.add(name);
    for (const transformer of expr.kind === 'matcher' ? expr.transformers : []) {
      if (transformer.kind === 'replace') for (const { name } of transformer.items) this.aliases.add(name);
    }
    if (expr.kind === 'subquery') this.#query(expr.query, scopes);
    if (expr.kind === 'matcher' && typeof expr.columns !== 'object') {
      // A qualifier can name a table of an enclosing query.
      for (const select of expr.qualifier.length > 0 ? scopes : scopes.slice(-1)) this.#wholesale.add(select);
    }
    if (!isCountOfAll(expr)) for (const child of childrenOf(expr)) this.#expr(child, scopes);
    return expr;
  }
}

/** The kernel drops the star from `count(*)`. */
function isCountOfAll(expr: Expr): boolean {
  if (expr.kind !== 'call' || expr.name.toLowerCase() !== 'count' || expr.over || expr.args.length !== 1) return false;
  const [star] = expr.args;
  return (
    star?.kind === 'matcher' && star.columns === undefined && star.qualifier.length + star.transformers.length === 0
  );
}

function hasMatcher(expr: Expr): boolean {
  return expr.kind === 'matcher' || (!isCountOfAll(expr) && childrenOf(expr).some(hasMatcher));
}
