/** What EXPLAIN says of each cube over a table that the query reads. */
import { present, QueryError, rowsIn } from '#common';
import { type Choice, type Option, openCube } from '#cube';
import { findTableById } from '#planner';
import { type Query, toByteString } from '#sql';
import type { Context } from '../context.ts';
import type { Planned } from '../statements/plan.ts';
import { usesCubes } from './route.ts';
import { planRouted } from './route-plan.ts';

function described({ option, coverage, buckets }: Choice): string {
  const { cuboid, rows } = option.match;
  const { table, uncovered, rest } = coverage;
  return [
    `cuboid ${cuboid.name}, ${rowsIn(table.parts)} rows in ${table.parts.length} parts`,
    rows.joins && `joined to ${rows.joins.length} tables`,
    uncovered.length > 0 &&
      `${uncovered.length} unbuilt parts of ${rowsIn(uncovered)} rows ${rest ? 'read raw' : 'aggregated once and kept'}`,
    buckets?.hasEdges && 'the edges of the time range read raw',
  ]
    .filter(Boolean)
    .join('; ');
}

/** The plan is there if a cube answers. */
export async function explainCubes(query: Query, context: Context): Promise<{ lines: string[]; planned?: Planned }> {
  if (!usesCubes(context)) return { lines: [] };
  const { snapshot, kernel, router } = context;
  const refusals = new Map<Option, string>();
  const { shape, routables, offer, routed } = await router.route(query, context, (option, reason) =>
    refusals.set(option, reason),
  );
  const choices = [...(routed?.choices.values() ?? [])];
  const lines = shape.cubes.flatMap((entry) => {
    const table = present(findTableById(snapshot, entry));
    const start = `Cube ${table.database}.${table.name}:`;
    const used = choices.filter(({ option }) => option.cubeId === table.id);
    if (used.length > 0) return used.map((choice) => `${start} ${described(choice)}`);
    const cube = openCube(table, snapshot, kernel.vocabulary);
    if (cube instanceof QueryError) return `${start} not used, because it is broken: ${toByteString(cube.message)}`;
    const options = routables.flatMap((it) => it.options).filter(({ cubeId }) => cubeId === table.id);
    const ofOptions = options.map((option) => offer?.refusals.get(option) ?? refusals.get(option));
    const reason =
      options.length > 0
        ? ofOptions.includes(undefined)
          ? 'another cube is cheaper'
          : ofOptions[0]
        : routables.findLast(({ reasons }) => reasons.has(table.id))?.reasons.get(table.id);
    return `${start} not used, because ${reason ?? 'the query does not aggregate'}`;
  });
  return { lines, planned: routed && (await planRouted(routed, context)) };
}
