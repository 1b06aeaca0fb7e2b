/** Turns a resolved expression into a term: our few operations where they fit, and the scope's fallback elsewhere. */
import { memoize, present } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import {
  type Comparison,
  type Constant,
  type Constants,
  columnsOf,
  decline,
  isComparison,
  isPlainMember,
  listItems,
  mirrored,
  type TypeOf,
  unlessDeclined,
} from '#planner';
import { type Call, type Expr, printExpr } from '#sql';
import { decimalArithmetic, inCommonUnits, isDecimal, rescaled } from './decimals.ts';
import { listItemsMax } from './parameters.ts';
import { type Arithmetic, type Operation, operation, outcomesOf, type Term } from './plan.ts';
import { stringFunctions, stringOperation } from './string-terms.ts';

export interface TermScope {
  readonly typeOf: TypeOf;
  readonly constants: Constants;
  /** Whether terms here are evaluated on the scan's result, and not compiled. */
  readonly isResult: boolean;
  constant(expr: Expr): Promise<Constant>;
  column(name: string): Term;
  /** Stands in for an expression that our operations cannot express. */
  fallback(expr: Expr): Promise<Term>;
}

export const flag = present(scalarType('UInt8'));
const arithmetic = ['plus', 'minus', 'multiply', 'divide'];
const logic = ['and', 'or', 'not'];
const others = ['if', 'multiIf', 'isNull', 'isNotNull', 'in', 'notIn'];

const isNumber = ({ type }: Term) => type.family === 'integer' || type.family === 'float';
const isNull = (term: Term) => term.kind === 'constant' && term.value === null;
export const isCondition = ({ type }: Term) => type.family === 'integer' && type.storage === 'u8';

export function requireScalar(type: string, expr: Expr): ScalarType {
  const scalar = scalarType(type);
  return scalar && scalar.name !== 'Nothing' ? scalar : decline(`${printExpr(expr)} has the type ${type}`);
}

export class TermBuilder {
  readonly #scope: TermScope;
  readonly #built = new Map<string, Promise<Term>>();

  constructor(scope: TermScope) {
    this.#scope = scope;
  }

  typeOf(expr: Expr): Promise<string> {
    return this.#scope.typeOf(expr);
  }

  /** Asks for every type that it will need before it first waits, so that they are fetched together. */
  build(expr: Expr): Promise<Term> {
    return memoize(this.#built, printExpr(expr), () => this.#build(expr));
  }

  async #build(expr: Expr): Promise<Term> {
    const scope = this.#scope;
    if (expr.kind === 'identifier') return scope.column(expr.path.join('.'));
    if (columnsOf(expr).size === 0) return { kind: 'constant', ...(await scope.constant(expr)) };
    const native = expr.kind === 'call' ? await unlessDeclined(this.#operation(expr)) : undefined;
    return native ?? scope.fallback(expr);
  }

  async #operation(expr: Call): Promise<Term | undefined> {
    const { name } = expr;
    const isRound = name === 'round' && this.#scope.isResult;
    const [first, list] = expr.args;
    // Of any other string the kernel computes the whole, which spares us a dictionary.
    const isOfColumn = stringFunctions.includes(name) && first?.kind === 'identifier' && !this.#scope.isResult;
    const isOurs = isComparison(name) || [...arithmetic, ...logic, ...others].includes(name);
    if (!isOurs && !isRound && !isOfColumn) return undefined;
    const isList = name === 'in' || name === 'notIn';
    const operands = isList && first && list ? [first, ...listItems(list)] : expr.args;
    if (isList && operands.length > listItemsMax + 1) return undefined;
    const [typeName, ...args] = await Promise.all([
      this.#scope.typeOf(expr),
      ...operands.map((arg) => this.build(arg)),
    ]);
    const type = requireScalar(typeName, expr);
    const [a, b] = args;
    if (!a) return undefined;

    if (isOfColumn) return stringOperation(name, type, args);
    if (isComparison(name)) return b && this.#compare(name, type, a, b);
    if (isList) return this.#membership(name === 'notIn', type, a, args.slice(1));
    if (logic.includes(name)) return args.every(isCondition) ? operation(name as Operation, type, args) : undefined;
    if (arithmetic.includes(name)) {
      if (b && args.some(isDecimal) && args.every((it) => isNumber(it) || isDecimal(it)))
        return decimalArithmetic(name as Arithmetic, type, a, b, this.#scope.isResult);
      const fits = args.every(isNumber) && (type.family === 'integer' || type.name === 'Float64');
      return fits ? operation(name as Operation, type, args) : undefined;
    }
    if (isRound) {
      const digits = b?.kind === 'constant' ? b.value : b ? undefined : 0n;
      const fits = a.type.name === 'Float64' && typeof digits === 'bigint' && digits >= 0n && digits <= 15n;
      return fits ? operation('round', type, [a, { kind: 'constant', type: flag, value: digits }]) : undefined;
    }
    if (name === 'isNull') return operation('isNull', type, args);
    if (name === 'isNotNull') return operation('not', type, [operation('isNull', type, args)]);
    return this.#conditional(type, args);
  }

  async #compare(name: Comparison, type: ScalarType, a: Term, b: Term): Promise<Term | undefined> {
    if (a.kind === 'constant' && b.kind !== 'constant') return this.#compare(mirrored[name], type, b, a);
    // The order of dictionary codes says nothing about the order of their strings.
    const areCodes = a.type.family === 'string' && !this.#scope.isResult;
    const inUnits = () => {
      const operands = isDecimal(a) || isDecimal(b) ? inCommonUnits(a, b) : undefined;
      return operands && operation(name, type, operands);
    };
    if (b.kind !== 'constant') {
      const areAlike = (isNumber(a) && isNumber(b)) || (a.type.name === b.type.name && !areCodes);
      return areAlike ? operation(name, type, [a, b]) : inUnits();
    }
    if (areCodes && name !== 'equals' && name !== 'notEquals') return undefined;
    const value = await this.#scope.constants.comparedValue(b, a.type);
    if (value === undefined) return inUnits();
    return operation(name, type, [a, { kind: 'constant', type: isNumber(a) ? b.type : a.type, value }]);
  }

  async #membership(negated: boolean, type: ScalarType, value: Term, items: Term[]): Promise<Term | undefined> {
    const arePlain = items.every((item) => item.kind === 'constant' && isPlainMember(item.type, value.type));
    if (!arePlain || items.length === 0 || type.nullable !== value.type.nullable) return undefined;
    const tests = await Promise.all(items.map((item) => this.#compare('equals', type, value, item)));
    if (tests.includes(undefined)) return undefined;
    const isMember = operation('or', type, tests.map(present));
    return negated ? operation('not', type, [isMember]) : isMember;
  }

  #conditional(type: ScalarType, [condition, then, ...rest]: Term[]): Term | undefined {
    const otherwise = rest.length > 1 ? this.#conditional(type, rest) : rest[0];
    if (!condition || !then || !otherwise || !isCondition(condition)) return undefined;
    const fitted = (branch: Term) => {
      if (isNull(branch)) return branch;
      if (type.family === 'integer' || type.family === 'float') return isNumber(branch) && branch;
      if (type.family === 'decimal')
        return (isDecimal(branch) || branch.type.family === 'integer') && rescaled(branch, type);
      return branch.type.name === type.name && branch;
    };
    const [a, b] = [fitted(then), fitted(otherwise)];
    const term = a && b ? operation('if', type, [condition, a, b]) : undefined;
    if (!term || type.family !== 'string' || this.#scope.isResult) return term;
    // The constants can join the dictionary of one column, but two columns have no codes in common.
    return new Set(outcomesOf(term).flatMap((it) => ('sql' in it ? it.sql : []))).size <= 1 ? term : undefined;
  }
}
