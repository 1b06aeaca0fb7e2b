import { QueryError } from '#common';
import { internalPrefix, type Vocabulary } from '#kernel';
import { type Call, childrenOf, type Expr, fromByteString, type Identifier } from '#sql';
import { aggregateNamers, isFunctionAllowed, refusal, specialForms } from './allow-lists.ts';

const noLambdas = new Set<string>();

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

  const first = call.args[0] && withoutAlias(call.args[0]);
  if (aggregateNamers.has(info.name)) checkNamedAggregate(first, info.name, vocabulary);
  // `arrayMap(file, paths)` calls a function without naming it in a call.
  if (info.higherOrder && call.args.length > 1 && first?.kind === 'identifier') {
    const passed = vocabulary.findFunction(first.path.join('.'));
    if (passed && (!isFunctionAllowed(passed) || aggregateNamers.has(passed.name))) {
      throw refusal(`Function ${passed.name}`);
    }
  }
}

function checkNamedAggregate(name: Expr | undefined, caller: string, vocabulary: Vocabulary): void {
  if (name?.kind !== 'literal' || name.type !== 'string') {
    throw new QueryError('BAD_ARGUMENTS', `The first argument of ${caller} must be a string literal`);
  }
  // The kernel reads this text and not our print of it, so it may hold nothing that two parsers could read differently.
  const [, aggregate] =
    /^(\w+) *(?:\((?:[\d\s.,[\]]|-(?!-)|(?<=\d)e|true|false|'[^'\\]*')*\))?$/.exec(name.value) ?? [];
  if (aggregate === undefined) throw refusal(`An expression among the parameters in the first argument of ${caller}`);
  checkCall({ kind: 'call', name: aggregate, args: [] }, vocabulary, noLambdas);
}

export function isKernelDatabase(name: string): boolean {
  return name === 'system' || name.toLowerCase() === 'information_schema' || name.startsWith(internalPrefix);
}

/** After IN, the kernel reads `a.b` as a table, and would find its own. */
export function checkIdentifier({ path }: Identifier): void {
  if (path.length === 2 && isKernelDatabase(path[0] ?? '')) throw refusal(`The name ${fromByteString(path.join('.'))}`);
}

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
