/** A program that runs under this process, and does not outlive it. */
import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Launch {
  readonly name: string;
  readonly program: string;
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  /** Takes all that it prints. */
  readonly logPath: string;
  /** Keeps the terminal's Ctrl-C from it, for a parent that stops its children in order. */
  readonly isDetached?: boolean;
}

const startMsMax = 60_000;
const stopMsMax = 40_000;
const pollMs = 25;
const shownCharactersMax = 2000;

const running = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

export class Child {
  /** Resolves with its exit code, which is null after a signal. */
  readonly ended: Promise<number | null>;
  readonly #launch: Launch;
  readonly #process: ChildProcess;

  constructor(launch: Launch) {
    const { program, args, env, logPath, isDetached } = launch;
    const log = openSync(logPath, 'w');
    const child = spawn(program, args, { env, stdio: ['ignore', log, log], detached: isDetached });
    closeSync(log);
    running.add(child);
    this.#launch = launch;
    this.#process = child;
    this.ended = new Promise<number | null>((resolve) =>
      child.on('exit', resolve).on('error', () => resolve(null)),
    ).finally(() => running.delete(child));
  }

  get output(): string {
    return readFileSync(this.#launch.logPath, 'utf8');
  }

  /** Asks `probe` until it has an answer. */
  async until<T>(probe: () => Promise<T | undefined> | T | undefined): Promise<T> {
    for (const deadline = Date.now() + startMsMax; running.has(this.#process) && Date.now() < deadline; ) {
      const answer = await probe();
      if (answer !== undefined) return answer;
      await sleep(pollMs);
    }
    throw this.failure('did not start');
  }

  failure(what: string): Error {
    const { name, logPath } = this.#launch;
    return new Error(`${name} ${what}. The end of ${logPath}:\n${this.output.slice(-shownCharactersMax).trimEnd()}`);
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    const timer = setTimeout(() => this.#process.kill('SIGKILL'), stopMsMax);
    this.#process.kill(signal);
    await this.ended;
    clearTimeout(timer);
  }
}
