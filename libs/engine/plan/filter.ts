/** Builds the terms of WHERE and HAVING, with a parameter for each constant that it can leave open. */
import type { ScalarType } from '#kernel';
import { columnsOf, decline, isComparison, mirrored, unlessDeclined } from '#planner';
import { type Call, childrenOf, type Expr, printExpr } from '#sql';
import { argumentsFor, type Evaluation, listWidth, type Opening } from './parameters.ts';
import { type Operation, operation, type Term } from './plan.ts';
import { hasEntries } from './string-terms.ts';
import { flag, isCondition, requireScalar, type TermBuilder } from './terms.ts';

export interface FilterScope extends Evaluation {
  /** The constants that may be left open. */
  readonly lifted: readonly Expr[];
}

export async function condition(expr: Expr | undefined, builder: TermBuilder): Promise<Term | undefined> {
  if (!expr) return undefined;
  const term = await builder.build(expr);
  return isCondition(term) ? term : decline(`the condition ${printExpr(expr)} is not a UInt8`);
}

export class FilterBuilder {
  readonly openings: Opening[] = [];
  readonly #scope: FilterScope;
  /** The constants that went into the term as they are. One that BETWEEN repeats may be open in one place only. */
  readonly #closed = new Set<Expr>();
  #parameters = 0;

  constructor(scope: FilterScope) {
    this.#scope = scope;
  }

  /** The places of the constants whose values the term depends on. */
  get fixed(): number[] {
    const isOpen = (index: number) => this.openings.some(({ constant }) => constant === index);
    return this.#scope.lifted.flatMap((expr, index) => (isOpen(index) && !this.#closed.has(expr) ? [] : index));
  }

  async build(filter: Expr | undefined, terms: TermBuilder): Promise<Term | undefined> {
    return filter && ((await unlessDeclined(this.#condition(filter, terms))) ?? this.#asWritten(filter, terms));
  }

  #asWritten(expr: Expr, terms: TermBuilder): Promise<Term> {
    const close = (node: Expr) => {
      this.#closed.add(node);
      childrenOf(node).forEach(close);
    };
    close(expr);
    return condition(expr, terms) as Promise<Term>;
  }

  async #condition(expr: Expr, terms: TermBuilder): Promise<Term> {
    if (expr.kind === 'call' && ['and', 'or', 'not'].includes(expr.name)) {
      const args = await Promise.all(expr.args.map((argument) => this.#condition(argument, terms)));
      return operation(expr.name as Operation, flag, args);
    }
    const open =
      expr.kind === 'call' && expr.args.length === 2 && (await unlessDeclined(this.#comparison(expr, terms)));
    return open || this.#asWritten(expr, terms);
  }

  async #comparison(expr: Call, terms: TermBuilder): Promise<Term | undefined> {
    const { lifted } = this.#scope;
    const isMirrored = isComparison(expr.name) && lifted.includes(expr.args[0] as Expr);
    const [other, constant] = (isMirrored ? expr.args.toReversed() : expr.args) as [Expr, Expr];
    const name = isMirrored ? mirrored[expr.name] : expr.name;
    const isList = name === 'in' || name === 'notIn';
    const isLike = name === 'like' || name === 'notLike';
    if (!lifted.includes(constant) || columnsOf(other).size === 0 || !(isList || isLike || isComparison(name)))
      return undefined;
    const [typeName, value] = await Promise.all([terms.typeOf(expr), terms.build(other)]);
    const { type } = value;
    const result = requireScalar(typeName, expr);
    const open = (form: Opening['form']) => this.#open(constant, type, form);
    const isText = type.family === 'string';

    if (isComparison(name)) {
      // The order of dictionary codes says nothing about the order of their strings.
      if (isText && name !== 'equals' && name !== 'notEquals') return undefined;
      const [parameter] = (type.family === 'float' ? undefined : await open('value')) ?? (await open('float')) ?? [];
      return parameter && operation(name, result, [value, parameter]);
    }
    const isShort = isList && listWidth(constant) > 0;
    if (!isShort && (!hasEntries(value) || (isLike && type.width))) return undefined;
    if (result.nullable !== type.nullable) return undefined;
    const parameters = await open(isLike ? 'pattern' : isShort ? 'items' : 'set');
    const tests = parameters?.map((parameter) => operation(isShort ? 'equals' : 'matches', result, [value, parameter]));
    const holds = tests && operation('or', result, tests);
    return holds && name.startsWith('not') ? operation('not', result, [holds]) : holds;
  }

  async #open(expr: Expr, type: ScalarType, form: Opening['form']): Promise<Term[] | undefined> {
    const opening = { constant: this.#scope.lifted.indexOf(expr), type, form };
    const values = await argumentsFor(expr, opening, this.#scope);
    if (!values) return undefined;
    this.openings.push(opening);
    return values.map(() => ({ kind: 'parameter', type, index: this.#parameters++, isFloat: form === 'float' }));
  }
}
