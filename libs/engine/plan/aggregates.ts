/** The aggregates that the engine has. */
import type { ScalarType } from '#kernel';
import { decline, type PlainAggregate, plainAggregate, type TypeOf } from '#planner';
import { type Call, call, type Expr } from '#sql';
import { asFloat } from './decimals.ts';
import { condition } from './filter.ts';
import type { Term } from './plan.ts';
import { requireScalar, type TermBuilder } from './terms.ts';

export type Spread = 'varPop' | 'varSamp' | 'stddevPop' | 'stddevSamp';
export type Quantile = 'quantileExact' | 'quantileExactLow' | 'quantileExactHigh';
export type AggregateName = PlainAggregate | Spread | Quantile | 'any' | 'argMin' | 'argMax';

interface Parts<T> {
  readonly name: AggregateName;
  readonly argument?: T;
  /** What argMin and argMax take the extreme of. */
  readonly by?: T;
  /** The condition of an -If form. */
  readonly when?: T;
  /** Of a quantile. */
  readonly level?: number;
  /** Whether it is one of the array that a call for several quantiles gives. */
  readonly isElement?: boolean;
}

export interface Aggregate extends Parts<Term> {
  readonly type: ScalarType;
  /** Every term that it reads. */
  readonly operands: readonly Term[];
}

export interface TakenAggregate extends Parts<Expr> {
  readonly expr: Call;
}

const beyondPlain = /^(any|arg(?:Min|Max)|(?:var|stddev)(?:Pop|Samp)|(?:median|quantiles?)Exact(?:Low|High)?)(If)?$/;

function levelOf(expr: Expr): number {
  const isNumber = expr.kind === 'literal' && (expr.type === 'float' || expr.type === 'integer');
  const level = isNumber ? Number(expr.value) : Number.NaN;
  return level >= 0 && level <= 1 ? level : decline('the level of a quantile is not a plain number');
}

function takenParts(expr: Call): TakenAggregate[] {
  const [, stem, conditional] = beyondPlain.exec(expr.name) ?? [];
  if (!stem) return [plainAggregate(expr)];
  const args = conditional ? expr.args.slice(0, -1) : expr.args;
  const name = stem.replace(/^(median|quantiles)/, 'quantile') as AggregateName;
  const [isQuantile, isElement] = [name.startsWith('quantile'), stem.startsWith('quantiles')];
  const levels = expr.parameters?.map(levelOf) ?? [];
  const hasUsualLevels = isElement ? levels.length > 0 : levels.length <= Number(isQuantile);
  if (args.length !== (name.startsWith('arg') ? 2 : 1) || !hasUsualLevels || expr.nulls)
    decline(`it uses ${expr.name} with unusual arguments`);
  const taken = { expr, name, argument: args[0], by: args[1], when: conditional ? expr.args.at(-1) : undefined };
  if (!isQuantile) return [taken];
  return (levels.length > 0 ? levels : [0.5]).map((level) => ({ ...taken, level, isElement }));
}

/**
 * Declines an aggregate that the engine lacks. Needs no kernel. Each call comes back with what stands in for it,
 * given what stands for the aggregate at an index.
 */
export function takeAggregates(calls: readonly Call[], fieldAt: (index: number) => Expr) {
  const aggregates: TakenAggregate[] = [];
  const standIns = calls.map((expr): [Expr, Expr] => {
    const parts = takenParts(expr);
    const fields = parts.map((part) => fieldAt(aggregates.push(part) - 1));
    return [expr, parts[0]?.isElement ? call('array', ...fields) : (fields[0] as Expr)];
  });
  return { aggregates, standIns };
}

function isTaken(name: AggregateName, argument: ScalarType, result: ScalarType): boolean {
  const isNumber = ['integer', 'float', 'decimal'].includes(argument.family);
  if (argument.name === 'Nothing') return false;
  if (name === 'count' || name === 'uniqExact') return true;
  if (name === 'sum' || name === 'avg') return isNumber;
  if (/^(var|stddev)/.test(name)) return isNumber && result.name === 'Float64';
  // Over no rows the others give a type's default, and an Enum's is not zero.
  return !argument.name.startsWith('Enum');
}

export async function aggregateOf(
  { expr, ...given }: TakenAggregate,
  rows: TermBuilder,
  typeOf: TypeOf,
): Promise<Aggregate> {
  const { name, level, isElement } = given;
  const [typeName, written, by, when] = await Promise.all([
    typeOf(expr),
    given.argument && rows.build(given.argument),
    given.by && rows.build(given.by),
    condition(given.when, rows),
  ]);
  const type = requireScalar(isElement ? typeName.slice('Array('.length, -1) : typeName, expr);
  for (const term of [written, by])
    if (term && !isTaken(name, term.type, type)) decline(`it takes ${name} of ${term.type.name}`);
  const argument = written && /^(var|stddev)/.test(name) ? asFloat(written) : written;
  const operands = [argument, by, when].filter((term) => term !== undefined);
  return { name, type, argument, by, when, level, isElement, operands };
}

export function aggregateText(
  { name, argument, by, when, level }: Aggregate,
  termText: (term: Term) => string,
): string {
  const args = [argument, by].flatMap((term) => (term ? termText(term) : []));
  return `${name}${level === undefined ? '' : `(${level})`}(${args.join(', ')})${when ? ` if ${termText(when)}` : ''}`;
}
