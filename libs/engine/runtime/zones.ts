/** Bounds a node over one block from the ranges of its inputs there, so that blocks can be skipped unread. */
import { present } from '#common';
import { both, canBeEither, canBeFalse, canBeTrue, compareRanges, either, negate, type Outcomes } from '#planner';
import { roundedDown, roundedUp } from '../columns/storage.ts';
import { type Cell, isFloatNode, type LookupTable, type Node } from '../compile/ir.ts';
import type { InputVectors } from '../compile/lower.ts';

/** Stands for every block of a slice. Any other `block` is the number of a zone, which may also be a stripe. */
export const wholeSlice = -1;

/** `measure` sets `min` and `max`. NaN means that nothing is known. */
export interface Bounds {
  min: number;
  max: number;
  measure(slice: number, block: number): void;
}

export type BlockTest = (slice: number, block: number) => Outcomes;

/** A wider range of indexes says too little to be worth reading. */
const lookupSpanMax = 40;

const isSafe = ({ min, max }: Node) => Number.isSafeInteger(Number(min)) && Number.isSafeInteger(Number(max));

function fixedBounds(node: Node): Bounds {
  const measure = () => undefined;
  if (!isFloatNode(node)) return { min: roundedDown(Number(node.min)), max: roundedUp(Number(node.max)), measure };
  const value = node.op === 'constant' ? Number(node.value) : Number.NaN;
  return { min: value, max: value, measure };
}

/** They start as doubles, so that setting them never changes how they are stored. */
function computed(update: (this: Bounds, slice: number, block: number) => void): Bounds {
  return { min: Number.NaN, max: Number.NaN, measure: update };
}

function lookupBounds(table: LookupTable, index: Bounds): Bounds {
  const [low, high] = [Number(table.min), Number(table.max)];
  return computed(function (slice, block) {
    index.measure(slice, block);
    const isNarrow = index.max - index.min <= lookupSpanMax;
    this.min = isNarrow ? high : low;
    this.max = isNarrow ? low : high;
    for (let at = index.min; isNarrow && at <= index.max; at++) {
      this.min = Math.min(this.min, table.valueAt(at));
      this.max = Math.max(this.max, table.valueAt(at));
    }
  });
}

export function boundsOf(node: Node, inputs: readonly InputVectors[]): Bounds {
  const [a, b] = node.args as [Node, Node];
  if (node.op === 'input') {
    const vectors = present(inputs[node.slot]);
    return computed(function (slice, block) {
      const vector = vectors[slice];
      this.min = !vector ? 0 : block === wholeSlice ? vector.min : (vector.zones[2 * block] as number);
      this.max = !vector ? 0 : block === wholeSlice ? vector.max : (vector.zones[2 * block + 1] as number);
    });
  }
  if (node.op === 'parameter') {
    const isExact = isFloatNode(node) || isSafe(node);
    const { cell } = node;
    let seen: Cell['value'] | undefined;
    return computed(function () {
      if (cell.value === seen) return;
      seen = cell.value;
      const value = Number(seen);
      this.min = isExact ? value : roundedDown(value);
      this.max = isExact ? value : roundedUp(value);
    });
  }
  if (node.op === 'cast') return boundsOf(a, inputs);
  if (isFloatNode(node) || !isSafe(node)) return fixedBounds(node);
  if (node.op === 'lookup') return lookupBounds(node.table, boundsOf(a, inputs));
  if ((node.op !== 'add' && node.op !== 'sub') || !isSafe(a) || !isSafe(b)) return fixedBounds(node);
  const [left, right] = [boundsOf(a, inputs), boundsOf(b, inputs)];
  return computed(function (slice, block) {
    left.measure(slice, block);
    right.measure(slice, block);
    this.min = node.op === 'add' ? left.min + right.min : left.min - right.max;
    this.max = node.op === 'add' ? left.max + right.max : left.max - right.min;
  });
}

const outcomesOf = (isTrue: boolean, isFalse: boolean) => (isTrue ? canBeTrue : 0) | (isFalse ? canBeFalse : 0);

/** As `compareRanges`, which is several times slower for taking strings and big integers too. */
const comparisons = {
  equals: (a: Bounds, b: Bounds) => outcomesOf(a.min <= b.max && b.min <= a.max, a.min < b.max || b.min < a.max),
  less: (a: Bounds, b: Bounds) => outcomesOf(a.min < b.max, a.max >= b.min),
  lessOrEquals: (a: Bounds, b: Bounds) => outcomesOf(a.min <= b.max, a.max > b.min),
};

export function testOf(mask: Node, inputs: readonly InputVectors[]): BlockTest {
  const [a, b] = mask.args as [Node, Node];
  switch (mask.op) {
    case 'always':
      return () => (mask.value ? canBeTrue : canBeFalse);
    case 'parameter':
      return () => (mask.cell.value ? canBeTrue : canBeFalse);
    case 'not': {
      const test = testOf(a, inputs);
      return (slice, block) => negate(test(slice, block));
    }
    case 'and':
    case 'or': {
      const [join, settled] = mask.op === 'and' ? [both, canBeFalse] : [either, canBeTrue];
      return mask.args
        .map((argument) => testOf(argument, inputs))
        .reduce((first, second) => (slice, block) => {
          const outcomes = first(slice, block);
          return outcomes === settled ? settled : join(outcomes, second(slice, block));
        });
    }
    case 'member': {
      const flags = lookupBounds(mask.table, boundsOf(a, inputs));
      return (slice, block) => {
        flags.measure(slice, block);
        return compareRanges('equals', flags.min, flags.max, 1, 1);
      };
    }
    case 'equals':
    case 'less':
    case 'lessOrEquals': {
      const compare = comparisons[mask.op];
      const [left, right] = [boundsOf(a, inputs), boundsOf(b, inputs)];
      return (slice, block) => {
        left.measure(slice, block);
        right.measure(slice, block);
        const isUnknown = Number.isNaN(left.min) || Number.isNaN(right.min);
        return isUnknown ? canBeEither : compare(left, right);
      };
    }
    default:
      return () => canBeEither;
  }
}
