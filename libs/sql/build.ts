import type { Call, Expr, Identifier, Literal } from './ast.ts';

export const nullLiteral: Literal = { kind: 'literal', type: 'null' };

export function call(name: string, ...args: readonly Expr[]): Call {
  return { kind: 'call', name, args };
}

/** Undefined for no conditions. */
export const allOf = (conditions: readonly Expr[]): Expr | undefined =>
  conditions.length > 1 ? call('and', ...conditions) : conditions[0];
export const anyOf = (conditions: readonly Expr[]): Expr | undefined =>
  conditions.length > 1 ? call('or', ...conditions) : conditions[0];

export function identifier(...path: readonly string[]): Identifier {
  return { kind: 'identifier', path };
}

export function stringLiteral(bytes: string): Literal {
  return { kind: 'literal', type: 'string', value: bytes };
}

export function boolLiteral(value: boolean): Literal {
  return { kind: 'literal', type: 'bool', value };
}

/** Past 64 bits the result is a float, as ClickHouse would read those digits. */
export function integerLiteral(value: number | bigint): Literal {
  const whole = BigInt(value);
  if (whole < -(2n ** 63n) || whole >= 2n ** 64n) return floatLiteral(Number(whole));
  return { kind: 'literal', type: 'integer', value: whole.toString() };
}

export function floatLiteral(value: number): Literal {
  return { kind: 'literal', type: 'float', value: floatText(value) };
}

function floatText(value: number): string {
  if (Number.isNaN(value)) return 'nan';
  if (!Number.isFinite(value)) return value > 0 ? 'inf' : '-inf';
  if (Object.is(value, -0)) return '-0.';
  const text = String(value).replace('e+', 'e');
  return /[.e]/.test(text) ? text : `${text}.`;
}
