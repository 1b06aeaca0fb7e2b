import { type Expr, mapChildren, mapSelect, type Query, type Select, type TableExpr } from '#sql';

export interface DeepMappers {
  readonly expr?: (expr: Expr) => Expr;
  readonly table?: (table: TableExpr) => TableExpr;
  readonly select?: (select: Select) => Select;
}

const same = <T>(value: T) => value;

/** Maps every expression, table and SELECT of a query and of all its subqueries, innermost first. */
export function mapDeep(query: Query, { expr = same, table = same, select = same }: DeepMappers): Query {
  const mapExpr = (node: Expr): Expr =>
    expr(node.kind === 'subquery' ? { ...node, query: mapQuery(node.query) } : mapChildren(node, mapExpr));
  const mapTable = (node: TableExpr): TableExpr => {
    const { source } = node;
    if (source.kind === 'table') return table(node);
    const mapped =
      source.kind === 'subquery'
        ? { ...source, query: mapQuery(source.query) }
        : { ...source, args: source.args.map(mapExpr) };
    return table({ ...node, source: mapped });
  };
  const mapQuery = (node: Query): Query =>
    node.kind === 'select'
      ? select(mapSelect(node, { expr: mapExpr, table: mapTable, query: mapQuery }))
      : {
          ...node,
          first: mapQuery(node.first),
          rest: node.rest.map((branch) => ({ ...branch, query: mapQuery(branch.query) })),
        };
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
