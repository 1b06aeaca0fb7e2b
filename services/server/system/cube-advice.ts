/** `system.cube_advice`: the cubes that logged queries lack, and the cuboids that none of them used. */
import type { Table } from '#catalog';
import { present } from '#common';
import { type Cube, type Cuboid, digest, factOf, maskOf, partsOf, piecesOf } from '#cube';
import { cubeDefinitionOf } from '#planner';
import { asOperators, printExpr, showName } from '#sql';
import { type Proposal, proposalsIn } from '../cubes/advisor/proposals.ts';
import { openCubes, workloadOf } from '../cubes/advisor/workload.ts';
import { sizeOf } from '../writes/commit.ts';
import { type Reading, seconds, systemTable } from './table.ts';

interface Advice extends Partial<Pick<Proposal, 'queries' | 'seconds' | 'gain'>> {
  readonly kind: 'create' | 'unused';
  readonly cube: Pick<Table, 'database' | 'name'>;
  readonly fact: Table;
  readonly cuboid?: string;
  readonly bytes: number;
  readonly statement: string;
}

const fullName = ({ database, name }: Advice['cube']) => `${showName(database)}.${showName(name)}`;
/** With the digest after it, such a name is still short enough, whatever its characters. */
const nameBytesMax = 40;

function creating(proposal: Proposal): Advice {
  const { fact, schema } = proposal;
  const stem = fact.name.length <= nameBytesMax ? `${fact.name}_` : '';
  const cube = { database: fact.database, name: `${stem}cube_${digest(schema.statement).slice(0, 6)}` };
  return { ...proposal, kind: 'create', cube, statement: `CREATE CUBE ${fullName(cube)} ${schema.statement}` };
}

/** Empty for a cuboid that the cube chose by itself. */
function dropping({ table, model }: Cube, { layout }: Cuboid): string {
  const listed = present(cubeDefinitionOf(table.schema)).cuboids.find(
    (list) => maskOf(list.flatMap((it) => model.placesOf(it))) === maskOf(layout.dimensions),
  );
  const dimensions = listed?.map((it) => printExpr(asOperators(it))).join(', ');
  return listed ? `ALTER CUBE ${fullName(table)} DROP CUBOID (${dimensions})` : '';
}

function unusedIn(cube: Cube, used: ReadonlyMap<string, unknown>): Advice[] {
  const { table, cuboids = [] } = cube;
  const unused = cuboids.filter(({ id }) => !used.has(id));
  return unused.map((cuboid) => ({
    kind: 'unused',
    cube: table,
    fact: factOf(cube),
    cuboid: cuboid.name,
    bytes: sizeOf(partsOf(cube, piecesOf(cube, cuboid))).bytes,
    statement: unused.length === cuboids.length ? `DROP CUBE ${fullName(table)}` : dropping(cube, cuboid),
  }));
}

async function adviceRows({ context, keeps }: Reading) {
  const log = await context.queryLog.list(context.signal);
  const { demands, usedMs } = await workloadOf(log, context);
  const proposals = (keeps('kind')?.('create') ?? true) ? await proposalsIn(demands, context) : [];
  const advice = [...proposals.map(creating), ...openCubes(context).flatMap((cube) => unusedIn(cube, usedMs))];
  return advice.map((it) => ({ ...it, sinceMs: log[0]?.startMs ?? Date.now() }));
}

export const cubeAdvice = systemTable(adviceRows, {
  'kind String': ({ kind }) => kind,
  'database String': ({ cube }) => cube.database,
  'cube String': ({ cube }) => cube.name,
  'fact_table String': ({ fact }) => fact.name,
  'cuboid String': ({ cuboid = '' }) => cuboid,
  'queries UInt64': ({ queries = 0 }) => Math.round(queries),
  'query_seconds Float64': (advice) => advice.seconds ?? 0,
  'estimated_gain Float64': ({ gain = 0 }) => gain,
  'estimated_bytes UInt64': ({ bytes }) => bytes,
  'log_start DateTime': ({ sinceMs }) => seconds(sinceMs),
  'statement String': ({ statement }) => statement,
});
