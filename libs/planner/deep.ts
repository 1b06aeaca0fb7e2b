import {
  type Expr,
  mapChildren,
  mapList,
  mapSelect,
  type Query,
  type Select,
  type SetOperation,
  type TableExpr,
  update,
} from '#sql';

export interface DeepMappers {
  readonly expr?: (expr: Expr) => Expr;
  readonly table?: (table: TableExpr) => TableExpr;
  readonly select?: (select: Select) => Select;
}

const same = <T>(value: T) => value;

function mapMembers(chain: SetOperation, fn: (query: Query) => Query): SetOperation {
  return update(chain, {
    first: fn(chain.first),
    rest: mapList(chain.rest, (member) => update(member, { query: fn(member.query) })),
  });
}

/** Maps every expression, table and SELECT of a query and of all its subqueries, innermost first. */
export function mapDeep(query: Query, { expr = same, table = same, select = same }: DeepMappers): Query {
  const mapExpr = (node: Expr): Expr =>
    expr(node.kind === 'subquery' ? update(node, { query: mapQuery(node.query) }) : mapChildren(node, mapExpr));
  const mapTable = (node: TableExpr): TableExpr => {
    const { source } = node;
    if (source.kind === 'table') return table(node);
    const mapped =
      source.kind === 'subquery'
        ? update(source, { query: mapQuery(source.query) })
        : update(source, { args: mapList(source.args, mapExpr) });
    return table(update(node, { source: mapped }));
  };
  const mapQuery = (node: Query): Query =>
    node.kind === 'select'
      ? select(mapSelect(node, { expr: mapExpr, table: mapTable, query: mapQuery }))
      : mapMembers(node, mapQuery);
  return mapQuery(query);
}

export function visitDeep(
  query: Query,
  visitors: { readonly [Kind in keyof DeepMappers]: (node: Parameters<Required<DeepMappers>[Kind]>[0]) => unknown },
): void {
  const visiting =
    <T>(visit?: (node: T) => unknown) =>
    (node: T) => {
      visit?.(node);
      return node;
    };
  mapDeep(query, { expr: visiting(visitors.expr), table: visiting(visitors.table), select: visiting(visitors.select) });
}
