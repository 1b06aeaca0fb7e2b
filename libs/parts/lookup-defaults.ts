/**
 * Defaults that call a dictionary. A kernel has a dictionary only while an insert needs it, so at other times it is
 * shown a mask: an expression that has the column's type, reads the same columns, and fails if it is computed.
 */
import { internalPrefix } from '#kernel';
import {
  type ColumnDefinition,
  call,
  childrenOf,
  type Expr,
  mapChildren,
  parseExpression,
  printExpr,
  stringLiteral,
} from '#sql';

/** Their first argument names a dictionary or a Join table. */
export const lookupFunctions = /^(dict(Get\w*|Has|IsIn)|joinGet(OrNull)?)$/;

const fault = 'A default that calls a dictionary cannot be computed here';

/** One that is bound to a loaded dictionary does not count. */
export function callsLookup(expr: Expr | undefined): expr is Expr {
  if (!expr) return false;
  const [name] = expr.kind === 'call' && lookupFunctions.test(expr.name) ? expr.args : [];
  const isBound = name?.kind === 'literal' && name.type === 'string' && name.value.startsWith(internalPrefix);
  return (name !== undefined && !isBound) || childrenOf(expr).some(callsLookup);
}

/** Maps the names of columns, in the order written. */
function mapColumns(expr: Expr, fn: (column: Expr) => Expr, parameters: readonly string[] = []): Expr {
  if (expr.kind === 'identifier') return parameters.includes(expr.path[0] ?? '') ? expr : fn(expr);
  const inScope = expr.kind === 'lambda' ? [...parameters, ...expr.parameters] : parameters;
  const dictionary = expr.kind === 'call' && lookupFunctions.test(expr.name) ? expr.args[0] : undefined;
  return mapChildren(expr, (child) => (child === dictionary ? child : mapColumns(child, fn, inScope)));
}

/** A column with no type stays as it is, and is refused like any other call of such a function. */
export function maskLookups(column: ColumnDefinition): ColumnDefinition {
  const { type, default: origin } = column;
  if (type === undefined || !origin || origin.kind === 'ALIAS' || !callsLookup(origin.expr)) return column;
  const inputs: Expr[] = [];
  mapColumns(origin.expr, (input) => {
    inputs.push(input);
    return input;
  });
  const zero = call('materialize', call('ignore', stringLiteral(printExpr(origin.expr)), ...inputs));
  const failure = call('throwIf', call('not', zero), stringLiteral(fault));
  const value = call('defaultValueOfTypeName', stringLiteral(type));
  return { ...column, default: { ...origin, expr: call('if', failure, value, value) } };
}

/** What a mask hides, with its columns under the names that they have in the mask now. It is not checked. */
export function behindMask(mask: Expr | undefined): Expr | undefined {
  let inner = mask;
  for (const name of ['if', 'throwIf', 'not', 'materialize'])
    inner = inner?.kind === 'call' && inner.name === name ? inner.args[0] : undefined;
  const [text, ...inputs] = inner?.kind === 'call' && inner.name === 'ignore' ? inner.args : [];
  if (text?.kind !== 'literal' || text.type !== 'string') return undefined;
  return mapColumns(parseExpression(text.value), (input) => inputs.shift() ?? input);
}
