/** Builds all cubes, on the one server that holds the claim. */
import pLimit from 'p-limit';
import type { Claim, Table } from '#catalog';
import { log, memoize } from '#common';
import { cubesIn } from '#cube';
import type { Method } from '#rpc';
import type { Services } from '../../context.ts';
import type { AskServers } from '../../peers.ts';
import { type BuildStatus, CubeBuild } from './cube-build.ts';
import { PlanningPace } from './planning-pace.ts';
import type { Workshop } from './rounds.ts';

export class CubeBuilder {
  readonly #builds = new Map<string, CubeBuild>();
  readonly #limit = pLimit(1);
  readonly #pace = new PlanningPace();
  readonly #askServers: AskServers | undefined;
  #duty?: { readonly claim: Claim; readonly workshop: Workshop };

  /** Without `askServers`, this is the only server. */
  constructor(askServers: AskServers | undefined) {
    this.#askServers = askServers;
  }

  /** To be called often, for as long as the claim is held. */
  serve(services: Services, warehouse: string | undefined, claim: Claim): void {
    this.#duty = { claim, workshop: { services, warehouse, limit: this.#limit, pace: this.#pace } };
    this.startDue();
  }

  /** Does nothing on a server that lacks the claim. */
  startDue(): void {
    if (!this.#duty?.claim.isHeld()) return void this.close();
    const { workshop } = this.#duty;
    const snapshot = workshop.services.catalog.latest();
    const cubes = new Map(cubesIn(snapshot).map((table) => [table.id, table]));
    for (const [id, build] of this.#builds) if (!cubes.has(id) && this.#builds.delete(id)) void build.cancel();
    const buildOf = ({ id }: Table) => memoize(this.#builds, id, () => new CubeBuild(workshop, id));
    // When there is not the time to plan for all, they take turns.
    for (const table of [...cubes.values()].sort((a, b) => buildOf(a).plannedMs - buildOf(b).plannedMs)) {
      try {
        const round = buildOf(table).startDue(table, snapshot);
        void round?.then((hasRun) => hasRun && setImmediate(() => this.startDue()));
      } catch (error) {
        log.error(error, `could not plan the builds of cube ${table.database}.${table.name}`);
      }
    }
  }

  async close(): Promise<void> {
    const builds = [...this.#builds.values()];
    this.#duty = undefined;
    this.#builds.clear();
    await Promise.all(builds.map((build) => build.cancel()));
  }

  async statuses(signal: AbortSignal): Promise<BuildStatus[]> {
    return (await this.#askServers?.<BuildStatus[]>('cubeStatuses', null, signal))?.flat() ?? this.#ownStatuses();
  }

  /** Has these cubes' builds go on now, even if they failed or were cancelled a moment ago. */
  async resume(cubeIds: readonly string[], signal: AbortSignal): Promise<void> {
    await (this.#askServers?.('resumeCubes', cubeIds, signal) ?? this.#resumeOwn(cubeIds));
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return {
      cubeStatuses: async () => ({ value: this.#ownStatuses() }),
      resumeCubes: async (cubeIds: string[]) => ({ value: this.#resumeOwn(cubeIds) }),
    };
  }

  #ownStatuses(): BuildStatus[] {
    return this.#duty?.claim.isHeld() ? [...this.#builds.values()].map(({ status }) => status) : [];
  }

  #resumeOwn(cubeIds: readonly string[]): void {
    for (const id of cubeIds) this.#builds.get(id)?.resume();
    this.startDue();
  }
}
