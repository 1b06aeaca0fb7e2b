/** Turns the needs of logged queries into cubes that are worth having. */
import type { Table, TableSchema } from '#catalog';
import { groupBy, present, rowsIn } from '#common';
import {
  cuboidsOf,
  definitionFor,
  maskOf,
  placesOf,
  rowsRead,
  sharedCuboids,
  sizer,
  smallTableRows,
  starKeyOf,
  withoutCoarser,
} from '#cube';
import { distinct } from '#planner';
import { type CubeDefinition, type Expr, printCube, printExpr } from '#sql';
import { type Desk, plannedSchema, studyCube } from '../layout.ts';
import { type Demand, unlessCallersFault } from './workload.ts';

export interface Proposal {
  readonly fact: Table;
  readonly definition: CubeDefinition;
  readonly schema: TableSchema;
  /** How many logged queries it would have answered, and how long they took. */
  readonly queries: number;
  readonly seconds: number;
  /** How many times fewer rows it has for them than the fact table. */
  readonly gain: number;
  readonly bytes: number;
}

const repeatsMin = 3;
const gainMin = 8;
/** Each costs two samples of its fact table. */
const starsMax = 8;
const perCubeMax = { needs: 24, dimensions: 48, aggregates: 64 };

const total = <T>(items: readonly T[], of: (item: T) => number) => items.reduce((sum, it) => sum + of(it), 0);
const secondsOf = (demands: readonly Demand[]) => total(demands, ({ seconds }) => seconds);
const factOf = ({ need }: Demand) => present(need.tables[0]).table;
const dimensionsOf = (demands: readonly Demand[]) => distinct(demands.flatMap(({ need }) => need.dimensions));
const needsOf = (demands: readonly Demand[]) => demands.map(({ need }) => need);

/** Adds up those that are the same, and keeps the costliest of the repeated ones that fit one cube. */
function repeatedIn(demands: readonly Demand[]): Demand[] {
  const keyOf = ({ need }: Demand) => JSON.stringify([...need.dimensions, ...need.aggregates].map(printExpr).sort());
  const summed = [...groupBy(demands, keyOf).values()].map((same) => ({
    ...present(same[0]),
    queries: total(same, ({ queries }) => queries),
    seconds: secondsOf(same),
  }));
  const fits = (some: readonly Demand[]) =>
    some.length <= perCubeMax.needs &&
    dimensionsOf(some).length <= perCubeMax.dimensions &&
    distinct(some.flatMap(({ need }) => need.aggregates)).length <= perCubeMax.aggregates;
  const kept: Demand[] = [];
  for (const demand of summed.sort((a, b) => b.seconds - a.seconds))
    if (Math.round(demand.queries) >= repeatsMin && fits([...kept, demand])) kept.push(demand);
  return kept;
}

/** Tries a cube of all that is asked, and then leaves out what it would not answer or would hardly speed up. */
async function proposalFor(demands: readonly Demand[], desk: Desk): Promise<Proposal[]> {
  const dimensions = dimensionsOf(demands);
  const trial = definitionFor(needsOf(demands), [dimensions]);
  const { cube, layout, problem } = await studyCube(trial, printCube(trial), desk, true);
  const base = { dimensions: [...dimensions.keys()], rows: 0, bytes: 0 };
  const opened = {
    ...cube,
    cuboids: cuboidsOf({ id: 'trial', database: '' }, cube.model, { ...layout, cuboids: [base] }),
  };

  const sized = sizer(problem.estimates, problem.measures, []);
  const rowsOf = (mask: bigint) => Math.max(1, sized(mask).rows);
  const texts = dimensions.map(printExpr);
  const maskFor = ({ need }: Demand) => maskOf(need.dimensions.map((it) => texts.indexOf(printExpr(it))));
  const served: Demand[] = [];
  for (const demand of demands)
    if (gainMin * rowsOf(maskFor(demand)) <= layout.factRows && (await demand.isAnsweredBy(opened)))
      served.push(demand);
  if (served.length === 0) return [];

  const masks = sharedCuboids(served.map(maskFor), rowsOf);
  const exprsOf = (mask: bigint): Expr[] => withoutCoarser(placesOf(mask).map((place) => present(dimensions[place])));
  const definition = definitionFor(needsOf(served), masks.map(exprsOf));
  const schema = await plannedSchema(definition, desk);
  const queries = total(served, (it) => it.queries);
  const rows = total(served, (it) => it.queries * rowsRead(maskFor(it), masks, rowsOf)) / queries;
  const bytes = total(present(schema.layout).cuboids, (it) => it.bytes);
  const fact = factOf(present(served[0]));
  return [{ fact, definition, schema, queries, seconds: secondsOf(served), gain: layout.factRows / rows, bytes }];
}

/** A need that no cube can meet must not spoil it for the others. */
async function proposalsFor(demands: readonly Demand[], desk: Desk): Promise<Proposal[]> {
  const together = await unlessCallersFault(proposalFor(demands, desk));
  if (together || demands.length === 1) return together ?? [];
  const half = Math.ceil(demands.length / 2);
  return [...(await proposalsFor(demands.slice(0, half), desk)), ...(await proposalsFor(demands.slice(half), desk))];
}

/** Those that would have saved most time come first. */
export async function proposalsIn(all: readonly Demand[], desk: Desk): Promise<Proposal[]> {
  const demands = all.filter((it) => rowsIn(factOf(it).parts) >= smallTableRows);
  const stars = [...groupBy(demands, ({ need }) => starKeyOf(need)).values()]
    .map(repeatedIn)
    .filter(({ length }) => length > 0)
    .sort((a, b) => secondsOf(b) - secondsOf(a));
  const proposals: Proposal[] = [];
  for (const star of stars.slice(0, starsMax)) proposals.push(...(await proposalsFor(star, desk)));
  return proposals.sort((a, b) => b.seconds - a.seconds);
}
