/** One cube's builds. It remembers only when to try again, so another server can take over at any moment. */
import type { Snapshot, Table } from '#catalog';
import { log, present, QueryError } from '#common';
import { type Cube, factOf, openCube, tablesNamedBy } from '#cube';
import { attemptAfter, mayRetry } from '../../background/backoff.ts';
import type { Job, JobPlan } from '../../background/jobs.ts';
import { metrics } from '../../metrics.ts';
import { Expired, Overtaken } from '../../writes/commit.ts';
import { isStopped } from '../../writes/switches.ts';
import { needsLayout } from '../layout.ts';
import { Churn } from './churn.ts';
import { OverBudget } from './commit-pieces.ts';
import { dueTasks, type Task } from './policy.ts';
import { ageOf, settlingMs } from './rollups.ts';
import { describe, replan, runTasks, tidy, type Workshop } from './rounds.ts';
import type { Survey } from './stock.ts';
import { surveyOf } from './survey-cube.ts';
import { type Sync, syncsOf } from './sync-claims.ts';
import { isTidy } from './tidy.ts';
import { type TroubleReport, Troubles } from './troubles.ts';

/** Why a cube's builds are behind, as far as the catalog does not show it. */
export interface BuildStatus extends TroubleReport {
  readonly cubeId: string;
  readonly awaitsJoined: boolean;
}

/** One job. */
interface Round extends Pick<JobPlan, 'description' | 'steps'> {
  /** Of all that can fail by itself. */
  readonly keys: readonly string[];
  /** Set if it goes on under SYSTEM STOP CUBE BUILDS, since deleted rows leave the cube by it. */
  readonly isUpkeep?: boolean;
  /** One outcome for each key. */
  work(job: Job): Promise<readonly PromiseSettledResult<void>[]>;
}

const tasksPerRoundMax = 16;
/** After small tasks it rests for this many times as long as they took, so a trickle of inserts costs little. */
const rest = { factor: 9, msMax: 30_000 };
/** Parts age, and a stop is undone, with no change to the catalog. */
const recheckMs = 1000;

const obsolete = new QueryError('ABORTED', 'The cube or a joined table changed while it was being built');
const isSetback = (error: unknown) => error === obsolete || error instanceof Overtaken || error instanceof Expired;

/** A failure under this key holds up all work. */
const wholeRound = 'round';
const choosing = 'choose cuboids';
const tidying = 'tidy pieces';
const keyOf = ({ kind, sources }: Task) => `${kind} ${sources[0]?.id}`;
const isOfLeaf = (key: string) => key.startsWith('leaf ');

const oneStep = (description: string, isUpkeep: boolean, work: (job: Job) => Promise<void>): Round => ({
  description,
  isUpkeep,
  steps: 1,
  keys: [description],
  work: (job) => Promise.allSettled([work(job).then(() => void job.info.stepsDone++)]),
});

export class CubeBuild {
  readonly #workshop: Workshop;
  readonly #cubeId: string;
  readonly #churn = new Churn();
  readonly #troubles = new Troubles();
  /** Stands for the cube's schema and its joined tables. */
  #stamp?: string;
  #running?: { readonly controller: AbortController; readonly ended: Promise<unknown>; readonly isForSync: boolean };
  #planned?: { readonly inputs: readonly unknown[]; readonly atMs: number; readonly isAtRest: boolean };
  #restUntilMs = 0;

  constructor(workshop: Workshop, cubeId: string) {
    this.#workshop = workshop;
    this.#cubeId = cubeId;
  }

  get status(): BuildStatus {
    return { ...this.#troubles.report, cubeId: this.#cubeId, awaitsJoined: !this.#churn.isQuiet(performance.now()) };
  }

  get plannedMs(): number {
    return this.#planned?.atMs ?? 0;
  }

  resume(): void {
    this.#troubles.resume();
    this.#planned = undefined;
  }

  /** Resolves once nothing runs. */
  async cancel(): Promise<void> {
    this.#running?.controller.abort(obsolete);
    await this.#running?.ended;
  }

  /** Starts a round if one is due. That never rejects, and says whether it ran. `snapshot` is the latest. */
  startDue(table: Table, snapshot: Snapshot): Promise<boolean> | undefined {
    const { services, pace } = this.#workshop;
    const { catalog, kernel } = services;
    const cube = openCube(table, snapshot, kernel.vocabulary);
    this.#notice(table, cube);
    const syncs = this.#troubles.waitingOf(syncsOf(catalog, table));
    const inputs = [table, ...tablesNamedBy(table, snapshot), syncs.map(({ name }) => name).join()];
    if (this.#running || !this.#mayTry(wholeRound) || !this.#isWorthPlanning(inputs, syncs)) return undefined;

    const startedMs = performance.now();
    const round = this.#nextRound(table, cube, snapshot, syncs);
    if (this.#planned && syncs.length === 0) pace.spend(startedMs, performance.now());
    this.#planned = { inputs, atMs: startedMs, isAtRest: !round && !this.#waitsForTime(cube, startedMs) };
    if (!round) return undefined;
    const controller = new AbortController();
    const ended = this.#run(round, table, snapshot, syncs, controller.signal).then((hasRun) => {
      this.#running = undefined;
      if (hasRun) this.#planned = undefined;
      return hasRun;
    });
    this.#running = { controller, ended, isForSync: syncs.length > 0 };
    return ended;
  }

  #notice(table: Table, cube: Cube | QueryError): void {
    const isBroken = cube instanceof QueryError;
    if (!isBroken) this.#churn.see(cube.joined, this.#running?.isForSync === false, performance.now());
    const stamp = isBroken ? '' : `${table.schemaVersion} ${cube.joined} ${cube.cuboids !== undefined}`;
    if (stamp === this.#stamp) return;
    this.#stamp = stamp;
    this.#running?.controller.abort(obsolete);
    this.#troubles.forget(() => true);
    this.#troubles.full = undefined;
  }

  #mayTry(key: string): boolean {
    return mayRetry(this.#troubles.failureOf(key));
  }

  #isWorthPlanning(inputs: readonly unknown[], syncs: readonly Sync[]): boolean {
    const planned = this.#planned;
    if (!planned) return true;
    const hasChanged = inputs.some((input, index) => input !== planned.inputs[index]);
    if (hasChanged && syncs.length > 0) return true;
    const nowMs = performance.now();
    const isDue = hasChanged || (!planned.isAtRest && nowMs >= planned.atMs + recheckMs);
    return isDue && this.#workshop.pace.allows(nowMs);
  }

  /** Whether something can become due after `sinceMs` with no change to the catalog. */
  #waitsForTime(cube: Cube | QueryError, sinceMs: number): boolean {
    if (this.#troubles.hasFailures) return true;
    if (cube instanceof QueryError) return false;
    const nowMs = Date.now();
    if (!this.#churn.isQuiet(sinceMs) || sinceMs < this.#restUntilMs) return true;
    return factOf(cube).parts.some((part) => ageOf(part, nowMs) < 2 * settlingMs);
  }

  #nextRound(table: Table, cube: Cube | QueryError, snapshot: Snapshot, syncs: readonly Sync[]): Round | undefined {
    const workshop = this.#workshop;
    const unlessFailing = (round: Round) => (this.#mayTry(round.description) ? round : undefined);
    const choice = (of: Cube) =>
      unlessFailing(oneStep(choosing, !of.cuboids, (job) => replan(workshop, of, snapshot, job)));
    const isBroken = cube instanceof QueryError;
    if (!isBroken && !cube.cuboids) return choice(cube);
    const survey = surveyOf(table, cube);
    if (!isTidy(survey)) return unlessFailing(oneStep(tidying, true, (job) => tidy(workshop, table, job)));
    if (isBroken) return undefined;
    const mayBuild = syncs.length > 0 || this.#churn.isQuiet(performance.now());
    return (needsLayout(cube) && choice(cube)) || (mayBuild ? this.#building(cube, survey, syncs) : undefined);
  }

  #building(cube: Cube, survey: Survey, syncs: readonly Sync[]): Round | undefined {
    const troubles = this.#troubles;
    if (troubles.full && survey.readBytes < troubles.full.readBytes) troubles.full = undefined;
    const syncBlock = syncs.length > 0 ? Math.min(...syncs.map(({ block }) => block)) : undefined;
    const due = dueTasks(survey, { nowMs: Date.now(), syncBlock, isFull: troubles.full !== undefined });
    if (troubles.hasFailures) this.#forgetPast(cube, survey, due);
    const isRested = performance.now() >= this.#restUntilMs;
    const tasks = due.filter((it) => (it.isUrgent || isRested) && this.#mayTry(keyOf(it))).slice(0, tasksPerRoundMax);
    if (tasks.length === 0) return troubles.full && void troubles.endSyncs(syncs, troubles.full);

    const work = async (job: Job) => {
      const startedMs = performance.now();
      const outcomes = await runTasks(this.#workshop, cube, tasks, job);
      const restMs = Math.min(rest.factor * (performance.now() - startedMs), rest.msMax);
      if (!tasks.every(({ isUrgent }) => isUrgent)) this.#restUntilMs = performance.now() + restMs;
      return outcomes;
    };
    return { ...describe(tasks), keys: tasks.map(keyOf), work };
  }

  /** Forgets the failures of work that is no longer needed, now or once its parts have aged. */
  #forgetPast(cube: Cube, survey: Survey, due: readonly Task[]): void {
    const tasks = [...due, ...dueTasks(survey, { nowMs: Number.POSITIVE_INFINITY })];
    const keys = new Set(tasks.map(keyOf));
    if (needsLayout(cube)) keys.add(choosing);
    this.#troubles.forget((key) => (key === wholeRound ? keys.size === 0 : !keys.has(key)));
  }

  async #run(round: Round, table: Table, snapshot: Snapshot, syncs: readonly Sync[], signal: AbortSignal) {
    const { catalog, jobs } = this.#workshop.services;
    const { description, steps, keys } = round;
    const troubles = this.#troubles;
    const isHeld = async () => !round.isUpkeep && (await isStopped(catalog, 'cube-builds', table));
    let errors: unknown[] = [];
    const work = async (job: Job) => {
      // A STOP cancels the jobs that it finds, and may have come just before this one.
      if (await isHeld()) return;
      const unpin = await catalog.pin(snapshot);
      const outcomes = await round.work(job).finally(unpin);
      if (outcomes.some(({ status }) => status === 'rejected')) job.signal.throwIfAborted();
      errors = this.#note(keys, outcomes, syncs);
      if (errors.length > 0) throw errors[0];
    };
    try {
      if (await isHeld()) return false;
      const earlier = [wholeRound, ...keys].map((key) => troubles.failureOf(key)).find(Boolean);
      await jobs.run({ kind: 'cube build', table, description, steps, ...attemptAfter(earlier) }, signal, work);
      metrics.cubeBuilds.inc({ outcome: 'ok' });
    } catch (error) {
      if (isSetback(error)) return true;
      if (!errors.includes(error)) troubles.fail(wholeRound, error, syncs);
      metrics.cubeBuilds.inc({ outcome: 'error' });
      log.warn({ cube: `${table.database}.${table.name}`, error: (error as Error).message }, 'cube build postponed');
    }
    return true;
  }

  /** Returns the errors. */
  #note(keys: readonly string[], outcomes: readonly PromiseSettledResult<void>[], syncs: readonly Sync[]): unknown[] {
    const troubles = this.#troubles;
    troubles.forget((key) => key === wholeRound || outcomes[keys.indexOf(key)]?.status === 'fulfilled');
    return outcomes.flatMap((outcome, at) => {
      if (outcome.status === 'fulfilled') return [];
      const [key, error] = [present(keys[at]), outcome.reason];
      // Rollups may yet make room for a leaf.
      if (error instanceof OverBudget && isOfLeaf(key)) troubles.full = error;
      else if (!isSetback(error)) troubles.fail(key, error, syncs);
      return [error];
    });
  }
}
