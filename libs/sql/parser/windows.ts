/** Sort orders and window specifications. */
import type { FrameBound, OrderItem, WindowSpec } from '../ast.ts';
import type { Draft, Parser } from './cursor.ts';

export function parseOrderItem(p: Parser): OrderItem {
  const expr = p.aliased();
  const direction = p.acceptOneOf(['ASC', 'ASCENDING', 'DESC', 'DESCENDING']);
  const item: Draft<OrderItem> = { expr, descending: direction === 'DESC' || direction === 'DESCENDING' };
  if (p.accept('NULLS')) item.nulls = p.expectOneOf(['FIRST', 'LAST']);
  if (p.accept('COLLATE')) item.collate = p.string();
  if (p.accept('WITH', 'FILL')) {
    const fill: Draft<NonNullable<OrderItem['fill']>> = {};
    if (p.accept('FROM')) fill.from = p.aliased();
    if (p.accept('TO')) fill.to = p.aliased();
    if (p.accept('STEP')) fill.step = p.aliased();
    if (p.accept('STALENESS')) fill.staleness = p.aliased();
    item.fill = fill;
  }
  return item;
}

const frameUnits = ['ROWS', 'RANGE', 'GROUPS'] as const;

export function parseWindowSpec(p: Parser): WindowSpec {
  p.expect('(');
  p.enter();
  const spec: Draft<WindowSpec> = { partitionBy: [], orderBy: [] };
  const atClause = p.at('PARTITION', 'BY') || p.at('ORDER', 'BY') || frameUnits.some((unit) => p.at(unit));
  if (!atClause && !p.at(')')) spec.base = p.name();
  if (p.accept('PARTITION', 'BY')) spec.partitionBy = p.list(() => p.aliased());
  if (p.accept('ORDER', 'BY')) spec.orderBy = p.list(parseOrderItem);
  const unit = p.acceptOneOf(frameUnits);
  if (unit) {
    const between = p.accept('BETWEEN');
    const start = parseFrameBound(p);
    if (between) p.expect('AND');
    spec.frame = { unit, start, end: between ? parseFrameBound(p) : { kind: 'current' } };
  }
  p.expect(')');
  p.leave();
  return spec;
}

function parseFrameBound(p: Parser): FrameBound {
  if (p.accept('CURRENT', 'ROW')) return { kind: 'current' };
  const offset = p.accept('UNBOUNDED') ? undefined : p.expression();
  const kind = p.expectOneOf(['PRECEDING', 'FOLLOWING']) === 'PRECEDING' ? 'preceding' : 'following';
  return offset ? { kind, offset } : { kind };
}
