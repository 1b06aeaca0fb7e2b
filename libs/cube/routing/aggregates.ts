/** Writes a query's aggregates as aggregates over one cuboid's rows. */
import { present } from '#common';
import { castTo, decline, tablesIn } from '#planner';
import { type Call, call, conjunctsOf, type Expr, printExpr } from '#sql';
import { allOf, type Cuboid } from '../cuboid.ts';
import { type Partials, rolledUp, rowCount, withCondition, withoutCondition } from '../measures.ts';
import { cuboidColumn, type Dimensions } from './dimensions.ts';
import type { Asked } from './question.ts';

export interface Rewritten {
  readonly value: Expr;
  /** For each stored aggregate of its measure, one that gives the same over the cuboid's rows. */
  readonly partials: readonly Expr[];
}

/** These give the same however often a row is repeated. */
const ignoresRepeats =
  /^(min|max|any|anyLast|argMin|argMax|countDistinct|uniq(Exact|Combined(64)?|HLL12|Theta|UpTo)?|groupUniqArray|groupBit(And|Or|map))(If)?$/;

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

  rewrite(asked: Asked): Rewritten {
    const aggregate = this.#inCube(asked.aggregate) as Call;
    const stored = asked.measure.stored.map((it) => this.#inCube(it) as Call);
    const direct = this.#direct(aggregate, stored);
    if (direct) return direct;
    const partials = stored.map((it) => this.#partialsOf(it, asked.argumentType ?? ''));
    if (partials.includes(undefined)) {
      // A table that has what is missing may be joined later instead.
      if (/^(count|sum|avg)(If)?$/.test(aggregate.name) || ignoresRepeats.test(aggregate.name)) this.#blame(aggregate);
      decline(`it has no measure for ${shown(aggregate)}`);
    }
    return {
      value: asked.measure.answer(partials.map(present)),
      partials: stored.map((it, index) => rolledUp(it, present(partials[index]))),
    };
  }

  #blame(aggregate: Call): void {
    const { when } = withoutCondition(aggregate);
    for (const argument of aggregate.args)
      if (argument === when || !tablesIn(argument).has(0)) this.#dimensions.rewrite(argument);
  }

  #stored(aggregate: Call): Expr | undefined {
    return this.#byText.get(printExpr(aggregate));
  }

  /** The same function over the cuboid's rows, where that needs no weights. */
  #direct(aggregate: Call, stored: readonly Call[]): Rewritten | undefined {
    if (!ignoresRepeats.test(aggregate.name)) return undefined;
    const { plain } = withoutCondition(aggregate);
    const extreme = /^(min|max)$/.test(plain.name) ? this.#stored(plain) : undefined;
    const over = (it: Call) => {
      const args = it.args.map((argument, index) => (index === 0 && extreme) || this.#dimensions.tryRewrite(argument));
      return args.includes(undefined) ? undefined : { ...it, args: args.map(present) };
    };
    const [value, ...partials] = [aggregate, ...stored].map(over);
    return value && !partials.includes(undefined) ? { value, partials: partials.map(present) } : undefined;
  }

  #partialsOf(stored: Call, argumentType: string): Partials | undefined {
    const column = this.#stored(stored);
    if (column) return { column };
    // Of its condition, what is about dimensions can be left until now.
    const { plain, when } = withoutCondition(stored);
    const conjuncts = conjunctsOf(when).map((it) => ({ it, later: this.#dimensions.tryRewrite(it) }));
    const earlier = allOf(conjuncts.flatMap(({ it, later }) => (later ? [] : it)));
    const found = this.#stored(withCondition(plain, earlier));
    const later = conjuncts.flatMap((conjunct) => conjunct.later ?? []);
    if (found) return { column: found, when: allOf(later) };

    const rows = this.#stored(withCondition(rowCount, earlier));
    const [argument] = plain.args;
    if (!argument) return undefined;
    if (plain.name === 'count') {
      const value = this.#dimensions.tryRewrite(argument);
      return rows && value && { column: rows, when: allOf([...later, call('isNotNull', value)]) };
    }
    const term = plain.name === 'sum' && !earlier ? this.#termOf(argument, argumentType, true) : undefined;
    return term && { column: term, when: allOf(later) };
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
    if (expr.kind !== 'call' || !/^(if|multiIf)$/.test(expr.name)) return undefined;
    const args = expr.args.map((argument, index) =>
      index % 2 === 0 && index < expr.args.length - 1
        ? this.#dimensions.tryRewrite(argument)
        : this.#termOf(argument, type),
    );
    return args.includes(undefined) ? undefined : { ...expr, args: args.map(present) };
  }
}

export const shown = (expr: Expr) => printExpr(expr).replace(/`_t\d+`\.|`/g, '');
