/** Operator notation, for definitions that people read back. ClickHouse keeps whichever notation it is given. */
import type { Call, Expr } from '../ast.ts';

const infix = new Map(
  Object.entries({
    plus: '+',
    minus: '-',
    multiply: '*',
    divide: '/',
    modulo: '%',
    equals: '=',
    notEquals: '!=',
    isNotDistinctFrom: '<=>',
    less: '<',
    lessOrEquals: '<=',
    greater: '>',
    greaterOrEquals: '>=',
    like: 'LIKE',
    ilike: 'ILIKE',
    notLike: 'NOT LIKE',
    notILike: 'NOT ILIKE',
    in: 'IN',
    notIn: 'NOT IN',
    globalIn: 'GLOBAL IN',
    globalNotIn: 'GLOBAL NOT IN',
    and: 'AND',
    or: 'OR',
  }),
);

const isIndex = (expr?: Expr) => expr?.kind === 'literal' && expr.type === 'integer' && !expr.value.startsWith('-');
const isElement = ({ name }: Call) => name === 'arrayElement' || name === 'tupleElement';

/** Whether the operator, written out, can only be read as this very call. */
export function hasOperator({ name, args, parameters, nulls, over }: Call): boolean {
  const [first, second] = args;
  if (!first || parameters || nulls || over !== undefined || args.some(({ kind }) => kind === 'matcher')) return false;
  if (infix.has(name)) return args.length === 2 || (args.length > 2 && (name === 'and' || name === 'or'));
  if (name === 'arrayElement') return args.length === 2 && first.kind !== 'literal';
  if (name === 'tupleElement') return args.length === 2 && first.kind !== 'literal' && isIndex(second);
  if (args.length > 1) return false;
  if (name === 'isNull' || name === 'isNotNull') return true;
  // A sign would join a number, and parentheses could be taken for a list of arguments.
  const isBare = first.kind === 'identifier' || (first.kind === 'call' && !first.bracketed);
  return isBare && (name === 'negate' || name === 'not');
}

/** An operator within another is always in parentheses, as ClickHouse writes it, so no precedence can go wrong. */
export function printOperator({ name, args }: Call, print: (expr: Expr) => string): string {
  const operands = args.map((arg) => {
    const isLoose =
      arg.kind === 'call' && arg.operator && (!isElement(arg) || (name === 'tupleElement' && arg.name === name));
    return isLoose ? `(${print(arg)})` : print(arg);
  });
  const [first] = operands;
  switch (name) {
    case 'arrayElement':
      return `${first}[${args.slice(1).map(print)}]`;
    case 'tupleElement':
      return operands.join('.');
    case 'isNull':
      return `${first} IS NULL`;
    case 'isNotNull':
      return `${first} IS NOT NULL`;
    case 'negate':
      return `-${first}`;
    case 'not':
      return `NOT ${first}`;
    default:
      return operands.join(` ${infix.get(name)} `);
  }
}
