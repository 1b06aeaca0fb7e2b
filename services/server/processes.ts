/** The statements that are running, on this server and on the others. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalog } from '#catalog';
import { QueryError } from '#common';
import { type Method, type RpcClient, Unreachable } from '#rpc';

export interface ProcessInfo {
  readonly queryId: string;
  readonly sql: string;
  readonly database: string;
  readonly elapsedSeconds: number;
}

interface Running extends Omit<ProcessInfo, 'elapsedSeconds'> {
  readonly startedMs: number;
  readonly controller: AbortController;
}

const killed = new QueryError('QUERY_WAS_CANCELLED', 'Query was cancelled by KILL QUERY');
const killWaitMsMax = 10_000;
const pollMs = 10;

export class Processes {
  readonly #running = new Set<Running>();
  readonly #catalog: Catalog;
  readonly #client: RpcClient | undefined;

  /** With a client, this server is one of the catalog's members and asks them all. */
  constructor(catalog: Catalog, client: RpcClient | undefined) {
    this.#catalog = catalog;
    this.#client = client;
  }

  /** Returns the function that removes it. */
  add(info: Omit<ProcessInfo, 'elapsedSeconds'>, controller: AbortController): () => void {
    const running = { ...info, startedMs: performance.now(), controller };
    this.#running.add(running);
    return () => this.#running.delete(running);
  }

  async list(signal: AbortSignal): Promise<ProcessInfo[]> {
    return this.#client
      ? (await this.#askAll<ProcessInfo[]>(this.#client, 'list', null, signal)).flat()
      : this.#listOwn();
  }

  async kill(queryIds: readonly string[], waits: boolean, signal: AbortSignal): Promise<void> {
    await (this.#client
      ? this.#askAll(this.#client, 'kill', [queryIds, waits], signal)
      : this.#killOwn(queryIds, waits));
  }

  /** What other servers call. */
  get methods(): Record<string, Method> {
    return {
      list: async () => ({ value: this.#listOwn() }),
      kill: async ([queryIds, waits]: [string[], boolean]) => ({ value: await this.#killOwn(queryIds, waits) }),
    };
  }

  #listOwn(): ProcessInfo[] {
    return [...this.#running].map(({ queryId, sql, database, startedMs }) => ({
      queryId,
      sql,
      database,
      elapsedSeconds: (performance.now() - startedMs) / 1000,
    }));
  }

  async #killOwn(queryIds: readonly string[], waits: boolean): Promise<void> {
    const victims = [...this.#running].filter(({ queryId }) => queryIds.includes(queryId));
    for (const { controller } of victims) controller.abort(killed);
    const deadlineMs = performance.now() + killWaitMsMax;
    while (waits && victims.some((victim) => this.#running.has(victim)) && performance.now() < deadlineMs)
      await sleep(pollMs);
  }

  /** A server that is gone runs nothing. */
  async #askAll<T>(client: RpcClient, method: string, args: unknown, signal: AbortSignal): Promise<T[]> {
    const ask = (url: string) =>
      client.call<T>(url, method, args, { signal }).then(
        (value) => [value],
        (error) => (error instanceof Unreachable ? [] : Promise.reject(error)),
      );
    const servers = this.#catalog.members().filter(({ role }) => role === 'server');
    return (await Promise.all(servers.map(({ url }) => ask(url)))).flat() as T[];
  }
}
