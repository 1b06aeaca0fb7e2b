/** Creates the cubes that the advisor proposes, within a budget, and drops them again when no query uses them. */
import { randomUUID } from 'node:crypto';
import type { Change, Table } from '#catalog';
import { log, present } from '#common';
import { altered, cubesIn } from '#cube';
import { cubeDefinitionOf, findTableById } from '#planner';
import { type CubeDefinition, integerLiteral } from '#sql';
import type { Services } from '../../context.ts';
import { commit, sizeOf } from '../../writes/commit.ts';
import { budgetOf } from '../build/survey-cube.ts';
import { type Desk, plannedSchema } from '../layout.ts';
import { proposalsIn } from './proposals.ts';
import { openCubes, unlessCallersFault, type Workload, workloadOf } from './workload.ts';

export interface AutomaticOptions {
  /** What its cubes may store in all. Without it, none is made. */
  readonly autoCubes?: number;
  readonly autoCubesIdleSeconds: number;
}

const cubesMax = 16;
/** A cube's `max_bytes` is this many times its size, which leaves room to grow and for a poor estimate. */
const headroom = { wanted: 4, min: 2 };
const shareBytesMin = 256 << 10;

/** It holds the cube's own id, so no user's cube has such a name. Renaming a cube makes it the user's. */
const automaticName = (id: string) => `auto_${id.replaceAll('-', '').slice(0, 12)}`;
const isAutomatic = ({ id, name }: Table) => name === automaticName(id);

const shareOf = (cube: Table) => budgetOf(cube) ?? sizeOf(cube.parts).bytes;

export class AutomaticCubes {
  readonly #services: Services;
  readonly #bytesMax: number;
  readonly #idleMs: number;
  /** By a cube's id. A busy log soon forgets, and a cube that is new to this server starts as just used. */
  #usedMs = new Map<string, number>();

  constructor(services: Services, { autoCubes = 0, autoCubesIdleSeconds }: AutomaticOptions) {
    this.#services = services;
    this.#bytesMax = autoCubes;
    this.#idleMs = 1000 * autoCubesIdleSeconds;
  }

  /** Often enough to see each use in a busy log, and seldom enough for the samples to cost little. */
  get intervalMs(): number {
    return Math.min(this.#idleMs / 8, 300_000);
  }

  async review(signal: AbortSignal): Promise<void> {
    const { catalog, queryLog } = this.#services;
    const recent = (await queryLog.list(signal)).filter(({ startMs }) => startMs > Date.now() - this.#idleMs);
    const snapshot = await catalog.snapshot();
    const unpin = await catalog.pin(snapshot);
    try {
      const desk = { ...this.#services, snapshot, signal };
      const workload = await workloadOf(recent, desk);
      const kept = await this.#dropUnused(workload, desk);
      let room = this.#bytesMax - kept.reduce((sum, cube) => sum + shareOf(cube), 0);
      for (const cube of kept) room -= await this.#grow(cube, room, desk);
      if (room < shareBytesMin || kept.length >= cubesMax) return;
      for (const { fact, definition, bytes } of (await proposalsIn(workload.demands, desk)).slice(
        0,
        cubesMax - kept.length,
      )) {
        const share = Math.min(room, Math.max(shareBytesMin, headroom.wanted * bytes));
        if (share < headroom.min * bytes) continue;
        await this.#create(fact, await this.#schemaWithin(share, definition, desk), desk);
        room -= share;
      }
    } finally {
      await unpin();
    }
  }

  /** Those that were used longest ago also go if the budget has been lowered. Returns the others. */
  async #dropUnused(workload: Workload, desk: Desk): Promise<Table[]> {
    const own = cubesIn(desk.snapshot).filter(isAutomatic);
    const opened = openCubes(desk);
    const lastUseOf = (cube: Table) => {
      const { cuboids = [] } = opened.find(({ table }) => table === cube) ?? {};
      return Math.max(
        this.#usedMs.get(cube.id) ?? Date.now(),
        ...cuboids.map(({ id }) => workload.usedMs.get(id) ?? 0),
      );
    };
    const usedMs = new Map(own.map((cube) => [cube.id, lastUseOf(cube)]));
    this.#usedMs = usedMs;

    const idleMsOf = ({ id }: Table) => Date.now() - present(usedMs.get(id));
    const kept: Table[] = [];
    let room = this.#bytesMax;
    for (const cube of own.sort((a, b) => idleMsOf(a) - idleMsOf(b))) {
      if (idleMsOf(cube) < this.#idleMs && shareOf(cube) <= room) {
        kept.push(cube);
        room -= shareOf(cube);
      } else {
        await this.#change(cube, desk, { kind: 'dropTable', id: cube.id, schemaVersion: cube.schemaVersion });
        log.info({ cube: `${cube.database}.${cube.name}` }, 'automatic cube dropped');
      }
    }
    return kept;
  }

  /** Returns the bytes that it added to the cube's share. */
  async #grow(cube: Table, room: number, desk: Desk): Promise<number> {
    const [{ bytes }, share] = [sizeOf(cube.parts), shareOf(cube)];
    if (headroom.min * bytes <= share || room === 0) return 0;
    const more = Math.min(room, headroom.wanted * bytes - share);
    const definition = present(cubeDefinitionOf(cube.schema));
    const schema = await unlessCallersFault(this.#schemaWithin(share + more, definition, desk, cube));
    if (!schema) return 0;
    await this.#change(cube, desk, {
      kind: 'alterTable',
      tableId: cube.id,
      schemaVersion: cube.schemaVersion,
      set: { schema },
    });
    return more;
  }

  #schemaWithin(bytes: number, definition: CubeDefinition, desk: Desk, previous?: Table) {
    const settings = [{ name: 'max_bytes', value: integerLiteral(bytes) }];
    const limited = altered(definition, { kind: 'modifySettings', settings }, desk.kernel.vocabulary);
    return plannedSchema(limited, desk, previous?.schema.layout);
  }

  /** Does nothing if someone has touched the cube since, as by renaming it. */
  async #change(cube: Table, desk: Desk, change: Change): Promise<void> {
    await commit(desk, (latest) => (findTableById(latest, cube)?.schemaVersion === cube.schemaVersion ? [change] : []));
  }

  async #create({ database }: Table, schema: Table['schema'], desk: Desk): Promise<void> {
    const id = randomUUID();
    const name = automaticName(id);
    await commit(desk, (latest) => {
      const databaseId = latest.databases.get(database)?.id;
      return databaseId ? [{ kind: 'createTable', id, databaseId, name, schema, parts: [] }] : [];
    });
    log.info({ cube: `${database}.${name}` }, 'automatic cube created');
  }
}
