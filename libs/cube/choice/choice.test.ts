import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { CuboidLayout } from '#catalog';
import { chooseCuboids, type Problem } from './choice.ts';
import { type Estimates, type Sample, SampleEstimates } from './estimates.ts';
import { contains, Lattice, maskOf, placesOf } from './lattice.ts';
import type { Group, Rules } from './rules.ts';
import { sizer, widthOf } from './sizes.ts';

const seeded = { seed: Number(process.env.SEED ?? 1), numRuns: 40 };
const range = (length: number) => [...Array(length).keys()];

/** Each dimension gets a role: left out, free, mandatory, or in one of two hierarchies or two joints. */
const roles = fc.array(fc.constantFrom('out', 'free', 'free', 'must', 'h1', 'h1', 'h2', 'j1', 'j1', 'j2'), {
  minLength: 1,
  maxLength: 8,
});

function groupOf(given: readonly string[]): Group {
  const having = (role: string) => range(given.length).filter((place) => given[place] === role);
  const hierarchies = ['h1', 'h2'].map((role) => having(role).map((place) => [place]));
  const joints = ['j1', 'j2'].map((role) => [having(role)]);
  const chains = [...hierarchies, ...joints, ...having('free').map((place) => [[place]])];
  return { mandatory: having('must'), chains: chains.filter((chain) => chain.flat().length > 0) };
}

function obeys(places: readonly number[], given: readonly string[]): boolean {
  const flags = (role: string) => given.flatMap((it, place) => (it === role ? Number(places.includes(place)) : []));
  const all = (pattern: RegExp, ...names: string[]) => names.every((role) => pattern.test(flags(role).join('')));
  const follows =
    all(/^0*$/, 'out') && all(/^1*$/, 'must') && all(/^1*0*$/, 'h1', 'h2') && all(/^(0*|1*)$/, 'j1', 'j2');
  return places.length > 0 && follows;
}

test('a group has exactly the cuboids that obey its rules', () => {
  const property = fc.property(roles, (given) => {
    const lattice = new Lattice(groupOf(given));
    const every = range(2 ** given.length).map(BigInt);
    const legal = every.filter((mask) => obeys(placesOf(mask), given));
    expect(new Set(lattice.all())).toEqual(new Set(legal));
    expect(lattice.size).toBe(legal.length);
    expect(every.filter((mask) => lattice.has(mask))).toEqual(legal);
    for (const mask of every.filter((it) => it !== 0n && contains(lattice.top, it)))
      expect(lattice.around(mask)).toBe(legal.find((it) => contains(it, mask)));
  });
  fc.assert(property, seeded);
});

function mix(value: number, salt = 0): number {
  let bits = Math.imul(value ^ Math.imul(salt + 1, 0x9e3779b9), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 15), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** Of a table whose columns are functions of a row's number. */
function sampleOf(rows: number, columns: readonly ((row: number) => number)[]): Sample {
  const windowRows = Math.min(1_000_000, rows / 8);
  const oneIn = Math.ceil(windowRows / 2048);
  const taken = range(8).flatMap((window) => {
    const start = Math.floor(((rows - windowRows) * window) / 7);
    const offsets = new Set<number>(oneIn === 1 ? range(windowRows) : []);
    for (let draw = 0; offsets.size < windowRows / oneIn; draw++) offsets.add(mix(draw, window + 500) % windowRows);
    return [...offsets].map((at) => ({ row: start + at, half: 2 * window + Number(at >= windowRows / 2) }));
  });
  return {
    columns: columns.map((column) => Int32Array.from(taken, ({ row }) => mix(column(row), 999))),
    halves: Uint8Array.from(taken, ({ half }) => half),
    rate: 1 / oneIn,
    coverage: (8 * windowRows) / rows,
  };
}

const random = (values: number, salt: number) => (row: number) => mix(row, salt) % values;

describe('estimates over a billion rows', () => {
  const day = (row: number) => Math.floor(row / 400_000);
  const city = random(5000, 2);
  const columns = {
    day,
    month: (row: number) => Math.floor(day(row) / 30),
    era: (row: number) => Math.floor(row / 4e8),
    shop: random(200, 1),
    city,
    country: (row: number) => city(row) % 40,
    user: random(2_000_000, 3),
    id: (row: number) => row,
  };
  const estimates = new SampleEstimates(sampleOf(1e9, Object.values(columns)));
  const mask = (names: string) => maskOf(names.split(' ').map((name) => Object.keys(columns).indexOf(name)));

  test.each([
    ['shop', 200],
    ['day', 2500],
    ['month', 84],
    ['era', 3],
    ['city country', 5000],
    ['shop country', 8000],
    ['shop city', 1_000_000],
    ['day month shop', 500_000],
    ['day city', 12_500_000],
    ['user', 2_000_000],
    ['id shop', 1e9],
  ])('%s has about %d groups', (names, groups) => {
    const ratio = estimates.groupsOf(mask(names)).rows / groups;
    expect(Math.max(ratio, 1 / ratio)).toBeLessThan(3);
  });

  test('a city gives its country, and a key that is seen once gives nothing', () => {
    expect(estimates.dependentsOf(4)).toBe(mask('city country'));
    expect(estimates.dependentsOf(7)).toBe(0n);
  });

  test('every part stores the groups that are all over, and only its own days', () => {
    const bytes = (names: string, parts: number) =>
      sizer(estimates, [{ valueBytes: 8, valuesMax: 1 }], Array(parts).fill(1e9 / parts))(mask(names)).bytes;
    expect(bytes('shop country', 100) / bytes('shop country', 1)).toBeCloseTo(101, -1);
    expect(bytes('day shop', 100) / bytes('day shop', 1)).toBeLessThan(3);
  });
});

test('values that follow a power law are not taken for few', () => {
  const rows = 400_000;
  const columns = [(row: number) => Math.floor(Math.exp((12 * mix(row)) / 2 ** 32)), random(10, 1), random(500, 2)];
  const estimates = new SampleEstimates(sampleOf(rows, columns));
  const ratios = [[0], [0, 1], [0, 2]].map((places) => {
    const groups = new Set<number>();
    for (let row = 0; row < rows; row++) groups.add(places.reduce((key, at) => key * 500 + columns[at](row), 0));
    return estimates.groupsOf(maskOf(places)).rows / groups.size;
  });
  for (const ratio of ratios) expect(Math.max(ratio, 1 / ratio)).toBeLessThan(2);
});

test('a sample of all rows counts exactly', () => {
  const estimates = new SampleEstimates(sampleOf(8000, [(row) => row % 7, (row) => row >> 1]));
  expect([0n, 1n, 2n, 3n].map((mask) => Math.round(estimates.groupsOf(mask).rows))).toEqual([1, 7, 4000, 8000]);
});

test('a set is no larger than its argument has values', () => {
  const measure = { sql: '', type: 'AggregateFunction(uniqExact, String)' };
  expect([widthOf(measure).valuesMax, widthOf(measure, 7).valuesMax]).toEqual([Infinity, 7]);
});

/** Independent dimensions with so many values each. */
function problemOf(rows: number, values: readonly number[], rules: Partial<Rules> = {}): Problem {
  const estimates: Estimates = {
    rawRows: rows,
    groupsOf(mask) {
      const product = placesOf(mask).reduce((all, place) => all * values[place], 1);
      return { rows: Math.min(rows, product), clustering: 0 };
    },
    dependentsOf: () => 0n,
  };
  return {
    rules: { groups: [], cuboids: [], orderBy: [], ...rules },
    dimensions: values.map(() => ({ isTime: false })),
    measures: [{ valueBytes: 8, valuesMax: 1 }],
    estimates,
    leaves: rows === 0 ? [] : range(4).map(() => ({ rows: rows / 4, bytes: 10 * rows })),
    built: [],
  };
}

const setsOf = (problem: Problem) => chooseCuboids(problem).map(({ dimensions }) => dimensions.toSorted().join(''));

describe('the choice', () => {
  test('is the base alone for an empty table, a small one, or a base of few rows', () => {
    expect(setsOf(problemOf(0, [1000, 1000]))).toEqual(['01']);
    expect(setsOf(problemOf(10_000, [1000, 1000], { bytesMax: 1 }))).toEqual(['01']);
    expect(setsOf(problemOf(1e9, [10, 10, 10]))).toEqual(['012']);
    expect(setsOf(problemOf(1e9, []))).toEqual(['']);
  });

  test('is the listed cuboids if there are no groups, whatever they take', () => {
    expect(setsOf(problemOf(1e8, [9, 1e8, 9], { cuboids: [[1, 0], [], [0, 1]], bytesMax: 1 }))).toEqual(['01', '']);
  });

  test('leaves out a base as large as a large table, unless there is nothing else', () => {
    expect(setsOf(problemOf(1e7, [1e7, 20, 30]))).toEqual(['12']);
    expect(setsOf(problemOf(100_000, [1e7, 20, 30]))).toEqual(['012', '12']);
    expect(setsOf(problemOf(2e6, [1e7]))).toEqual(['0']);
  });

  test('sorts by ORDER BY, then by time, then by the number of values', () => {
    const problem = problemOf(1e6, [9, 2, 7, 3, 5], { orderBy: [4] });
    const dimensions = range(5).map((place) => ({ isTime: place === 0 }));
    expect(chooseCuboids({ ...problem, dimensions })[0].dimensions).toEqual([4, 0, 1, 3, 2]);
  });

  test('keeps cuboids that are built, in their order, while they are nearly the best', () => {
    const values = [50, 50, 50, 50, 50];
    const problem = problemOf(1e7, values, { cuboidsMax: 1 });
    const [fresh] = chooseCuboids(problem);
    const other = fresh.dimensions.map((place) => 4 - place);
    expect(maskOf(other)).not.toBe(maskOf(fresh.dimensions));
    expect(chooseCuboids({ ...problem, built: [other] })[0].dimensions).toEqual(other);
    expect(chooseCuboids({ ...problem, built: [[0]] })).toEqual([fresh]);
  });

  test('obeys rules and budgets, and has no cuboid that a parent makes needless', () => {
    const values = fc.array(fc.constantFrom(2, 10, 100, 5000), { minLength: 8, maxLength: 8 });
    const budget = fc.record({
      bytesMax: fc.constantFrom(1e5, 1e7, 1e10),
      cuboidsMax: fc.integer({ min: 1, max: 12 }),
    });
    const property = fc.property(values, fc.array(roles, { maxLength: 3 }), budget, (counts, groups, limits) => {
      const chosen = chooseCuboids(problemOf(1e8, counts, { groups: groups.map(groupOf), ...limits }));
      expect(chosen.length).toBeLessThanOrEqual(limits.cuboidsMax);
      expect(chosen.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThanOrEqual(limits.bytesMax);
      for (const { dimensions, rows } of chosen.filter((it) => it.dimensions.length < 8)) {
        const isLegal = (given: string[]) => obeys(dimensions, [...given, ...Array(8).fill('out')]);
        expect(groups.length === 0 || groups.some(isLegal)).toBe(true);
        const parents = chosen.filter((it) => contains(maskOf(it.dimensions), maskOf(dimensions)));
        for (const parent of parents.filter((it) => it.dimensions !== dimensions))
          expect(parent.rows).toBeGreaterThan(Math.max(4096, 2.9 * rows));
      }
    });
    fc.assert(property, seeded);
  });

  const rowsRead = (chosen: readonly CuboidLayout[], mask: bigint) =>
    Math.min(...chosen.filter(({ dimensions }) => contains(maskOf(dimensions), mask)).map(({ rows }) => rows));

  test('has a cuboid for all that each group allows, before it makes any of that faster', () => {
    const groups = [0, 5, 10].map((first) => groupOf([...Array(first).fill('out'), ...Array(5).fill('free')]));
    const chosen = chooseCuboids(problemOf(1e8, Array(15).fill(30), { groups, cuboidsMax: 4 }));
    expect(groups.map((group) => rowsRead(chosen, new Lattice(group).top))).toEqual(Array(3).fill(30 ** 5));
  });

  test('reads little more than its own rows for each cuboid of groups that allow few', () => {
    const groups = [
      groupOf(['must', 'h1', 'h1', 'h1', 'free', 'j1', 'j1']),
      groupOf(['must', ...Array(6).fill('out'), 'j1', 'j1', 'j1', 'j2', 'j2', 'j2', 'free']),
    ];
    const problem = problemOf(1e10, [2000, 5, 5, 5, 10, 4, 4, 2, 2, 2, 3, 3, 3, 7], { groups });
    const chosen = chooseCuboids(problem);
    for (const mask of groups.flatMap((group) => new Lattice(group).all()))
      expect(rowsRead(chosen, mask)).toBeLessThanOrEqual(Math.max(4096, 3 * problem.estimates.groupsOf(mask).rows));
  });

  test.each([30, 64])('looks at a few hundred cuboids of %d dimensions, and serves each dimension', (count) => {
    const values = range(count).map((place) => [2, 3, 5, 8, 20][place % 5]);
    const real = new SampleEstimates(sampleOf(1e9, values.map(random)));
    const asked = new Set<bigint>();
    const estimates: Estimates = {
      rawRows: real.rawRows,
      groupsOf: (mask) => asked.add(mask) && real.groupsOf(mask),
      dependentsOf: (place) => real.dependentsOf(place),
    };
    const chosen = chooseCuboids({ ...problemOf(1e9, values), estimates });
    expect(asked.size).toBeLessThan(700);
    expect(new Set(chosen.flatMap(({ dimensions }) => dimensions)).size).toBeGreaterThanOrEqual(0.9 * count);
  });
});
