/** The leaves of the tree. Nothing here trusts a string: each is quoted, or checked against its grammar. */
import { invariant } from '#common';
import type { Expr, Literal, Setting } from '../ast.ts';
import { Cursor } from '../parser/cursor.ts';
import { intervalUnits } from '../parser/intervals.ts';
import { parseIndexType, parseType } from '../parser/types.ts';
import { isPlainWord, quoteIdentifier, quoteString } from '../quote.ts';

/** Words that the grammar could take for a keyword where a function, setting, engine or format is named. */
const keywords = new Set(
  `ALL AND ANY ARRAY AS BETWEEN BOTH BY CASE COLUMNS COMMENT CODEC CUBE CURRENT DEFAULT DISTINCT EMPTY EXCEPT EXPLAIN FALSE
   FORMAT FROM GROUPING ID IN INF INFINITY INTERVAL LEADING MATERIALIZED NAN NOT NULL ON OR PRIMARY RECURSIVE ROLLUP SELECT
   SETTINGS SOME STRICT TABLE TOP TRAILING TRUE TTL UNBOUNDED VALUES WITH`.split(/\s+/),
);

/** The name of a function, setting, engine or format. Bare where that is safe, since people read these. */
export function printWord(name: string): string {
  const upper = name.toUpperCase();
  return isPlainWord(name) && !keywords.has(upper) && !intervalUnits.has(upper) ? name : quoteIdentifier(name);
}

export function printPath(path: readonly string[]): string {
  return path.map(quoteIdentifier).join('.');
}

export function printNames(names: readonly string[]): string {
  return `(${names.map(quoteIdentifier).join(', ')})`;
}

export function checked(text: string, pattern: RegExp): string {
  invariant(pattern.test(text), 'The tree holds a malformed number');
  return text;
}

export function printLiteral(literal: Literal): string {
  switch (literal.type) {
    case 'null':
      return 'NULL';
    case 'bool':
      return literal.value ? 'true' : 'false';
    case 'string':
      return quoteString(literal.value);
    case 'integer':
      return checked(literal.value, /^-?\d+$/);
    case 'float':
      return checked(literal.value, /^-?(?:\d+\.\d*|\d+(?:\.\d*)?e[+-]?\d+|inf|nan)$/);
  }
}

function respell(text: string, rule: (cursor: Cursor) => string): string {
  return new Cursor(text).run((cursor) => {
    const spelled = rule(cursor);
    cursor.expectEnd();
    return spelled;
  });
}

/** Checks that `type` is one data type, and spells it in ASCII. */
export function printType(type: string): string {
  return respell(type, (cursor) => parseType(cursor, 'sql'));
}

export function printIndexType(type: string): string {
  return respell(type, parseIndexType);
}

/** Walks do not visit settings, so nothing that could run may be printed in one. */
function printConstant(value: Expr): string {
  if (value.kind === 'literal') return printLiteral(value);
  invariant(value.kind === 'call' && ['array', 'tuple', 'map'].includes(value.name), 'A setting must be constant');
  const items = value.args.map(printConstant);
  if (value.name !== 'map') return value.name === 'array' ? `[${items.join(', ')}]` : `(${items.join(', ')})`;
  return `{${items.map((item, index) => (index === 0 ? '' : index % 2 ? ': ' : ', ') + item).join('')}}`;
}

export function printSettings(settings: readonly Setting[]): string {
  return settings
    .map(({ name, value }) => `${printWord(name)} = ${value ? printConstant(value) : 'DEFAULT'}`)
    .join(', ');
}
