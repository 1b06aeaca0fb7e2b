/** Which cuboids the queries in the log used, and what the others need of a cube. */
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { groupBy, present, QueryError } from '#common';
import { type Cube, cubesIn, type Matcher, type Need, needOf, openCube, routablesOf, unknownValue } from '#cube';
import {
  atTimeThroughout,
  bindQuery,
  Declined,
  isOn,
  isTemporaryDatabase,
  kernelSettings,
  mapDeep,
  mapParameters,
  meaningfulSettingOf,
  starOf,
  unlessDeclined,
  visitDeep,
} from '#planner';
import { parseStatement, type Select, stringLiteral } from '#sql';
import type { LoggedStatement } from '../../query-log.ts';
import type { Desk } from '../layout.ts';

export interface Demand {
  readonly need: Need;
  /** How many logged queries it stands for, and how long they took. */
  readonly queries: number;
  readonly seconds: number;
  /** Whether the router would take it to this cube, once that is built. */
  isAnsweredBy(cube: Cube): Promise<boolean>;
}

export interface Workload {
  readonly demands: readonly Demand[];
  /** By a cuboid's id, when a query last used it. */
  readonly usedMs: ReadonlyMap<string, number>;
}

const statementsMax = 20_000;
const shapesMax = 100;
/** Queries of one shape can still differ in their grain or the length of their range. */
const examplesMax = 4;

const constants = /'(?:[^'\\]|\\.)*'|\b\d[\d.]*/gs;
const secondsOf = (statements: readonly LoggedStatement[]) =>
  statements.reduce((sum, it) => sum + it.durationMs, 0) / 1000;

/** The id of the smallest one that can answer. */
async function cuboidFor(select: Select, cubes: readonly Cube[], matcher: Matcher): Promise<string | undefined> {
  const routables = cubes.length > 0 ? await routablesOf(cubes, matcher) : [];
  const { options = [] } = routables.find((it) => it.select === select) ?? {};
  for (const option of options.toSorted((a, b) => a.match.cuboid.layout.rows - b.match.cuboid.layout.rows))
    if (!((await option.checked(false)) instanceof Declined)) return option.match.cuboid.id;
  return undefined;
}

/** For each SELECT in it that aggregates, the id of a cuboid that can answer, or else what one would need. */
async function analyze(logged: LoggedStatement, cubes: readonly Cube[], desk: Desk) {
  const { snapshot, kernel, router } = desk;
  const { vocabulary } = kernel;
  const statement = parseStatement(logged.sql);
  const settings = logged.settings.map(([name, value]) => ({ name, value: stringLiteral(value) }));
  if (statement.kind !== 'query' || !isOn(settings, 'use_cubes', true)) return [];
  const query = mapDeep(
    mapParameters(statement.query, ({ type }) => unknownValue(type)),
    { select: (it) => ({ ...it, where: it.where && atTimeThroughout(it.where, logged.startMs) }) },
  );
  const bound = bindQuery(query, { snapshot, database: logged.database, settings }, vocabulary);
  const matcher = router.matcherFor(bound, { ...desk, kernelSettings: kernelSettings(settings, vocabulary) });
  if (meaningfulSettingOf(bound, matcher)) return [];

  const selects: Select[] = [];
  visitDeep(bound.query, { select: (it) => selects.push(it) });
  const clocks = { ...matcher, constants: desk.constants, nowMs: logged.startMs };
  const demandOf = async (select: Select) => {
    const star = starOf(select, bound, vocabulary);
    const aggregates = select.groupBy || select.distinct || star.clauses.aggregates.length > 0;
    const cuboid = aggregates ? await cuboidFor(select, cubes, matcher) : undefined;
    if (!aggregates || cuboid) return cuboid;
    const usesNulls = star.tables.some(({ isLeft }) => isLeft) && isOn(settings, 'join_use_nulls', false);
    const need = await needOf(select, star, { vocabulary, usesNulls, clocks });
    return { need, isAnsweredBy: async (cube: Cube) => (await cuboidFor(select, [cube], matcher)) !== undefined };
  };
  return (await Promise.all(selects.map((it) => unlessDeclined(demandOf(it))))).flatMap((it) => it ?? []);
}

export const openCubes = ({ snapshot, kernel }: Desk) =>
  cubesIn(snapshot)
    .map((table) => openCube(table, snapshot, kernel.vocabulary))
    .flatMap((cube) => (cube instanceof QueryError ? [] : cube));

/** A query that the result cache answered counts like any other, since it runs again after each change of its tables. */
export async function workloadOf(log: readonly LoggedStatement[], desk: Desk): Promise<Workload> {
  const usedMs = new Map<string, number>();
  const noteUse = (id: string, { startMs }: LoggedStatement) => usedMs.set(id, Math.max(startMs, usedMs.get(id) ?? 0));
  for (const logged of log) for (const id of logged.cuboids ?? []) noteUse(id, logged);

  const isOfRawRows = ({ kind, error, route, tables }: LoggedStatement) =>
    kind === 'query' &&
    !error &&
    route !== 'cube' &&
    tables.length > 0 &&
    !tables.some(([it]) => isTemporaryDatabase(it));
  const queries = log.filter(isOfRawRows).slice(-statementsMax);
  const costliest = [...groupBy(queries, ({ sql, database }) => `${database} ${sql.replace(constants, '?')}`).values()]
    .map((alike) => ({ alike, seconds: secondsOf(alike) }))
    .sort((a, b) => b.seconds - a.seconds)
    .slice(0, shapesMax);
  const cubes = openCubes(desk);
  const demands: Demand[] = [];
  for (const { alike, seconds } of costliest) {
    const examples = Math.min(examplesMax, alike.length);
    const cached = alike.findLast(({ route }) => route === 'cache');
    for (let index = 0; index < examples; index++) {
      await yieldTurn(undefined, { signal: desk.signal });
      const example = present(alike[Math.floor(((index + 0.5) * alike.length) / examples)]);
      // Its tables may have changed since, or its text was cut short.
      for (const found of (await unlessCallersFault(analyze(example, cubes, desk))) ?? []) {
        if (typeof found !== 'string')
          demands.push({ ...found, queries: alike.length / examples, seconds: seconds / examples });
        else if (cached) noteUse(found, cached);
      }
    }
  }
  return { demands, usedMs };
}

export async function unlessCallersFault<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof QueryError && error.isCallersFault) return undefined;
    throw error;
  }
}
