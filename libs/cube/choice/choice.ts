/** Chooses a cube's cuboids: those that its rules name, its base, its whole groups, and then whichever saves most for what it takes. */
import type { CuboidLayout } from '#catalog';
import { present } from '#common';
import { candidatesIn, fewRows, likelyQueries } from './candidates.ts';
import type { Estimates } from './estimates.ts';
import { contains, Lattice, type Mask, maskOf, placesOf } from './lattice.ts';
import { cubeLimits, type Places, type Rules } from './rules.ts';
import { type MeasureWidth, type Size, sizer } from './sizes.ts';

export interface Problem {
  readonly rules: Rules;
  readonly dimensions: readonly { readonly isTime: boolean }[];
  readonly measures: readonly MeasureWidth[];
  readonly estimates: Estimates;
  /** The shares of the fact table that each get a piece: its large parts, and batches of the small ones. */
  readonly leaves: readonly { readonly rows: number; readonly bytes: number }[];
  /** The cuboids that are built already, each in its order. */
  readonly built: readonly Places[];
}

/** A table of this many rows gets its base cuboid whatever the budget. */
export const smallTableRows = 10_000;
/** From here on, a base cuboid must be smaller than the raw rows. */
const largeTableRows = 1_000_000;
/** The budget is the fact table's size, and at least this. */
const defaultBytesMin = 256 << 20;
/** Beside those that are listed, and the base. Each cuboid is a step of every build. */
const defaultCuboids = { min: 8, perGroup: 16, ofGroups: 64 };
/** How many times fewer rows a cuboid must have than the raw data, and than any that has all its dimensions. */
const shrinkMin = { raw: 2, parent: 3 };
/** A cuboid that is built already gives way only to one that is this much better. */
const builtAdvantage = 2;

interface Sized extends Size {
  readonly mask: Mask;
}

interface Budget {
  readonly bytes: number;
  readonly cuboids: number;
}

const total = (numbers: readonly number[]) => numbers.reduce((sum, it) => sum + it, 0);

const fits = (cuboids: readonly Sized[], budget: Budget) =>
  cuboids.length <= budget.cuboids && total(cuboids.map(({ bytes }) => bytes)) <= budget.bytes;

function cuboidsAllowed({ groups, cuboidsMax }: Rules, listed: number): number {
  const { min, perGroup, ofGroups } = defaultCuboids;
  const wanted = total(groups.map((group) => Math.min(new Lattice(group).size, perGroup)));
  const chosen = Math.max(min + groups.length, 1 + Math.min(wanted, ofGroups));
  return cuboidsMax ?? Math.min(cubeLimits.cuboidsMax, listed + chosen);
}

const makesNeedless = (parent: Sized, cuboid: Sized) =>
  contains(parent.mask, cuboid.mask) && (parent.rows <= fewRows || parent.rows < shrinkMin.parent * cuboid.rows);

/** `fixed`, and as many more as help. A query costs the rows of the smallest cuboid that has its dimensions. */
function greedily(
  fixed: readonly Sized[],
  lattices: readonly Lattice[],
  sized: (mask: Mask) => Sized,
  budget: Budget,
  { estimates, built }: Problem,
  factRows: number,
): readonly Sized[] {
  const kept = built.map(maskOf).filter((mask) => lattices.some((lattice) => lattice.has(mask)));
  const queries = likelyQueries(lattices);
  const candidates = [...new Set([...kept, ...candidatesIn(lattices, estimates)])]
    .map(sized)
    .filter(({ rows }) => rows * shrinkMin.raw <= factRows)
    .map((cuboid) => ({
      ...cuboid,
      answers: [...queries.keys()].filter((at) => contains(cuboid.mask, present(queries[at]).dimensions)),
      // It takes a share of both budgets.
      price: (cuboid.bytes / budget.bytes + 1 / budget.cuboids) / (kept.includes(cuboid.mask) ? builtAdvantage : 1),
    }));
  const costs = queries.map(() => factRows);
  const lowerCosts = ({ mask, rows }: Sized) => {
    for (const [at, { dimensions }] of queries.entries())
      if (contains(mask, dimensions)) costs[at] = Math.min(present(costs[at]), Math.max(rows, fewRows));
  };
  const worthOf = ({ answers, rows, price }: (typeof candidates)[number]) => {
    const saved = (at: number) => Math.max(0, present(costs[at]) - Math.max(rows, fewRows));
    return answers.reduce((sum, at) => sum + present(queries[at]).weight * saved(at), 0) / price;
  };
  const bestOf = (some: typeof candidates) => {
    const worths = some.map(worthOf);
    return some[worths.indexOf(Math.max(Number.MIN_VALUE, ...worths))];
  };

  let chosen = fixed;
  fixed.forEach(lowerCosts);
  for (let open = candidates; chosen.length < budget.cuboids; ) {
    const room = budget.bytes - total(chosen.map(({ bytes }) => bytes));
    open = open.filter((it) => it.bytes <= room && !chosen.some((parent) => makesNeedless(parent, it)));
    // With its whole group, every query that the rules allow has a cuboid.
    const best = bestOf(open.filter(({ mask }) => lattices.some(({ top }) => top === mask))) ?? bestOf(open);
    if (!best) break;
    chosen = [...chosen.filter((it) => fixed.includes(it) || !makesNeedless(best, it)), best];
    lowerCosts(best);
  }
  return chosen;
}

function chosenSets(problem: Problem): readonly Sized[] {
  const { rules, dimensions, estimates, measures, leaves } = problem;
  const leafRows = leaves.map(({ rows }) => rows);
  const sizeOf = sizer(estimates, measures, leafRows);
  const sized = (mask: Mask): Sized => ({ mask, ...sizeOf(mask) });
  const listed = [...new Set(rules.cuboids.map(maskOf))].map(sized);
  if (listed.length > 0 && rules.groups.length === 0) return listed;

  const budget = {
    bytes: rules.bytesMax ?? Math.max(defaultBytesMin, total(leaves.map(({ bytes }) => bytes))),
    cuboids: cuboidsAllowed(rules, listed.length),
  };
  const factRows = total(leafRows);
  const places = [...dimensions.keys()];
  const base = sized(maskOf(places));
  const withBase = listed.some(({ mask }) => mask === base.mask) ? listed : [...listed, base];
  const baseFits = fits(withBase, factRows <= smallTableRows ? { ...budget, bytes: Infinity } : budget);
  if (baseFits && (factRows <= smallTableRows || base.rows <= fewRows)) return withBase;

  const groups = rules.groups.length > 0 ? rules.groups : [{ mandatory: [], chains: places.map((it) => [[it]]) }];
  const lattices = groups.map((group) => new Lattice(group));
  const isBaseUseful = factRows < largeTableRows || base.rows * shrinkMin.raw <= factRows;
  const chosen = greedily(baseFits && isBaseUseful ? withBase : listed, lattices, sized, budget, problem, factRows);
  return chosen.length === 0 && baseFits ? withBase : chosen;
}

/** Dashboards filter on time. After that, dimensions with few values leave long runs for those that follow. */
function inSortOrder(mask: Mask, { rules, dimensions, estimates, built }: Problem): Places {
  const places = placesOf(mask);
  const leading = rules.orderBy.filter((place) => places.includes(place));
  const same = built.find((order) => maskOf(order) === mask && leading.every((place, at) => order[at] === place));
  const isTime = (place: number) => Number(present(dimensions[place]).isTime);
  const valuesOf = (place: number) => estimates.groupsOf(maskOf([place])).rows;
  const others = places.filter((place) => !leading.includes(place));
  return same ?? [...leading, ...others.sort((a, b) => isTime(b) - isTime(a) || valuesOf(a) - valuesOf(b))];
}

/** Those with most dimensions come first. It is empty if the budget has room for none. */
export function chooseCuboids(problem: Problem): CuboidLayout[] {
  return chosenSets(problem)
    .map(({ mask, rows, bytes }) => ({ dimensions: inSortOrder(mask, problem), rows, bytes }))
    .sort((a, b) => b.dimensions.length - a.dimensions.length);
}
