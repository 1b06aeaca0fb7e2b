import { expect, test } from 'vitest';
import { randomOf, rounds, seed } from '../../../../tests/support/random.ts';
import { Churn } from './churn.ts';
import { PlanningPace } from './planning-pace.ts';
import { ripe } from './policy.ts';
import { settlingMs } from './rollups.ts';
import { sparingCubes } from './sparing-merges.ts';
import { ModelCube } from './testing/model-cube.ts';

const times = <T>(length: number, make: () => T) => Array.from({ length }, make);
const piecesRead = (cube: ModelCube) => cube.survey().holdings.map(({ top }) => top.pieces.length);
const uncovered = (cube: ModelCube) => cube.survey().holdings.flatMap(({ top }) => top.uncovered);

function expectEachRowOnce(cube: ModelCube) {
  const all = cube.contentsOf(cube.factParts).join();
  for (const { top, leaves } of cube.survey().holdings)
    for (const cover of [top, leaves]) expect(cube.contentsOf([...cover.pieces, ...cover.uncovered]).join()).toBe(all);
}

test.each([false, true])('every cover has each row once, and builds come to rest (budget: %s)', (hasBudget) => {
  let [rollups, outdated] = [0, 0];
  for (let round = 0; round < rounds(15); round++) {
    const { below, pick, oneOf, chance } = randomOf(seed * 1000 + round);
    const cube = new ModelCube(pick([1e9, 300_000, 50_000]), 20_000, 10);
    if (hasBudget) cube.bytesMax = pick([1000, 300_000, 2_000_000, 10_000_000]);
    const [first, ...others] = cube.cuboids;
    const underWay = [];
    const insert = () => cube.insert(pick([1, 1, 1000, 60_000, 120_000, 1_000_000]));
    const start = () =>
      underWay.push(...cube.due({ syncBlock: chance(30) ? cube.lastBlock : undefined }).map((it) => cube.build(it)));
    const finish = () => cube.commit(underWay.splice(below(underWay.length + 1), 1).flat());
    const merge = () => {
      const at = below(cube.factParts.length);
      cube.merge(cube.factParts.slice(at, at + 1 + below(4)), chance(90));
    };
    const seldom = () =>
      oneOf<unknown>(
        () => cube.mutate(pick(cube.factParts)),
        () => cube.factParts.length > 1 && cube.drop(pick(cube.factParts)),
        () => (cube.cuboids = [first, ...others.filter(() => chance(70))]),
        () => chance(30) && cube.changeJoined(),
        () => (cube.nowMs += settlingMs),
        () => cube.settle(),
      );
    insert();
    for (let step = 0; step < 120; step++) {
      oneOf<unknown>(insert, insert, start, finish, finish, merge, seldom);
      cube.nowMs += below(2000);
      expectEachRowOnce(cube);
      expect(cube.bytes).toBeLessThanOrEqual(cube.bytesMax);
      const survey = cube.survey();
      rollups += survey.holdings.filter(({ top, leaves }) => top.pieces.length < leaves.pieces.length).length;
      outdated += survey.holdings.flatMap(({ top }) => survey.outdatedIn(top)).length;
    }
    const isFull = cube.sync();
    expectEachRowOnce(cube);
    expect(isFull && !hasBudget).toBe(false);
    if (isFull) continue;
    expect(uncovered(cube)).toEqual([]);
    const today = cube.factParts.map(({ id }) => id);
    const read = cube.survey().holdings.flatMap(({ top }) => top.pieces);
    expect(read.flatMap(({ sources }) => sources).filter((id) => !today.includes(id))).toEqual([]);
    if (cube.cuboids.at(-1).rows === 10) expect(piecesRead(cube).at(-1)).toBe(1);
  }
  expect(Math.min(rollups, outdated)).toBeGreaterThan(100);
});

test('small parts wait until they are old, many or large together', () => {
  const leavesAfter = (fill: (cube: ModelCube) => unknown) => {
    const cube = new ModelCube(100);
    cube.insert(10);
    fill(cube);
    return cube.due().map(({ sources }) => sources.length);
  };
  expect(leavesAfter(() => {})).toEqual([]);
  expect(leavesAfter((cube) => cube.insert(ripe.rows))).toEqual([1]);
  expect(leavesAfter((cube) => (cube.nowMs += ripe.ageMs))).toEqual([1]);
  expect(leavesAfter((cube) => times(ripe.parts - 1, () => cube.insert(1)))).toEqual([ripe.parts]);
  expect(leavesAfter((cube) => times(2, () => cube.insert(ripe.rows / 2)))).toEqual([3]);
});

test('thousands of small parts take a few commits', () => {
  const cube = new ModelCube(1000, 10);
  times(2000, () => cube.insert(100));
  cube.sync();
  expect(piecesRead(cube)).toEqual([1, 1]);
  expect(cube.commits).toBeLessThan(20);
});

test('a query reads few pieces while large parts keep coming', () => {
  const cube = new ModelCube(200_000, 10);
  for (let count = 0; count < 100; count++) {
    cube.insert(1_000_000);
    cube.settle();
    expect(Math.max(...piecesRead(cube))).toBeLessThanOrEqual(3);
  }
  expect(cube.readRows).toBe(100_000_000);
});

test('a merge reads no raw rows, and a delete only those of its part', () => {
  const cube = new ModelCube(1000, 10);
  const parts = times(20, () => cube.insert(1_000_000));
  cube.sync();
  cube.readRows = 0;
  cube.merge(parts.slice(0, 8));
  expect(piecesRead(cube)).toEqual([1, 1]);
  cube.settle();
  const { rows } = cube.mutate(parts[10]);
  cube.settle();
  expect([cube.readRows, piecesRead(cube), cube.pieces.length]).toEqual([rows, [1, 1], 2 * 14]);
});

test('large pieces that would not shrink are stored once', () => {
  const cube = new ModelCube(1e9, 10);
  times(10, () => cube.insert(1_000_000));
  cube.sync();
  expect([piecesRead(cube), cube.pieces.length]).toEqual([[10, 1], 21]);
});

test('a tight budget costs the leaves beneath rollups, and not the cover', () => {
  const cube = new ModelCube(100_000);
  cube.bytesMax = 500_000;
  times(40, () => cube.insert(1_000_000));
  expect(cube.sync()).toBe(false);
  expect([uncovered(cube), cube.readRows < 80_000_000]).toEqual([[], true]);
});

test('a sync leaves later rows alone, but follows earlier ones into a merge', () => {
  const cube = new ModelCube(10);
  const early = cube.insert(1);
  const syncBlock = cube.lastBlock;
  const merged = cube.merge([early, cube.insert(1)]);
  cube.insert(1_000_000);
  expect(cube.due({ syncBlock }).map(({ sources }) => sources)).toEqual([[merged]]);
});

function mergeOfAll({ factParts, pieces, nowMs }: ModelCube, ...syncBlocks: number[]) {
  const interests = [{ sources: new Set(pieces.flatMap(({ sources }) => sources)), syncBlocks }];
  return sparingCubes(factParts, factParts, () => false, { interests, nowMs });
}

test('merges keep young parts that await pieces apart from those that have them', () => {
  const cube = new ModelCube(10);
  const covered = times(7, () => cube.insert(1));
  cube.sync();
  const young = [cube.insert(1)];
  expect(mergeOfAll(cube)).toBeUndefined();
  young.push(...times(7, () => cube.insert(1)));
  expect(mergeOfAll(cube)).toEqual(young);
  cube.nowMs += settlingMs;
  expect(mergeOfAll(cube)).toEqual([...covered, ...young]);
});

test('merges wait for the pieces of large parts, and of those that a sync is about', () => {
  const cube = new ModelCube(10);
  const small = times(16, () => cube.insert(1));
  expect(mergeOfAll(cube)).toEqual(small);
  expect(mergeOfAll(cube, 8)).toEqual(small.slice(8));
  const large = cube.insert(ripe.rows);
  expect(mergeOfAll(cube)).toEqual(small);
  cube.sync();
  expect(mergeOfAll(cube, cube.lastBlock)).toEqual([...small, large]);
});

test('planning takes a twentieth of the time, however many cubes are due', () => {
  const pace = new PlanningPace();
  const [planMs, endMs] = [10, 100_000];
  let spentMs = 0;
  for (let nowMs = 0; nowMs < endMs; nowMs += 100) {
    for (let cube = 0; cube < 100 && pace.allows(nowMs); cube++) {
      pace.spend(nowMs, nowMs + planMs);
      [nowMs, spentMs] = [nowMs + planMs, spentMs + planMs];
    }
  }
  expect(spentMs / endMs).toBeCloseTo(0.05, 2);
});

test('a joined table that keeps changing stops builds, until it is still', () => {
  const churn = new Churn();
  const [tickMs, buildMs, changeMs, endMs] = [100, 20_000, 30_000, 3_600_000];
  let [spentMs, doneMs, isBuilding] = [0, 0, false];
  for (let nowMs = 0; nowMs < endMs; nowMs += tickMs) {
    if (nowMs % changeMs === 0) doneMs = 0;
    churn.see(String(Math.floor(nowMs / changeMs)), isBuilding, nowMs);
    isBuilding = doneMs < buildMs && churn.isQuiet(nowMs);
    if (isBuilding) [spentMs, doneMs] = [spentMs + tickMs, doneMs + tickMs];
  }
  expect(spentMs).toBeLessThanOrEqual(5 * buildMs);
  expect(churn.isQuiet(endMs + 2 * changeMs)).toBe(true);
});
