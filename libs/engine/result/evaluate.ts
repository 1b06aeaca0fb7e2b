/** Evaluates terms over the rows of a scan's result, which are few enough to take one at a time. */
import { invariant, present } from '#common';
import type { Scalar } from '#kernel';
import { canBeTrue, compareRanges, decline } from '#planner';
import type { Reader } from '../compile/ordinals.ts';
import { decimalBits } from '../plan/decimals.ts';
import type { Argument } from '../plan/parameters.ts';
import type { CallTerm, Term } from '../plan/plan.ts';

type Defined = Exclude<Scalar, null>;

export const isTrue = (value: Scalar) => value !== null && Number(value) !== 0;

const floatOps = {
  plus: (a: number, b: number) => a + b,
  minus: (a: number, b: number) => a - b,
  multiply: (a: number, b: number) => a * b,
  divide: (a: number, b: number) => a / b,
  round: (value: number, digits: number) => roundHalfEven(value * 10 ** digits) / 10 ** digits,
};

const integerOps = {
  plus: (a: bigint, b: bigint) => a + b,
  minus: (a: bigint, b: bigint) => a - b,
  multiply: (a: bigint, b: bigint) => a * b,
  divide: (a: bigint, b: bigint) => (b === 0n ? decline('it divides a decimal by zero') : a / b),
};

function roundHalfEven(value: number): number {
  return Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value);
}

export function evaluator(
  term: Term,
  fields: readonly Reader<Scalar>[],
  values: readonly Argument[] = [],
): Reader<Scalar> {
  if (term.kind === 'parameter') return () => values[term.index] as Scalar;
  if (term.kind === 'field') return present(fields[term.index]);
  if (term.kind === 'constant') return () => term.value;
  invariant(term.kind === 'call', 'A result cannot read the table');
  return callEvaluator(
    term,
    term.args.map((argument) => evaluator(argument, fields, values)),
  );
}

function callEvaluator({ name, type }: CallTerm, args: readonly Reader<Scalar>[]): Reader<Scalar> {
  const [a, b, c] = args as [Reader<Scalar>, Reader<Scalar>, Reader<Scalar>];
  const unlessNull = (apply: (left: Defined, right: Defined) => Scalar) => (record: number) => {
    const [left, right] = [a(record), b(record)];
    return left === null || right === null ? null : apply(left, right);
  };
  switch (name) {
    case 'and':
    case 'or': {
      const decisive = name === 'or';
      return (record) => {
        const values = args.map((argument) => argument(record));
        if (values.some((value) => value !== null && isTrue(value) === decisive)) return Number(decisive);
        return values.includes(null) ? null : Number(!decisive);
      };
    }
    case 'not':
      return (record) => (a(record) === null ? null : Number(!isTrue(a(record))));
    case 'isNull':
      return (record) => Number(a(record) === null);
    case 'if':
      return (record) => {
        const value = isTrue(a(record)) ? b(record) : c(record);
        return type.family === 'float' && value !== null ? Number(value) : value;
      };
    case 'plus':
    case 'minus':
    case 'multiply':
    case 'divide':
    case 'round': {
      if (type.family === 'decimal' && name !== 'round') {
        const bits = decimalBits(type);
        const checked = (value: bigint) =>
          BigInt.asIntN(bits, value) === value ? value : decline('a decimal overflows');
        return unlessNull((left, right) => checked(integerOps[name](checked(BigInt(left)), checked(BigInt(right)))));
      }
      if (type.family === 'float' || name === 'divide' || name === 'round') {
        return unlessNull((left, right) => floatOps[name](Number(left), Number(right)));
      }
      const wrap = type.storage === 'u64' ? BigInt.asUintN : BigInt.asIntN;
      return unlessNull((left, right) => wrap(64, integerOps[name](BigInt(left), BigInt(right))));
    }
    case 'matches':
    case 'length':
    case 'position':
      return invariant(false, 'Only a scan looks into strings') as never;
    default:
      return unlessNull((left, right) => {
        if (Number.isNaN(left) || Number.isNaN(right)) return Number(name === 'notEquals');
        return compareRanges(name, left, left, right, right) & canBeTrue;
      });
  }
}
