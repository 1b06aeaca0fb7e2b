/** The clauses of one SELECT. */
import { QueryError } from '#common';
import type { CommonTable, Expr, GroupBy, Select } from '../ast.ts';
import { identifier, integerLiteral } from '../build.ts';
import { type Draft, isName, notImplemented, type Parser } from './cursor.ts';
import { acceptLiteral, parseSettings } from './literals.ts';
import { parseFrom } from './tables.ts';
import { parseOrderItem, parseWindowSpec } from './windows.ts';

const aliased = (p: Parser) => p.aliased();

export function parseSelect(p: Parser): Select {
  const select: Draft<Select> = { kind: 'select', columns: [] };
  if (p.accept('WITH')) parseWith(p, select);
  if (select.with && p.at('INSERT', 'INTO')) notImplemented('WITH before INSERT');
  if (p.accept('FROM')) parseFrom(p, select);
  p.expect('SELECT');
  parseModifiers(p, select);
  select.columns = parseColumns(p);
  if (!select.from && p.accept('FROM')) parseFrom(p, select);
  if (p.accept('PREWHERE')) select.prewhere = p.aliased();
  if (p.accept('WHERE')) select.where = p.aliased();
  if (p.accept('GROUP', 'BY')) select.groupBy = parseGroupBy(p);
  while (p.accept('WITH')) parseGroupModifier(p, select);
  if (p.accept('HAVING')) select.having = p.aliased();
  if (p.accept('WINDOW')) select.windows = p.list(parseNamedWindow);
  if (p.accept('QUALIFY')) select.qualify = p.aliased();
  if (p.accept('ORDER', 'BY')) parseOrderBy(p, select);
  parseLimits(p, select);
  if (p.accept('SETTINGS')) select.settings = parseSettings(p);
  return select;
}

function parseWith(p: Parser, select: Draft<Select>): void {
  if (p.accept('RECURSIVE')) select.recursive = true;
  const items: (CommonTable | Expr)[] = [];
  do {
    const head = isName(p.token) ? p.attempt(acceptCommonTableHead) : undefined;
    items.push(head ? { ...head, query: p.subquery() } : p.aliased());
    if (head) p.expect(')');
  } while (p.accept(',') && !p.at('SELECT'));
  select.with = items;
}

/** Up to the subquery's opening parenthesis. Until then, `f(x) AS y` looks just the same. */
function acceptCommonTableHead(p: Parser): Omit<CommonTable, 'query'> | undefined {
  const head: Draft<Omit<CommonTable, 'query'>> = { kind: 'commonTable', name: p.name() };
  if (p.accept('(')) {
    const columns: string[] = [];
    do {
      if (!isName(p.token)) return undefined;
      columns.push(p.name());
    } while (p.accept(','));
    if (!p.accept(')')) return undefined;
    head.columns = columns;
  }
  if (p.accept('AS', 'MATERIALIZED', '(')) return { ...head, materialized: true };
  return p.accept('AS', '(') ? head : undefined;
}

function parseModifiers(p: Parser, select: Draft<Select>): void {
  if (p.accept('DISTINCT', 'ON')) select.limitBy = { count: integerLiteral(1), by: p.parenthesizedList(aliased) };
  else if (p.acceptOneOf(['DISTINCT', 'ALL']) === 'DISTINCT') select.distinct = true;
  if (!p.at('TOP')) return;
  const parenthesized = p.peek(1).key === '(';
  if (p.peek(parenthesized ? 2 : 1).kind !== 'number') return;
  p.advance(parenthesized ? 2 : 1);
  select.limit = acceptLiteral(p);
  if (parenthesized) p.expect(')');
  if (p.accept('WITH', 'TIES')) select.withTies = true;
}

function parseColumns(p: Parser): Expr[] {
  const columns: Expr[] = [];
  do columns.push(p.aliased(true));
  while (p.accept(',') && !endsColumns(p));
  return columns;
}

const afterColumnWords = new Set(['AND', 'AS', 'BETWEEN', 'FROM', 'ILIKE', 'IN', 'IS', 'LIKE', 'NOT', 'OR']);

/** Whether the comma just read was a trailing one. A column may be named `from`. */
function endsColumns(p: Parser): boolean {
  if (!p.at('FROM')) return p.atEnd();
  const { kind, key } = p.peek(1);
  return kind === 'symbol' ? key === '(' || key === '{' : kind !== 'end' && !afterColumnWords.has(key);
}

function parseGroupBy(p: Parser): GroupBy {
  if (p.accept('GROUPING', 'SETS')) return { kind: 'sets', sets: p.parenthesizedList(parseGroupingSet) };
  if (p.at('ROLLUP', '(') || p.at('CUBE', '(')) {
    return { kind: p.advance().key === 'CUBE' ? 'cube' : 'rollup', keys: p.parenthesizedList(aliased) };
  }
  return { kind: 'keys', keys: p.accept('ALL') ? 'ALL' : p.list(aliased) };
}

function parseGroupingSet(p: Parser): Expr[] {
  if (p.accept('(', ')')) return [];
  return p.at('(') ? p.parenthesizedList(aliased) : [p.aliased()];
}

function parseGroupModifier(p: Parser, select: Draft<Select>): void {
  const word = p.expectOneOf(['TOTALS', 'ROLLUP', 'CUBE']);
  if (word === 'TOTALS') {
    select.withTotals = true;
    return;
  }
  const kind = word === 'CUBE' ? 'cube' : 'rollup';
  const groupBy = select.groupBy ?? { kind, keys: [] };
  if (groupBy.kind === 'sets' || (groupBy.kind !== 'keys' && groupBy.kind !== kind)) {
    notImplemented('More than one of ROLLUP, CUBE and GROUPING SETS');
  }
  select.groupBy = { kind, keys: groupBy.keys };
}

function parseNamedWindow(p: Parser): NonNullable<Select['windows']>[number] {
  const name = p.name();
  p.expect('AS');
  return { name, spec: parseWindowSpec(p) };
}

function parseOrderBy(p: Parser, select: Draft<Select>): void {
  const keyword = p.at('ALL');
  const items = p.list(parseOrderItem);
  const [only] = items;
  if (items.length === 1 && only?.expr.kind === 'identifier' && only.expr.path.length === 1) {
    if (keyword) items[0] = { ...only, expr: identifier('ALL') };
    else if (only.expr.path[0] === 'ALL') items[0] = { ...only, quoted: true };
  }
  select.orderBy = items;
  if (!p.accept('INTERPOLATE')) return;
  select.interpolate = !p.at('(') || p.accept('(', ')') ? [] : p.parenthesizedList(parseInterpolation);
}

function parseInterpolation(p: Parser): NonNullable<Select['interpolate']>[number] {
  const column = p.name();
  return p.accept('AS') ? { column, expr: p.expression() } : { column };
}

function parseLimits(p: Parser, select: Draft<Select>): void {
  while (p.at('LIMIT')) {
    if (select.limit) p.fail('only one of TOP and LIMIT');
    p.advance();
    const first = p.aliased();
    const range: { count: Expr; offset?: Expr } = p.accept(',')
      ? { count: p.aliased(), offset: first }
      : { count: first };
    if (!range.offset && p.accept('OFFSET')) range.offset = p.aliased();
    if (p.at('BY')) {
      if (select.limitBy) p.fail('only one of DISTINCT ON and LIMIT BY');
      p.advance();
      select.limitBy = { ...range, by: p.accept('ALL') ? 'ALL' : p.list(aliased) };
      continue;
    }
    select.limit = range.count;
    if (range.offset) select.offset = range.offset;
    if (p.accept('WITH', 'TIES')) select.withTies = true;
    return;
  }
  if (p.accept('OFFSET')) {
    select.offset = p.aliased();
    p.acceptOneOf(['ROW', 'ROWS']);
  }
  if (!select.limit && p.accept('FETCH')) parseFetch(p, select);
}

function parseFetch(p: Parser, select: Draft<Select>): void {
  if (!select.orderBy) {
    throw new QueryError({ code: 628, name: 'OFFSET_FETCH_WITHOUT_ORDER_BY' }, 'FETCH needs an ORDER BY clause');
  }
  p.expectOneOf(['FIRST', 'NEXT']);
  select.limit = p.aliased();
  p.expectOneOf(['ROW', 'ROWS']);
  if (p.accept('WITH', 'TIES')) select.withTies = true;
  else p.expect('ONLY');
}
