/** The statements that are running, on this server and on the others. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Cancellation, progressOf, QueryError, type ReadCounts } from '#common';
import { settingText } from '#planner';
import type { Method } from '#rpc';
import type { Setting } from '#sql';
import type { AskServers } from './peers.ts';

export interface StatementInfo {
  readonly queryId: string;
  readonly sql: string;
  readonly database: string;
  readonly kind: string;
  readonly door?: 'http' | 'tcp';
  readonly settings: readonly (readonly [name: string, value: string])[];
}

/** A statement while it runs. */
export interface Running extends Omit<StatementInfo, 'settings'> {
  /** By `performance.now()`. */
  readonly startedMs: number;
  readonly controller: Cancellation;
  /** Filled in once they are known. */
  settings: readonly Setting[];
}

export interface ProcessInfo extends StatementInfo {
  readonly elapsedSeconds: number;
  readonly isCancelled: boolean;
  /** Only if its client asked for it. */
  readonly progress?: ReadCounts;
}

const secrets = /\b(PASSWORD|IDENTIFIED\s+(?:WITH\s+\w+\s+)?BY)(\s+)'(?:[^'\\]|\\.|'')*'/gis;

/** What others may see of a statement. */
export function infoOf({ queryId, sql, database, kind, door, settings }: Running): StatementInfo {
  return {
    queryId,
    sql: kind === 'query' ? sql : sql.replace(secrets, "$1$2'[HIDDEN]'"),
    database,
    kind,
    door,
    settings: settings.map((setting) => [setting.name, settingText(setting)]),
  };
}

const killed = new QueryError('QUERY_WAS_CANCELLED', 'Query was cancelled by KILL QUERY');
const killWaitMsMax = 10_000;
const pollMs = 10;

export class Processes {
  readonly #running = new Set<Running>();
  readonly #askServers: AskServers | undefined;

  /** Without `askServers`, this is the only server. */
  constructor(askServers: AskServers | undefined) {
    this.#askServers = askServers;
  }

  /** Returns the function that removes it. */
  add(running: Running): () => void {
    this.#running.add(running);
    return () => this.#running.delete(running);
  }

  async list(signal: AbortSignal): Promise<ProcessInfo[]> {
    return (await this.#askServers?.<ProcessInfo[]>('list', null, signal))?.flat() ?? this.#listOwn();
  }

  async kill(queryIds: readonly string[], waits: boolean, signal: AbortSignal): Promise<void> {
    await (this.#askServers?.('kill', [queryIds, waits], signal) ?? this.#killOwn(queryIds, waits));
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return {
      list: async () => ({ value: this.#listOwn() }),
      kill: async ([queryIds, waits]: [string[], boolean]) => ({ value: await this.#killOwn(queryIds, waits) }),
    };
  }

  #listOwn(): ProcessInfo[] {
    return [...this.#running].map((running) => ({
      ...infoOf(running),
      elapsedSeconds: (performance.now() - running.startedMs) / 1000,
      isCancelled: running.controller.signal.aborted,
      progress: progressOf(running.controller.signal)?.total,
    }));
  }

  async #killOwn(queryIds: readonly string[], waits: boolean): Promise<void> {
    const victims = [...this.#running].filter(({ queryId }) => queryIds.includes(queryId));
    for (const { controller } of victims) controller.abort(killed);
    const deadlineMs = performance.now() + killWaitMsMax;
    while (waits && victims.some((victim) => this.#running.has(victim)) && performance.now() < deadlineMs)
      await sleep(pollMs);
  }
}
