import { QueryError } from '#common';
import { internalPrefix, type Vocabulary } from '#kernel';
import { type Call, childrenOf, type Expr, fromByteString, type Identifier } from '#sql';
import { isFunctionAllowed, refusal, specialForms } from './allow-lists.ts';

export function withoutAlias(expr: Expr): Expr {
  return expr.kind === 'alias' ? withoutAlias(expr.expr) : expr;
}

/** Checks one call, and not its arguments. `lambdas` are the aliases that may be called as functions. */
export function checkCall(call: Call, vocabulary: Vocabulary, lambdas: ReadonlySet<string>): void {
  const info = vocabulary.findFunction(call.name);
  if (!info) {
    if (specialForms.has(call.name.toLowerCase()) || lambdas.has(call.name)) return;
    throw new QueryError('UNKNOWN_FUNCTION', `Function with name \`${fromByteString(call.name)}\` does not exist`);
  }
  if (!isFunctionAllowed(info)) throw refusal(`Function ${info.name}`);

  // `arrayMap(file, paths)` calls a function without naming it in a call.
  const first = call.args[0] && withoutAlias(call.args[0]);
  if (info.higherOrder && call.args.length > 1 && first?.kind === 'identifier') {
    const passed = vocabulary.findFunction(first.path.join('.'));
    if (passed && !isFunctionAllowed(passed)) throw refusal(`Function ${passed.name}`);
  }
}

export function isKernelDatabase(name: string): boolean {
  return name === 'system' || name.toLowerCase() === 'information_schema' || name.startsWith(internalPrefix);
}

/** After IN, the kernel reads `a.b` as a table, and would find its own. */
export function checkIdentifier({ path }: Identifier): void {
  if (path.length === 2 && isKernelDatabase(path[0] ?? '')) throw refusal(`The name ${fromByteString(path.join('.'))}`);
}

const noLambdas = new Set<string>();

/** Checks an expression that stands outside any query: a default, a key, or a value in VALUES. */
export function checkStandalone(expr: Expr, vocabulary: Vocabulary): Expr {
  if (expr.kind === 'subquery' || expr.kind === 'parameter') {
    throw new QueryError('NOT_IMPLEMENTED', `A ${expr.kind} is not supported in a table definition or in VALUES`);
  }
  if (expr.kind === 'call') checkCall(expr, vocabulary, noLambdas);
  if (expr.kind === 'identifier') checkIdentifier(expr);
  for (const child of childrenOf(expr)) checkStandalone(child, vocabulary);
  return expr;
}
