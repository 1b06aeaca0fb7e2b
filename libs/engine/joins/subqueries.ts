/** IN and EXISTS become tests for a matching row, and other subqueries in expressions become values. */
import { memoize, present } from '#common';
import { fullTypeName, scalarType } from '#kernel';
import { callsIn, columnOf, decline, isProjection, named, type Star, unlessDeclinedNow, visitDeep } from '#planner';
import {
  anyOf,
  call,
  childrenOf,
  type Expr,
  integerLiteral,
  mapChildren,
  nullLiteral,
  printExpr,
  type Query,
  type Select,
} from '#sql';
import { type Decorrelated, decorrelated, toWantedKeys } from './correlation.ts';
import { typeIn } from './flat-columns.ts';
import { scalarLiteral } from './scalars.ts';
import { type JoinScope, missingIn, type Role, type Source, standalone } from './sources.ts';

export interface ScalarSubquery {
  readonly query: Query;
  readonly type: string;
  /** Stands in the flat SELECT until the value is known. */
  readonly placeholder: Expr;
}

const valueName = '_value';
const arithmetic = ['plus', 'minus', 'multiply', 'divide'];
const membership = /^(?:global)?(not)?in$/i;

export class Subqueries {
  readonly sources: Source[];
  readonly scalars: ScalarSubquery[] = [];
  /** Whether some subquery computes only the keys that the rest of the filter leaves. */
  isRestricted = false;
  readonly #restricts: boolean;
  readonly #star: Star;
  readonly #scope: JoinScope;
  /** By identity, since two that read alike may differ in the next query of this shape. An alias repeats one. */
  readonly #replaced = new Map<Query, Map<string, Promise<Expr>>>();

  constructor(star: Star, sources: readonly Source[], scope: JoinScope, restricts: boolean) {
    this.#star = star;
    this.sources = [...sources];
    this.#scope = scope;
    this.#restricts = restricts;
  }

  /** One expression at a time. The result holds no subquery. */
  async replace(expr: Expr): Promise<Expr> {
    if (expr.kind === 'subquery') return this.#once(expr, expr.query, () => this.#scalar(expr.query));
    const last = expr.kind === 'call' ? expr.args.at(-1) : undefined;
    if (expr.kind === 'call' && last?.kind === 'subquery') {
      const { query } = last;
      if (expr.name === 'exists') return this.#once(expr, query, () => this.#exists(query));
      const [isIn, negation] = membership.exec(expr.name) ?? [];
      if (isIn) return this.#once(expr, query, () => this.#in(present(expr.args[0]), query, negation !== undefined));
    }
    const children = new Map<Expr, Expr>();
    for (const child of childrenOf(expr)) children.set(child, await this.replace(child));
    return mapChildren(expr, (child) => present(children.get(child)));
  }

  #once(expr: Expr, query: Query, make: () => Promise<Expr>): Promise<Expr> {
    return memoize(
      memoize(this.#replaced, query, () => new Map()),
      printExpr(expr),
      make,
    );
  }

  async #scalar(written: Query): Promise<Expr> {
    const correlated = isProjection(written) && unlessDeclinedNow(() => this.#decorrelated(written));
    if (correlated) return this.#aggregateByKey(correlated);
    const query = standalone(written, this.#star.commonTables);
    const [column, ...others] = await this.#scope.describe(query);
    const own = (others.length === 0 && scalarType(present(column).type)) || decline('a subquery gives no plain value');
    const type = fullTypeName({ ...own, nullable: true, lowCardinality: false });
    const placeholder = scalarLiteral(own.family === 'string' ? '' : own.family === 'float' ? 0 : 0n, type);
    this.scalars.push({ query, type, placeholder });
    return placeholder;
  }

  /** Where it has no rows, ClickHouse gives NULL for these aggregates and for arithmetic over them. */
  async #aggregateByKey({ select, keys, probes, inequality }: Decorrelated): Promise<Expr> {
    const [value, ...others] = select.columns;
    const isAggregate = (expr: Expr): boolean =>
      expr.kind === 'call' &&
      (/^(sum|avg|min|max)$/i.test(expr.name)
        ? expr.over === undefined
        : arithmetic.includes(expr.name) &&
          expr.args.some(isAggregate) &&
          expr.args.every((it) => it.kind === 'literal' || isAggregate(it)));
    if (!value || others.length > 0 || inequality || !isAggregate(value))
      decline('a correlated subquery is no plain aggregate');
    const columns = [...keys, named(value, valueName)];
    const place = await this.#add({ ...select, columns, groupBy: { kind: 'keys', keys } }, probes, 'left');
    return call('if', missingIn(place), nullLiteral, columnOf(place, valueName));
  }

  async #in(value: Expr, query: Query, isNegated: boolean): Promise<Expr> {
    const written = value.kind === 'call' && value.name === 'tuple' ? value.args : [value];
    if (written.length === 1 && written[0] !== value) decline('it tests a tuple of one');
    const probes: Expr[] = [];
    for (const probe of written) probes.push(await this.replace(probe));
    const missing = missingIn(
      await this.#add(isProjection(query) ? { ...query, distinct: true } : query, probes, 'test'),
    );
    const found = isNegated ? missing : call('not', missing);
    const [probe] = probes;
    // A tuple is never NULL, and one that holds a NULL is in no set.
    const mayBeNull =
      probe && probes.length === 1 && (await typeIn(probe, this.sources, this.#scope)).includes('Nullable');
    return mayBeNull ? call('if', call('isNull', probe), nullLiteral, found) : found;
  }

  async #exists(query: Query): Promise<Expr> {
    const isAggregate = (name: string) => this.#scope.vocabulary.findFunction(name)?.aggregate || name === 'arrayJoin';
    const decidesRows = (column: Expr) => column.kind === 'alias' || callsIn(column).some((it) => isAggregate(it.name));
    if (!isProjection(query) || query.columns.some(decidesRows)) decline('EXISTS holds more than a filter');
    const { select, keys, probes, inequality } = this.#decorrelated(query);
    if (!inequality)
      return call('not', missingIn(await this.#add({ ...select, distinct: true, columns: keys }, probes, 'test')));

    // Some row of a key is less than a value exactly if the least is, and so on.
    const { name, own, outer } = inequality;
    const ends = name === 'notEquals' ? ['min', 'max'] : [name.startsWith('less') ? 'min' : 'max'];
    const columns = [...keys, ...ends.map((end) => named(call(end, own), `_${end}`))];
    const place = await this.#add({ ...select, columns, groupBy: { kind: 'keys', keys } }, probes, 'left');
    if (this.sources[place]?.columns.at(-1)?.type.includes('Float')) decline('NaN has no place among other floats');
    const holds = present(anyOf(ends.map((end) => call(name, columnOf(place, `_${end}`), outer))));
    return call('if', call('and', call('not', missingIn(place)), holds), integerLiteral(1), integerLiteral(0));
  }

  #decorrelated(select: Select): Decorrelated {
    const found = decorrelated(select, this.#star, this.#scope);
    const restricted = this.#restricts ? toWantedKeys(found, this.#star, this.#scope) : undefined;
    this.isRestricted ||= restricted !== undefined;
    return restricted ?? found;
  }

  /** Joins the query by its first columns, and returns its place. */
  async #add(written: Query, probes: readonly Expr[], role: Role): Promise<number> {
    const origin = standalone(written, this.#star.commonTables);
    // It fails for a subquery that still names a column outside itself.
    const columns = await this.#scope.describe(origin);
    if (role === 'test' && columns.length !== probes.length) decline('a subquery is no tuple of that length');
    const place = this.sources.length;
    const on = probes.map((probe, at) => call('equals', columnOf(place, present(columns[at]).name), probe));
    return this.sources.push({ origin, name: 'a subquery', columns, role, on }) - 1;
  }
}

/** A subquery must mean the same alone as in its place. */
export function checkSubqueriesStandAlone(select: Select): void {
  let [selects, hasSharedAlias] = [0, false];
  visitDeep(select, {
    select(inner) {
      selects++;
      hasSharedAlias ||= inner.with?.some(({ kind }) => kind !== 'commonTable') === true;
      if (inner.settings || inner.withTotals) decline('it has totals, or a subquery has settings of its own');
    },
  });
  if (selects > 1 && hasSharedAlias) decline('a subquery can see an alias of WITH');
}
