/** Writes a query's aggregates as aggregates over one cuboid's rows. */
import { present } from '#common';
import { castTo, decline, tablesIn } from '#planner';
import { allOf, type Call, call, conjunctsOf, type Expr } from '#sql';
import type { Cuboid } from '../cuboid.ts';
import { type Measure, rowCount, withCondition, withoutCondition } from '../measures.ts';
import { shown } from '../model.ts';
import { cuboidColumn, type Dimensions } from './dimensions.ts';
import type { Asked } from './question.ts';
import { textOf } from './text.ts';

/** Something that an aggregate needs of each row of the cuboid. */
export interface Input {
  readonly column: Expr;
  /** The same over raw rows, with the cube's places for their tables. */
  readonly raw: Expr;
  /** Set if `raw` is an aggregate, of which `column` holds partial results. Otherwise it is a value of each row. */
  readonly isPartial?: true;
}

export interface Rewritten {
  readonly inputs: readonly Input[];
  /** The aggregate, over rows in which `columnOf` finds its inputs. */
  value(columnOf: (input: Input) => Expr): Expr;
}

/** The partial results of a stored aggregate, and the conditions on dimensions that are left to choose among them. */
interface Source {
  readonly input: Input;
  readonly conditions: readonly Input[];
}

/** These give the same however often a row is repeated. */
const ignoresRepeats =
  /^(min|max|any|anyLast|argMin|argMax|(count|sum|avg)Distinct|uniq(Exact|Combined(64)?|HLL12|Theta|UpTo)?|groupUniqArray|groupBit(And|Or|map))(If)?$/;

const isNothing = (expr: Expr) =>
  expr.kind === 'literal' && (expr.type === 'null' || (expr.type === 'integer' && expr.value === '0'));

export class Aggregates {
  readonly #dimensions: Dimensions;
  readonly #byText: ReadonlyMap<string, Expr>;
  readonly #inCube: (expr: Expr) => Expr;

  /** `inCube` gives an expression of the query the cube's places for its tables. */
  constructor({ measures }: Cuboid, dimensions: Dimensions, inCube: (expr: Expr) => Expr) {
    this.#dimensions = dimensions;
    this.#byText = new Map(measures.map(({ sql, name }) => [sql, cuboidColumn(name)]));
    this.#inCube = inCube;
  }

  rewrite({ measure, plainMeasure, argumentType = '', ...asked }: Asked): Rewritten {
    const aggregate = this.#inCube(asked.aggregate) as Call;
    const { when } = withoutCondition(aggregate);
    const condition = when && this.#valueOf(when);
    const found =
      this.#direct(aggregate) ??
      this.#merged(measure, [], argumentType) ??
      (plainMeasure && condition && this.#merged(plainMeasure, [condition], argumentType));
    if (found) return found;
    // This names a table that has what is missing, and may be joined later instead.
    for (const argument of aggregate.args) {
      if (argument === when || !tablesIn(argument).has(0)) this.#dimensions.rewrite(argument);
    }
    return decline(`it has no measure for ${shown(aggregate)}`);
  }

  #stored(aggregate: Call): Expr | undefined {
    return this.#byText.get(textOf(aggregate));
  }

  #valueOf(raw: Expr): Input | undefined {
    const column = this.#dimensions.tryRewrite(raw);
    return column && { column, raw };
  }

  /** The same function over dimensions, where that needs no weights. */
  #direct(aggregate: Call): Rewritten | undefined {
    const inputs = aggregate.args.flatMap((argument) => this.#valueOf(argument) ?? []);
    if (!ignoresRepeats.test(aggregate.name) || inputs.length < aggregate.args.length) return undefined;
    return { inputs, value: (columnOf) => ({ ...aggregate, args: inputs.map(columnOf) }) };
  }

  #merged(measure: Measure, more: readonly Input[], argumentType: string): Rewritten | undefined {
    const sources = measure.stored.flatMap((it) => this.#sourceOf(this.#inCube(it) as Call, argumentType) ?? []);
    if (sources.length < measure.stored.length) return undefined;
    return {
      inputs: [...more, ...sources.flatMap(({ input, conditions }) => [input, ...conditions])],
      value: (columnOf) =>
        measure.answer(
          sources.map(({ input, conditions }) => ({
            column: columnOf(input),
            when: allOf([...conditions, ...more].map(columnOf)),
          })),
        ),
    };
  }

  #sourceOf(stored: Call, argumentType: string): Source | undefined {
    const whole = this.#stored(stored);
    if (whole) return { input: { column: whole, raw: stored, isPartial: true }, conditions: [] };
    const { plain, when } = withoutCondition(stored);
    const conditions = conjunctsOf(when).flatMap((it) => this.#valueOf(it) ?? []);
    const earlier = allOf(conjunctsOf(when).filter((it) => !conditions.some(({ raw }) => raw === it)));
    const raw = withCondition(plain, earlier);
    const column = this.#stored(raw) ?? (earlier ? undefined : this.#weighted(plain, argumentType));
    return column && { input: { column, raw, isPartial: true }, conditions };
  }

  /** A count or a sum of dimensions, in which each row of the cuboid counts as often as its raw rows. */
  #weighted({ name, args: [argument] }: Call, type: string): Expr | undefined {
    if (argument && name === 'sum') return this.#termOf(argument, type, true);
    const value = argument && name === 'count' ? this.#dimensions.tryRewrite(argument) : undefined;
    return value && call('multiply', call('isNotNull', value), present(this.#stored(rowCount)));
  }

  /** The sum of an expression over the raw rows for which one row of the cuboid stands. */
  #termOf(expr: Expr, type: string, isWhole = false): Expr | undefined {
    if (isNothing(expr) && !isWhole) return expr;
    const stored = this.#stored(call('sum', expr));
    if (stored) return stored;
    const value = this.#dimensions.tryRewrite(expr);
    const [, precision, scale] = /Decimal\((\d+), (\d+)\)/.exec(type) ?? [];
    const rows = present(this.#stored(rowCount));
    if (value && !precision) return call('multiply', value, rows);
    // A product keeps a decimal's width, and only a narrow one has room to be widened first.
    if (value && isWhole && Number(precision) <= 18)
      return call('multiply', castTo(value, type.replace(/Decimal\(.*?\)/, `Decimal(38, ${scale})`)), rows);
    if (expr.kind !== 'call' || !/^(if|multiIf|caseWithExpression)$/.test(expr.name)) return undefined;
    const firstResult = expr.name === 'caseWithExpression' ? 2 : 1;
    const isResult = (index: number) =>
      index === expr.args.length - 1 || (index >= firstResult && (index - firstResult) % 2 === 0);
    const args = expr.args.map((argument, index) =>
      isResult(index) ? this.#termOf(argument, type) : this.#dimensions.tryRewrite(argument),
    );
    return args.includes(undefined) ? undefined : { ...expr, args: args.map(present) };
  }
}
