/** The FROM clause. */
import type { ArrayJoin, Join, Select, TableExpr, TableName } from '../ast.ts';
import { type Cursor, type Draft, notImplemented, type Parser } from './cursor.ts';
import { parseArguments, subqueryWords } from './operands.ts';
import { asterisk } from './quantifiers.ts';

export function parseTableName(c: Cursor): TableName {
  const first = c.name();
  return c.accept('.') ? { kind: 'table', database: first, name: c.name() } : { kind: 'table', name: first };
}

export function parseFrom(p: Parser, select: Draft<Select>): void {
  select.from = parseTableExpr(p);
  const joins: (Join | ArrayJoin)[] = [];
  for (let join = acceptJoin(p); join; join = acceptJoin(p)) joins.push(join);
  if (joins.length > 0) select.joins = joins;
}

export function parseTableSource(p: Parser): TableExpr['source'] {
  if (p.token.kind === 'string' && p.token.value !== '') return { kind: 'table', name: p.string() };
  if (p.accept('(')) {
    const query = p.at('(') || subqueryWords.has(p.token.key) ? p.subquery() : parseNestedJoin(p);
    p.expect(')');
    return { kind: 'subquery', query };
  }
  const table = parseTableName(p);
  if (!p.accept('(')) return table;
  const name = table.database === undefined ? table.name : `${table.database}.${table.name}`;
  if (!/^view(IfPermitted)?$/i.test(name)) return { kind: 'tableFunction', name, args: parseArguments(p, ')') };
  const query = p.subquery();
  // The one user may read every table, so what stands in for a forbidden view is never needed.
  if (name.toLowerCase() !== 'view' && p.expectOneOf(['ELSE'])) {
    p.enter();
    parseTableSource(p);
    p.leave();
  }
  p.expect(')');
  return { kind: 'tableFunction', name: 'view', args: [{ kind: 'subquery', query }] };
}

/** `FROM (a JOIN b ..)` reads as `FROM (SELECT * FROM a JOIN b ..)`. */
function parseNestedJoin(p: Parser): Select {
  p.enter();
  const select: Draft<Select> = { kind: 'select', columns: [asterisk] };
  parseFrom(p, select);
  if (!select.joins) p.fail('JOIN');
  p.leave();
  return select;
}

function parseTableExpr(p: Parser): TableExpr {
  const table: Draft<TableExpr> = { source: parseTableSource(p) };
  if (p.at('UUID') && p.peek(1).kind === 'string') notImplemented('A table UUID');
  const alias = p.alias(true);
  if (alias !== undefined) table.alias = alias;
  if (p.at('(')) table.columnAliases = p.parenthesizedList(() => p.name());
  if (p.accept('FINAL')) table.final = true;
  if (p.accept('SAMPLE')) {
    const size = parseRatio(p);
    table.sample = p.accept('OFFSET') ? { size, offset: parseRatio(p) } : { size };
  }
  if (p.at('STREAM')) notImplemented('STREAM');
  return table;
}

function parseRatio(c: Cursor): string {
  const decimal = () => {
    const isDecimal = c.token.kind === 'number' && !/[xb_]/i.test(c.token.value);
    return isDecimal ? c.advance().value.replace(/^\./, '0.') : c.fail('sample ratio');
  };
  const numerator = decimal();
  return c.accept('/') ? `${numerator}/${decimal()}` : numerator;
}

const strictnesses = ['ALL', 'ANY', 'ASOF', 'SEMI', 'ANTI', 'ONLY'] as const;
const joinTypes = ['INNER', 'LEFT', 'RIGHT', 'FULL', 'CROSS', 'PASTE'] as const;
const joinWords = new Set<string>(['JOIN', 'GLOBAL', 'LOCAL', 'NATURAL', ...strictnesses, ...joinTypes]);

function acceptJoin(p: Parser): Join | ArrayJoin | undefined {
  if (p.accept(',')) return { kind: 'join', type: 'COMMA', table: parseTableExpr(p) };
  const left = p.accept('LEFT', 'ARRAY', 'JOIN');
  if (left || p.accept('ARRAY', 'JOIN') || p.accept('INNER', 'ARRAY', 'JOIN')) {
    return { kind: 'arrayJoin', left, items: p.list(() => p.aliased()) };
  }
  return joinWords.has(p.token.key) ? parseJoin(p) : undefined;
}

function parseJoin(p: Parser): Join {
  const locality = p.acceptOneOf(['GLOBAL', 'LOCAL']);
  const natural = p.accept('NATURAL');
  let written = p.acceptOneOf(strictnesses);
  let type = p.acceptOneOf(joinTypes);
  const outer = () => (type === 'LEFT' || type === 'RIGHT' || type === 'FULL') && p.accept('OUTER');
  outer();
  written ??= p.acceptOneOf(strictnesses);
  outer();
  p.expect('JOIN');
  const strictness = written === 'ONLY' ? 'ANTI' : written;
  type ??= strictness === 'SEMI' || strictness === 'ANTI' ? 'LEFT' : 'INNER';

  const join: Draft<Join> = { kind: 'join', type, table: parseTableExpr(p) };
  if (strictness) join.strictness = strictness;
  if (locality) join.locality = locality;
  if (natural) join.natural = true;
  if (natural || type === 'CROSS' || type === 'PASTE') return join;
  if (p.expectOneOf(['ON', 'USING']) === 'ON') join.on = p.expression();
  else join.using = p.at('(') ? p.parenthesizedList(() => p.aliased()) : p.list(() => p.aliased());
  return join;
}
