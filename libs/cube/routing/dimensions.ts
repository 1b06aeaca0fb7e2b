/** Writes expressions over a cube's raw rows as expressions over one cuboid's dimensions. */
import { present } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import { columnOf, columnParts, Declined } from '#planner';
import { type Expr, mapChildren } from '#sql';
import type { Cuboid } from '../cuboid.ts';
import type { CubeModel } from '../model.ts';
import { boundIn } from './bounds.ts';
import type { TimeBound } from './buckets.ts';
import { followsFrom, type Grain, grainOf, isBucketing, lengthOf, startOf } from './grains.ts';
import { textOf } from './text.ts';

/** The cuboid lacks a column of the cube's table at `place`. */
export class Missing extends Declined {
  readonly place: number;

  constructor(place: number, name: string) {
    super(`it needs ${name}`);
    this.place = place;
  }
}

/** A dimension that puts the values of a time column into buckets. */
export interface Bucketing {
  readonly grain: Grain;
  /** Its column in the cuboid. */
  readonly value: Expr;
  readonly type: ScalarType;
}

/** In a rewritten query the cuboid takes the place of the fact table. */
export const cuboidColumn = (name: string) => columnOf(0, name);

export class Dimensions {
  /** The grains that were taken from buckets, which is right only in aligned zones and plain years. */
  readonly derivations: { readonly bucket: Grain; readonly grain: Grain }[] = [];
  readonly #model: CubeModel;
  readonly #byText: ReadonlyMap<string, Expr>;
  /** Finest first. */
  readonly #bucketings: readonly Bucketing[];

  constructor(model: CubeModel, { dimensions }: Cuboid) {
    this.#model = model;
    this.#byText = new Map(dimensions.map(({ sql, name }) => [sql, cuboidColumn(name)]));
    const bucketings = dimensions.flatMap(({ expr, name, type: typeName }) => {
      const [grain, type] = [grainOf(expr, this.#typeOf), scalarType(typeName)];
      // A time cannot name the last days that a date has.
      const fits = type && !(type.family === 'dateTime' && grain?.type.family === 'date');
      return grain && fits && isBucketing(grain) ? { grain, type, value: cuboidColumn(name) } : [];
    });
    this.#bucketings = bucketings.sort((a, b) => lengthOf(a.grain) - lengthOf(b.grain));
  }

  /** A left join gives its table's columns other values and types than they have in it. */
  readonly #typeOf = (column: Expr): ScalarType | undefined => {
    const { place, name } = present(columnParts(column));
    const joined = this.#model.tables[place];
    return joined?.isLeft
      ? undefined
      : scalarType(joined?.table.schema.columns.find((it) => it.name === name)?.type ?? '');
  };

  /** Throws `Missing`. Columns of tables that are not the cube's stay as they are. */
  readonly rewrite = (expr: Expr): Expr => {
    if (expr.kind === 'literal') return expr;
    const known = this.#byText.get(textOf(expr)) ?? this.#fromBucket(expr);
    if (known) return known;
    const column = columnParts(expr);
    if (column && column.place < this.#model.tables.length) throw new Missing(column.place, column.name);
    return mapChildren(expr, this.rewrite);
  };

  tryRewrite(expr: Expr): Expr | undefined {
    try {
      return this.rewrite(expr);
    } catch (error) {
      if (error instanceof Missing) return undefined;
      throw error;
    }
  }

  /** For a condition that compares a bucketed time column with a constant. */
  boundOf(condition: Expr): { bucketing: Bucketing; bound: TimeBound } | undefined {
    const bounded = boundIn(condition);
    const [bucketing] = bounded ? this.#bucketingsOf(bounded.column) : [];
    if (!bounded || !bucketing) return undefined;
    this.derivations.push({ bucket: bucketing.grain, grain: bucketing.grain });
    return { bucketing, bound: bounded.bound };
  }

  #bucketingsOf(column: Expr): Bucketing[] {
    const text = textOf(column);
    return this.#bucketings.filter(({ grain }) => textOf(grain.column) === text);
  }

  #fromBucket(expr: Expr): Expr | undefined {
    const grain = grainOf(expr, this.#typeOf);
    const found = grain && this.#bucketingsOf(grain.column).findLast((it) => followsFrom(grain, it.grain));
    if (!found || this.#byText.has(textOf(grain.column))) return undefined;
    this.derivations.push({ bucket: found.grain, grain });
    const start = startOf(found.grain, found.value, found.type);
    const swap = (node: Expr): Expr => (node === grain.column ? start : mapChildren(node, swap));
    return swap(expr);
  }
}
