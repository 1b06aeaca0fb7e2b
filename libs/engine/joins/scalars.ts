/** The value of a scalar subquery, as a constant of its type. */
import { present } from '#common';
import { type Scalar, scalarType } from '#kernel';
import { decline } from '#planner';
import { call, type Expr, floatLiteral, integerLiteral, nullLiteral, stringLiteral } from '#sql';
import { decimalText } from '../result/cells.ts';

function literalOf(value: Scalar, typeName: string): Expr {
  const { family, name, scale, storage } = present(scalarType(typeName));
  if (value === null) return nullLiteral;
  if (family === 'float') return floatLiteral(Number(value));
  if (family === 'decimal') return stringLiteral(decimalText(value, scale));
  if (name === 'String') return stringLiteral(`${value}`);
  const isCount = family === 'integer' || name === 'Date' || (family === 'dateTime' && storage === 'u32');
  return isCount ? integerLiteral(BigInt(value)) : decline(`a subquery gives a value of ${name}`);
}

export const scalarLiteral = (value: Scalar, type: string) =>
  call('_CAST', literalOf(value, type), stringLiteral(type));
