/** What a condition can come to over a set of rows, from their smallest and largest values. */

export type Comparison = 'equals' | 'notEquals' | 'less' | 'lessOrEquals' | 'greater' | 'greaterOrEquals';

/** Bit flags. A row whose condition is NULL sets neither. */
export type Outcomes = number;
export const canBeTrue = 1;
export const canBeFalse = 2;
export const canBeEither = canBeTrue | canBeFalse;

/** The comparison that holds with its operands exchanged. */
export const mirrored: Readonly<Record<Comparison, Comparison>> = {
  equals: 'equals',
  notEquals: 'notEquals',
  less: 'greater',
  lessOrEquals: 'greaterOrEquals',
  greater: 'less',
  greaterOrEquals: 'lessOrEquals',
};

export function isComparison(name: string): name is Comparison {
  return Object.hasOwn(mirrored, name);
}

/** JavaScript compares a number with a bigint exactly, and byte strings as ClickHouse does. No bound may be NaN. */
export type Bound = number | bigint | string;

const flags = (isTrue: boolean, isFalse: boolean) => (isTrue ? canBeTrue : 0) | (isFalse ? canBeFalse : 0);

export function compareRanges(comparison: Comparison, aMin: Bound, aMax: Bound, bMin: Bound, bMax: Bound): Outcomes {
  switch (comparison) {
    case 'equals':
      return flags(aMin <= bMax && bMin <= aMax, aMin < bMax || bMin < aMax);
    case 'notEquals':
      return negate(compareRanges('equals', aMin, aMax, bMin, bMax));
    case 'less':
      return flags(aMin < bMax, aMax >= bMin);
    case 'lessOrEquals':
      return flags(aMin <= bMax, aMax > bMin);
    default:
      return compareRanges(mirrored[comparison], bMin, bMax, aMin, aMax);
  }
}

export const negate = (a: Outcomes): Outcomes => flags((a & canBeFalse) !== 0, (a & canBeTrue) !== 0);
export const both = (a: Outcomes, b: Outcomes): Outcomes => (a & b & canBeTrue) | ((a | b) & canBeFalse);
export const either = (a: Outcomes, b: Outcomes): Outcomes => ((a | b) & canBeTrue) | (a & b & canBeFalse);
