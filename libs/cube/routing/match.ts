/** Whether one cuboid can answer a question, and what must hold of the data for that. It depends on schemas alone. */
import { present } from '#common';
import { Declined, decline, renumbered, type StarTable, tableAlias } from '#planner';
import type { Expr } from '#sql';
import { type Cuboid, localTable } from '../cuboid.ts';
import { type CubeModel, shown } from '../model.ts';
import { Aggregates, type Rewritten } from './aggregates.ts';
import type { TimeBound } from './buckets.ts';
import { type Bucketing, Dimensions, Missing } from './dimensions.ts';
import { conditionText, joinedRows, type Pairing, type Rows, unpaired } from './joins.ts';
import type { Question } from './question.ts';

export interface Range {
  readonly bucketing: Bucketing;
  readonly bounds: readonly TimeBound[];
  /** Equal for the ranges of one question that are cut alike. */
  readonly key: string;
}

export interface Match {
  readonly cuboid: Cuboid;
  /** The cube's tables whose joins the cuboid has done for the query. */
  readonly pairing: Pairing;
  placeInQuery(place: number): number;
  /** What a piece must say of the joins that the cube has and the query does not. */
  readonly needs: { readonly uniqueJoins: readonly number[]; readonly keepsRows: boolean };
  /** The cuboid, joined to the query's other tables and filtered by all but the time range. */
  readonly rows: Rows;
  readonly keys: readonly Expr[];
  readonly aggregates: readonly Rewritten[];
  readonly range?: Range;
  readonly derivations: Dimensions['derivations'];
}

/** `natural` is the pairing before any table was left to a later join. */
function needsOf({ star }: Question, { tables }: CubeModel, pairing: Pairing, natural: Pairing): Match['needs'] {
  const losesRows = ({ isLeft }: StarTable, place: number) => {
    const same = natural[place];
    return !isLeft && (same === undefined || present(star.tables[same]).isLeft);
  };
  return {
    uniqueJoins: [...tables.keys()].filter((place) => pairing[place] === undefined),
    keepsRows: tables.some(losesRows),
  };
}

/** `conditions` are the places of its bounds among the question's. */
const rangeKey = ({ grain: { unit, count, zone, type } }: Bucketing, conditions: readonly number[]) =>
  [unit, count, zone, type.name, ...conditions].join();

function attempt(question: Question, model: CubeModel, cuboid: Cuboid, pairing: Pairing, natural: Pairing): Match {
  const { star } = question;
  const placeOf = (place: number) => (pairing.includes(place) ? pairing.indexOf(place) : model.tables.length + place);
  const inCube = (expr: Expr) => renumbered(expr, placeOf);
  const dimensions = new Dimensions(model, cuboid);

  const conditions = star.conditions.map(inCube).map((expr) => ({ expr, text: conditionText(expr) }));
  const absent = model.filter.find((it) => !conditions.some(({ text }) => text === conditionText(it)));
  if (absent) decline(`it holds only the rows where ${shown(absent)}`);
  const keys = model.tables.flatMap(({ on, isLeft }, place) => (pairing[place] === undefined || isLeft ? [] : on));
  const applied = new Set([...model.filter, ...keys].map(conditionText));
  const filter: Expr[] = [];
  const bounds: TimeBound[] = [];
  const bounded: number[] = [];
  let bucketing: Bucketing | undefined;
  for (const [index, { expr, text }] of conditions.entries()) {
    if (applied.has(text)) continue;
    const rewritten = dimensions.tryRewrite(expr);
    const found = rewritten ? undefined : dimensions.boundOf(expr);
    if (found && (bucketing ?? found.bucketing) === found.bucketing) {
      bucketing = found.bucketing;
      bounds.push(found.bound);
      bounded.push(index);
    } else {
      filter.push(rewritten ?? dimensions.rewrite(expr));
    }
  }

  const later = [...star.tables.entries()].flatMap(([place, table]) =>
    pairing.includes(place)
      ? []
      : [[placeOf(place), { ...table, on: table.on.map(inCube).map(dimensions.rewrite) }] as const],
  );
  const aggregates = new Aggregates(cuboid, dimensions, inCube);
  return {
    cuboid,
    pairing,
    placeInQuery: (place) => pairing[place] ?? place - model.tables.length,
    needs: needsOf(question, model, pairing, natural),
    keys: question.keys.map(inCube).map(dimensions.rewrite),
    aggregates: question.asked.map((asked) => aggregates.rewrite(asked)),
    rows: joinedRows(localTable(cuboid.table, tableAlias(0)), 0, new Map(later), filter),
    range: bucketing && { bucketing, bounds, key: rangeKey(bucketing, bounded) },
    derivations: dimensions.derivations,
  };
}

/** A joined table of which the cuboid lacks a column is joined to the cuboid instead, if that has its key. */
export function matchCuboid(question: Question, model: CubeModel, cuboid: Cuboid, natural: Pairing): Match | Declined {
  let first: Declined | undefined;
  for (let pairing = natural; ; ) {
    try {
      return attempt(question, model, cuboid, pairing, natural);
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
      first ??= error;
      if (!(error instanceof Missing) || error.place === 0) return first;
      pairing = unpaired(pairing, model, error.place);
    }
  }
}
