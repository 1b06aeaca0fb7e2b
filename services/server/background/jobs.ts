/** The background work that is running or has lately ended, on this server and on the others. */
import { randomUUID } from 'node:crypto';
import type { Table } from '#catalog';
import { memoize, onceAborted, QueryError, unlessAborted } from '#common';
import type { Method } from '#rpc';
import type { AskServers } from '../peers.ts';

export interface JobPlan {
  readonly kind: 'cube build' | 'merge';
  readonly table: Pick<Table, 'id' | 'database' | 'name'>;
  readonly description: string;
  readonly steps: number;
  /** Counting this one, since the last that succeeded. */
  readonly attempts: number;
  /** Why the attempt before it failed. */
  readonly error?: string;
}

export interface JobInfo extends JobPlan {
  readonly id: string;
  state: 'running' | 'done' | 'failed' | 'cancelled';
  readonly startedMs: number;
  endedMs?: number;
  stepsDone: number;
  /** Of the table's own rows, and not of a cube's pieces. */
  readRows: number;
  writtenRows: number;
  writtenBytes: number;
  error?: string;
}

export interface Job {
  readonly info: JobInfo;
  readonly signal: AbortSignal;
}

/** A user has ended the job. */
export class Cancelled extends QueryError {
  constructor(by: string) {
    super('QUERY_WAS_CANCELLED', `The job was cancelled by ${by}`);
  }
}

interface CancelRequest {
  readonly ids: readonly string[];
  /** The statement that asks for it. */
  readonly by: string;
  readonly waits: boolean;
}

const endedPerKindMax = 200;
const cancelWaitMsMax = 10_000;

export class Jobs {
  readonly #running = new Map<JobInfo, { controller: AbortController; ended: Promise<unknown> }>();
  readonly #ended = new Map<JobPlan['kind'], JobInfo[]>();
  readonly #askServers: AskServers | undefined;

  /** Without `askServers`, this is the only server. */
  constructor(askServers: AskServers | undefined) {
    this.#askServers = askServers;
  }

  /** Rejects with `Cancelled` if a user ends it. */
  run(plan: JobPlan, given: AbortSignal, work: (job: Job) => Promise<void>): Promise<void> {
    const { id, database, name } = plan.table;
    const counts = { stepsDone: 0, readRows: 0, writtenRows: 0, writtenBytes: 0 };
    const table = { id, database, name };
    const info: JobInfo = { ...plan, ...counts, table, id: randomUUID(), state: 'running', startedMs: Date.now() };
    const controller = new AbortController();
    const { signal } = controller;
    const stopFollowing = onceAborted(given, () => controller.abort(given.reason));
    const end = (state: JobInfo['state'], error?: Error) => {
      stopFollowing();
      this.#running.delete(info);
      const ended = memoize(this.#ended, info.kind, () => []);
      if (ended.push({ ...info, state, error: error?.message, endedMs: Date.now() }) > endedPerKindMax) ended.shift();
      if (error) throw error;
    };
    const ended = work({ info, signal }).then(
      () => end('done'),
      (error) => (signal.aborted ? end('cancelled', signal.reason) : end('failed', error)),
    );
    this.#running.set(info, { controller, ended });
    return ended;
  }

  async list(signal: AbortSignal): Promise<JobInfo[]> {
    return (await this.#askServers?.<JobInfo[]>('listJobs', null, signal))?.flat() ?? this.#listOwn();
  }

  async cancel(request: CancelRequest, signal: AbortSignal): Promise<void> {
    await (this.#askServers?.('cancelJobs', request, signal) ?? this.#cancelOwn(request));
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return {
      listJobs: async () => ({ value: this.#listOwn() }),
      cancelJobs: async (request: CancelRequest) => ({ value: await this.#cancelOwn(request) }),
    };
  }

  #listOwn(): JobInfo[] {
    return [...[...this.#ended.values()].flat(), ...this.#running.keys()];
  }

  async #cancelOwn({ ids, by, waits }: CancelRequest): Promise<void> {
    const victims = [...this.#running].flatMap(([{ id }, job]) => (ids.includes(id) ? job : []));
    for (const { controller } of victims) controller.abort(new Cancelled(by));
    const allEnded = Promise.allSettled(victims.map(({ ended }) => ended));
    if (waits) await unlessAborted(allEnded, AbortSignal.timeout(cancelWaitMsMax)).catch(() => undefined);
  }
}
