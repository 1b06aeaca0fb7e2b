/** A dashboard sends one query many times with other values in its filters. What is left without them is its shape. */
import { memoize } from '#common';
import type { Call, Expr, Query } from '#sql';
import { mapDeep } from './deep.ts';
import { isComparison } from './outcomes.ts';

/** A plan that is found by shape is not bound again, so these are calls that need no check and name no table. */
const constantFunction = new RegExp(
  `^(?:${[
    '_CAST|CAST|tuple|array|plus|minus|multiply|divide|intDiv|negate|concat|lower|upper',
    'now|now64|today|yesterday|fromUnixTimestamp(?:64(?:Milli|Micro|Nano))?|parseDateTime(?:64)?BestEffort',
    'to(?:Date|Date32|DateTime|DateTime64|String|Monday|YYYYMM|YYYYMMDD|UnixTimestamp|U?Int(?:8|16|32|64)|Float(?:32|64))',
    '(?:toInterval|toStartOf|add|subtract)(?:Second|Minute|Hour|Day|Week|Month|Quarter|Year)s?|toStartOfInterval',
  ].join('|')})$`,
);

const connectives = new Set(['and', 'or', 'not']);
const matches = new Set(['in', 'notIn', 'like', 'notLike', 'ilike', 'notILike']);

export const isComparing = (name: string) => isComparison(name) || matches.has(name);

const isPlainCall = (expr: Expr): expr is Call & { readonly over?: undefined } =>
  expr.kind === 'call' &&
  !expr.parameters &&
  !expr.bracketed &&
  !expr.operator &&
  !expr.nulls &&
  expr.over === undefined;

function isConstant(expr: Expr): boolean {
  if (expr.kind !== 'call') return expr.kind === 'literal';
  const isBare = !expr.parameters && !expr.nulls && expr.over === undefined;
  return isBare && constantFunction.test(expr.name) && expr.args.every(isConstant);
}

export interface Lifted {
  /** Equal only for queries that differ in nothing but their constants. */
  readonly key: string;
  /** The query's own nodes, each once, in an order that depends on the key alone. */
  readonly constants: readonly Expr[];
}

/** The way from a query to its inner ones, other than through an expression, which a column could be named after. */
const leadsToQueries = new Set(['first', 'rest', 'query', 'with', 'from', 'joins', 'table', 'source']);

type IsLifted = (operand: Expr) => boolean;

/** Every NULL is one object, so it cannot be told by its identity. */
const isFilterValue: IsLifted = (expr) => (expr.kind === 'literal' ? expr.type !== 'null' : isConstant(expr));
const isNumber: IsLifted = (expr) => expr.kind === 'literal' && (expr.type === 'integer' || expr.type === 'float');
/** HAVING is rewritten in terms of keys and aggregates, and only a literal is sure to come through as it is. */
const liftedIn = new Map([
  ['prewhere', isFilterValue],
  ['where', isFilterValue],
  ['having', isNumber],
]);

const sized = (text: string) => `${text.length}"${text}`;

/** Spells a tree briefly, and so that no two trees are spelled alike. */
class KeyWriter {
  /** BETWEEN holds its first operand twice. */
  readonly places = new Map<Expr, number>();
  /** A named lambda can stand in for any function. */
  hasNamedLambda = false;

  /** With `lifts`, the constants of the filters that it leads to are left out. */
  any(value: unknown, lifts: boolean): string {
    if (typeof value !== 'object') return typeof value === 'string' ? sized(value) : `${value},`;
    if (Array.isArray(value)) {
      let text = '[';
      for (const item of value) text += this.any(item, lifts);
      return `${text}]`;
    }
    const node = value as Expr;
    if (node.kind === 'identifier' && node.path.length === 1) return `$${sized(node.path[0] as string)}`;
    if (isPlainCall(node)) return `(${sized(node.name)}${this.any(node.args, false)}`;
    if (node.kind === 'alias' && node.expr.kind === 'lambda') this.hasNamedLambda = true;
    let text = '{';
    for (const name in value) {
      const field = (value as Record<string, unknown>)[name];
      if (field === undefined) continue;
      const isLifted = lifts ? liftedIn.get(name) : undefined;
      const spelled = isLifted
        ? this.#condition(field as Expr, isLifted)
        : this.any(field, lifts && leadsToQueries.has(name));
      text += `${name}:${spelled}`;
    }
    return `${text}}`;
  }

  #condition(expr: Expr, isLifted: IsLifted): string {
    if (!isPlainCall(expr)) return this.any(expr, false);
    const isConnective = connectives.has(expr.name);
    if (!isConnective && !(expr.args.length === 2 && isComparing(expr.name))) return this.any(expr, false);
    let text = `<${expr.name} `;
    for (const argument of expr.args)
      text += isConnective ? this.#condition(argument, isLifted) : this.#operand(argument, isLifted);
    return `${text}>`;
  }

  #operand(expr: Expr, isLifted: IsLifted): string {
    if (!isLifted(expr)) return this.any(expr, expr.kind === 'subquery');
    return `?${memoize(this.places, expr, () => this.places.size)},`;
  }
}

/** Takes out the operands that read no column, from the comparisons, INs and LIKEs of every filter. */
export function liftConstants(query: Query): Lifted {
  const writer = new KeyWriter();
  const key = writer.any(query, true);
  if (writer.hasNamedLambda) return { key: writer.any(query, false), constants: [] };
  return { key, constants: [...writer.places.keys()] };
}

/** Swaps nodes by their identity, wherever they are. All that holds none of them stays the same object. */
export function withConstants<Tree extends Query>(query: Tree, swaps: ReadonlyMap<Expr, Expr>): Tree {
  return mapDeep(query, { expr: (expr) => swaps.get(expr) ?? expr }) as Tree;
}
