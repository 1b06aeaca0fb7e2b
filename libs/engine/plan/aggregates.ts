/** The aggregates that the engine has. */
import type { ScalarType } from '#kernel';
import { type AggregateCall, decline, type PlainAggregate, plainAggregate, type TypeOf } from '#planner';
import type { Call } from '#sql';
import { condition } from './filter.ts';
import type { Term } from './plan.ts';
import { requireScalar, type TermBuilder } from './terms.ts';

export interface Aggregate {
  readonly name: PlainAggregate;
  readonly type: ScalarType;
  readonly argument?: Term;
  /** The condition of an -If form. */
  readonly when?: Term;
  /** Every term that it reads. */
  readonly operands: readonly Term[];
}

export type TakenAggregate = AggregateCall;

/** Declines an aggregate that the engine lacks. Needs no kernel. */
export const takenAggregate = (expr: Call): TakenAggregate => plainAggregate(expr);

export async function aggregateOf(
  { expr, name, ...given }: TakenAggregate,
  rows: TermBuilder,
  typeOf: TypeOf,
): Promise<Aggregate> {
  const [typeName, argument, when] = await Promise.all([
    typeOf(expr),
    given.argument && rows.build(given.argument),
    condition(given.when, rows),
  ]);
  const type = requireScalar(typeName, expr);
  const { family, name: argumentType = '' } = argument?.type ?? {};
  const addsUp = family === 'integer' || family === 'float' || family === 'decimal';
  // Over no rows, min and max give a type's default, and an Enum's is not zero.
  const isExtreme = name === 'min' || name === 'max';
  if (
    ((name === 'sum' || name === 'avg') && !addsUp) ||
    (isExtreme && argumentType.startsWith('Enum')) ||
    argumentType === 'Nothing'
  ) {
    decline(`it takes ${name} of ${argumentType}`);
  }
  return { name, type, argument, when, operands: [argument, when].filter((term) => term !== undefined) };
}

export function aggregateText({ name, argument, when }: Aggregate, termText: (term: Term) => string): string {
  return `${name}(${argument ? termText(argument) : ''})${when ? ` if ${termText(when)}` : ''}`;
}
