/** An embedded peer in a process of its own, where it times itself and its memory can be told apart. */
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { present } from '#common';
import type { Reply, Throughput } from './load.ts';

export type PeerName = 'ClickHouse' | 'DuckDB';

export interface Order {
  /** A statement that each session runs first. */
  readonly setup?: string;
  readonly queries: readonly string[];
  /** Without it, each query runs once and all answers are given. */
  readonly timed?: { readonly sessions: number; readonly seconds: number };
}

export interface Done extends Throughput {
  readonly answers: readonly Pick<Reply, 'request' | 'body'>[];
}

/** Each session at work needs a thread. */
const sessionsMax = 64;

export class PeerProcess {
  readonly #child: ChildProcess;

  constructor(name: PeerName, path: string) {
    this.#child = fork(new URL('./peer-process.js', import.meta.url), [name, path], {
      env: { ...process.env, UV_THREADPOOL_SIZE: String(sessionsMax) },
      serialization: 'advanced',
    });
  }

  get pid(): number {
    return present(this.#child.pid);
  }

  ask(order: Order): Promise<Done> {
    return new Promise((resolve, reject) => {
      const onExit = () => reject(new Error("A peer's process ended"));
      this.#child.once('exit', onExit).once('message', (done: Done | string) => {
        this.#child.off('exit', onExit);
        if (typeof done === 'string') reject(new Error(done));
        else resolve(done);
      });
      this.#child.send(order);
    });
  }

  async close(): Promise<void> {
    if (!this.#child.connected) return;
    this.#child.disconnect();
    await once(this.#child, 'exit');
  }
}

/** Shares the queries out among processes that all work at once. Gives up to `answersMax` answers from each. */
export async function askAll(peers: readonly PeerProcess[], order: Order, answersMax: number): Promise<Done> {
  const share = Math.ceil(order.queries.length / peers.length);
  const all = await Promise.all(
    peers.map((peer, index) =>
      peer.ask({ ...order, queries: order.queries.slice(index * share, (index + 1) * share) }),
    ),
  );
  return {
    answers: all.flatMap(({ answers }, index) =>
      answers.slice(0, answersMax).map((it) => ({ ...it, request: index * share + it.request })),
    ),
    latenciesMs: all.flatMap(({ latenciesMs }) => latenciesMs),
    seconds: Math.max(...all.map((done) => done.seconds)),
  };
}
