/** A dashboard sends one query many times with other values in its filters. What is left without them is its shape. */
import { type Expr, mapList, mapSelect, type Query, type Subquery, type TableExpr, update } from '#sql';
import { mapDeep, mapMembers } from './deep.ts';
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

function isConstant(expr: Expr): boolean {
  if (expr.kind !== 'call') return expr.kind === 'literal';
  const isPlain = !expr.parameters && !expr.nulls && expr.over === undefined;
  return isPlain && constantFunction.test(expr.name) && expr.args.every(isConstant);
}

/** Leaves out whatever an alias or a result column could be named after. */
function mapCompared(query: Query, fn: (constant: Expr) => Expr): Query {
  const subquery = (node: Subquery) => update(node, { query: mapQuery(node.query) });
  const operand = (expr: Expr) => {
    if (expr.kind === 'subquery') return subquery(expr);
    // Every NULL is one object, so it cannot be told by its identity.
    return isConstant(expr) && !(expr.kind === 'literal' && expr.type === 'null') ? fn(expr) : expr;
  };
  const condition = (expr: Expr): Expr => {
    if (expr.kind !== 'call') return expr;
    if (connectives.has(expr.name)) return update(expr, { args: mapList(expr.args, condition) });
    const compares = expr.args.length === 2 && isComparing(expr.name);
    return compares ? update(expr, { args: mapList(expr.args, operand) }) : expr;
  };
  const table = (node: TableExpr) =>
    node.source.kind === 'subquery' ? update(node, { source: subquery(node.source) }) : node;
  const mapQuery = (node: Query): Query => {
    if (node.kind !== 'select') return mapMembers(node, mapQuery);
    const isFlat = !node.with && !node.joins && node.from?.source.kind !== 'subquery';
    return update(isFlat ? node : mapSelect(node, { table, query: mapQuery }), {
      prewhere: node.prewhere && condition(node.prewhere),
      where: node.where && condition(node.where),
    });
  };
  return mapQuery(query);
}

export interface Lifted {
  /** Equal only for queries that differ in nothing but their constants. */
  readonly key: string;
  /** The query's own nodes, each once, in an order that depends on the key alone. */
  readonly constants: readonly Expr[];
}

/** Takes out the operands that read no column, from the comparisons, INs and LIKEs of every WHERE and PREWHERE. */
export function liftConstants(query: Query): Lifted {
  // BETWEEN holds its first operand twice.
  const places = new Map<Expr, number>();
  const shape = mapCompared(query, (constant) => {
    const place = places.get(constant) ?? places.size;
    places.set(constant, place);
    return { kind: 'parameter', name: String(place), type: '' };
  });
  const key = JSON.stringify(shape);
  // A named lambda can stand in for any function.
  if (key.includes('"expr":{"kind":"lambda"')) return { key: JSON.stringify(query), constants: [] };
  return { key, constants: [...places.keys()] };
}

/** Swaps nodes by their identity, wherever they are. All that holds none of them stays the same object. */
export function withConstants<Tree extends Query>(query: Tree, swaps: ReadonlyMap<Expr, Expr>): Tree {
  return mapDeep(query, { expr: (expr) => swaps.get(expr) ?? expr }) as Tree;
}
