/** What CREATE DICTIONARY says after the name. */
import type { Expr } from '../ast.ts';
import type { DictionaryAttribute, DictionaryClause, DictionaryDefinition } from '../ast-views.ts';
import { identifier } from '../build.ts';
import { type Cursor, type Draft, notImplemented, type Parser } from './cursor.ts';
import { acceptLiteral, parseSettings } from './literals.ts';
import { parseType } from './types.ts';

export function parseDictionary(p: Parser): DictionaryDefinition {
  p.expect('(');
  const attributes = [parseAttribute(p)];
  while (p.accept(',') && !p.at(')')) attributes.push(parseAttribute(p));
  p.expect(')');
  const found: Draft<Partial<DictionaryDefinition>> = {};
  for (;;) {
    if (p.accept('PRIMARY', 'KEY'))
      found.keys = p.at('(') ? p.parenthesizedList(() => p.name()) : p.list(() => p.name());
    else if (p.accept('SOURCE')) found.source = inParentheses(p, parseSource);
    else if (p.accept('LAYOUT')) found.layout = inParentheses(p, parseClause);
    else if (p.accept('LIFETIME')) found.lifetime = inParentheses(p, parseLifetime);
    else if (p.accept('RANGE')) found.range = inParentheses(p, () => parseBounds(p, () => p.name()));
    else if (p.at('SETTINGS', '(') && p.accept('SETTINGS')) found.settings = inParentheses(p, parseSettings);
    else if (p.accept('COMMENT')) found.comment = p.string();
    else break;
  }
  const { keys = p.fail('PRIMARY KEY'), source = p.fail('SOURCE'), layout = p.fail('LAYOUT') } = found;
  return { settings: [], ...found, attributes, keys, source, layout };
}

function inParentheses<T>(p: Parser, rule: (p: Parser) => T): T {
  p.expect('(');
  const result = rule(p);
  p.expect(')');
  return result;
}

function parseAttribute(p: Parser): DictionaryAttribute {
  const attribute: Draft<DictionaryAttribute> = { name: p.name(), type: parseType(p, 'sql'), flags: [] };
  for (;;) {
    const flag = p.acceptOneOf(['HIERARCHICAL', 'BIDIRECTIONAL', 'INJECTIVE', 'IS_OBJECT_ID']);
    if (flag) attribute.flags = [...attribute.flags, flag];
    else if (p.accept('DEFAULT')) attribute.default = p.expression();
    else if (p.accept('EXPRESSION')) attribute.expression = p.expression();
    else return attribute;
  }
}

/** Others are refused before their options are read, since a syntax error would quote those, secrets included. */
function parseSource(p: Parser): DictionaryClause {
  if (p.token.kind === 'word' && !p.at('CLICKHOUSE')) notImplemented(`The dictionary source ${p.token.key}`);
  return parseClause(p);
}

function parseClause(p: Parser): DictionaryClause {
  const word = () => (p.token.kind === 'word' ? p.advance().key : p.fail('keyword'));
  const name = word();
  const options: [string, Expr][] = [];
  if (p.accept('(')) {
    while (!p.accept(')')) {
      options.push([word(), acceptLiteral(p) ?? (p.peek(1).key === '(' ? p.expression() : identifier(p.name()))]);
      p.accept(',');
    }
  }
  return { name, options };
}

function parseBounds<T>(c: Cursor, bound: () => T): { min: T; max: T } {
  const first = c.expectOneOf(['MIN', 'MAX']);
  const one = bound();
  c.accept(',');
  c.expect(first === 'MIN' ? 'MAX' : 'MIN');
  const other = bound();
  return first === 'MIN' ? { min: one, max: other } : { min: other, max: one };
}

function parseLifetime(c: Cursor): { min: number; max: number } {
  const seconds = () => (/^\d{1,15}$/.test(c.token.value) ? Number(c.advance().value) : c.fail('number of seconds'));
  return c.token.kind === 'number' ? { min: 0, max: seconds() } : parseBounds(c, seconds);
}
