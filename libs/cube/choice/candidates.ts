/** The cuboids that are worth a look, and the queries that they are judged by. Both lists are bounded. */
import { hash } from 'node:crypto';
import { present } from '#common';
import type { Estimates } from './estimates.ts';
import { type Lattice, type Mask, maskOf, placesOf } from './lattice.ts';

/** Over all groups. Each costs a pass over the sample. */
const candidatesMax = 512;
const queriesMax = 1024;
/** How often a query is taken to use no dimension, one, two, and so on. */
const queryWeights = [0.05, 0.25, 0.3, 0.2, 0.1, 0.05];
const wholeGroupWeight = 0.05;
/** For all the cuboids of a group whose rules leave so few that each was meant. */
const allowed = { weight: 0.5, countMax: 64 };

/** A cuboid this small is read in about the time that a query takes anyway. */
export const fewRows = 4096;

/** The same for the same seed, so that a cube's plan depends on its data alone. */
function shuffled(places: readonly number[], seed: string): number[] {
  const ranks = hash('sha512', seed, 'buffer');
  return places.toSorted((a, b) => present(ranks[a % ranks.length]) - present(ranks[b % ranks.length]));
}

export interface LikelyQuery {
  readonly dimensions: Mask;
  readonly weight: number;
}

/** Every dimension is in about as many of each size. */
function queriesIn(lattice: Lattice, countMax: number): LikelyQuery[] {
  const { top, size: cuboids } = lattice;
  const places = placesOf(top);
  const ofSize = (weight: number, size: number) => {
    const found = new Set<Mask>(size === 0 ? [0n] : []);
    const rounds = size > 1 ? Math.ceil((countMax * size) / places.length) : size;
    for (let round = 0; round < Math.min(rounds, countMax); round++) {
      const order = shuffled(places, `${size} ${round}`);
      for (let end = size; end <= order.length; end += size) found.add(maskOf(order.slice(end - size, end)));
    }
    return [...found].map((dimensions) => ({ dimensions, weight: weight / found.size }));
  };
  const meant = cuboids <= allowed.countMax ? lattice.all() : [];
  return [
    ...queryWeights.flatMap(ofSize),
    ...meant.map((dimensions) => ({ dimensions, weight: allowed.weight / cuboids })),
    { dimensions: top, weight: wholeGroupWeight },
  ];
}

export const likelyQueries = (lattices: readonly Lattice[]) =>
  lattices.flatMap((lattice) => queriesIn(lattice, Math.ceil(queriesMax / lattices.length / queryWeights.length)));

/** Again and again, cuts the group's dimensions into runs whose cuboids stay below some size. */
function packed(lattice: Lattice, estimates: Estimates, countMax: number): Mask[] {
  const rowsOf = (mask: Mask) => estimates.groupsOf(mask).rows;
  const places = placesOf(lattice.top & ~lattice.bottom);
  const fewestFirst = places.toSorted((a, b) => rowsOf(maskOf([a])) - rowsOf(maskOf([b])));
  const withPlace = (mask: Mask, place: number) => {
    const needed = lattice.around(mask | maskOf([place]));
    const free = needed | (estimates.dependentsOf(place) & lattice.top);
    return lattice.has(free) ? free : needed;
  };
  const sizes = [fewRows];
  while (present(sizes[0]) * 16 < rowsOf(lattice.top)) sizes.unshift(present(sizes[0]) * 8);

  const found = new Set([lattice.top, ...places.map((place) => withPlace(0n, place))]);
  for (let round = 0; found.size < countMax && round < countMax; round++) {
    const rowsMax = present(sizes[round % sizes.length]);
    let run = 0n;
    for (const place of round < sizes.length ? fewestFirst : shuffled(places, String(round))) {
      const longer = withPlace(run, place);
      found.add(longer);
      if (found.size >= countMax) break;
      run = rowsOf(longer) <= rowsMax ? longer : withPlace(0n, place);
    }
  }
  return [...found];
}

export function candidatesIn(lattices: readonly Lattice[], estimates: Estimates): Mask[] {
  const countMax = candidatesMax / lattices.length;
  return lattices.flatMap((lattice) =>
    lattice.size <= countMax ? lattice.all() : packed(lattice, estimates, countMax),
  );
}
