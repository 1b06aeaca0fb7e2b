/** Decimals are integers with a scale. Here scales become plain multiplications, so the compiler need not know them. */
import { present } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import { decline } from '#planner';
import { type Arithmetic, operation, type Term } from './plan.ts';

const [whole, float] = [present(scalarType('Int64')), present(scalarType('Float64'))];
const scaleMax = 18;

export const isDecimal = ({ type }: Term) => type.family === 'decimal';
const isExact = (term: Term) => isDecimal(term) || term.type.family === 'integer';

/** The bits of the integer that ClickHouse computes such a decimal in. It fails where they overflow. */
export const decimalBits = (type: ScalarType) => (type.isDoubleWord ? 128 : type.storage === 'i32' ? 32 : 64);

function power(digits: number): bigint {
  return digits >= 0 && digits <= scaleMax ? 10n ** BigInt(digits) : decline('a decimal has too many digits');
}

const shifted = (term: Term, digits: number, type: ScalarType) =>
  operation('multiply', { ...type, nullable: term.type.nullable }, [
    term,
    { kind: 'constant', type: whole, value: power(digits) },
  ]);

/** An integer or a decimal as a value of the decimal `type`. */
export const rescaled = (term: Term, type: ScalarType) => shifted(term, type.scale - term.type.scale, type);

export function asFloat(term: Term): Term {
  if (!isDecimal(term)) return term;
  const unit = { kind: 'constant', type: float, value: Number(power(term.type.scale)) } as const;
  return operation('divide', { ...float, nullable: term.type.nullable }, [term, unit]);
}

/** Two numbers, of which one is a decimal, in the form in which ClickHouse compares them. */
export function inCommonUnits(a: Term, b: Term): Term[] | undefined {
  if (a.type.name === 'Float64' || b.type.name === 'Float64') return [asFloat(a), asFloat(b)];
  if (!isExact(a) || !isExact(b)) return undefined;
  const [widest] = [a, b].filter(isDecimal).sort((x, y) => decimalBits(y.type) - decimalBits(x.type));
  const type = { ...present(widest).type, scale: Math.max(a.type.scale, b.type.scale) };
  return [rescaled(a, type), rescaled(b, type)];
}

/** Only a result is divided, since a divisor of zero is an error. */
export function decimalArithmetic(
  name: Arithmetic,
  type: ScalarType,
  a: Term,
  b: Term,
  isResult: boolean,
): Term | undefined {
  if (type.name === 'Float64') return operation(name, type, [asFloat(a), asFloat(b)]);
  if (type.family !== 'decimal' || !isExact(a) || !isExact(b)) return undefined;
  if (name === 'multiply')
    return type.scale === a.type.scale + b.type.scale ? operation(name, type, [a, b]) : undefined;
  if (name !== 'divide') return operation(name, type, [rescaled(a, type), rescaled(b, type)]);
  const isPlain = isResult && isDecimal(a) && type.scale === a.type.scale;
  return isPlain ? operation(name, type, [shifted(a, b.type.scale, type), b]) : undefined;
}
