import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { type Progress, progressOf, QueryError } from '#common';
import { quoteIdentifier } from '#sql';
import { blockCacheBytes, type KernelLimits, serverConfig, sessionSettings } from './config.ts';
import { kernelError } from './errors.ts';
import { PipePool } from './pipes.ts';
import { type HostReply, type HostRequest, type KernelResult, sessionsMax } from './protocol.ts';

export interface RunOptions {
  /** Kills the statement. The call settles once the kernel has really stopped. */
  readonly signal?: AbortSignal;
  /** What `currentDatabase()` returns. */
  readonly database?: string;
}

interface Pending {
  readonly progress: Progress | undefined;
  resolve(result: KernelResult): void;
  reject(error: Error): void;
}

const ownDatabases = new Set(['system', 'information_schema', 'INFORMATION_SCHEMA']);
const tsvEscapes: Readonly<Record<string, string>> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', 0: '\0' };

/** One life of the kernel. Its tables and files end with it, so whatever refers to them holds this object. */
export class KernelProcess {
  readonly pipes: PipePool;
  readonly blockCacheBytes: number;
  /** Settles when the process has ended and its folder is gone. */
  readonly ended: Promise<void>;
  readonly #child: ChildProcess;
  readonly #directory: string;
  readonly #pending = new Map<number, Pending>();
  #failure: QueryError | undefined;
  #nextId = 0;

  static async start(parent: string, limits: KernelLimits): Promise<KernelProcess> {
    await mkdir(parent, { recursive: true });
    const directory = await mkdtemp(join(parent, 'run-'));
    const configFile = join(directory, 'config.xml');
    await writeFile(configFile, serverConfig(limits));
    const settings = Object.entries({ ...sessionSettings, max_threads: limits.threads ?? 0 }).map(
      ([name, value]) => `--${name}=${value}`,
    );
    const host = createRequire(import.meta.url).resolve('#kernel/host');
    const child = fork(host, [join(directory, 'db'), `--config-file=${configFile}`, ...settings], {
      cwd: directory,
      // None of ours: it holds credentials.
      env: { TZ: 'UTC', UV_THREADPOOL_SIZE: String(sessionsMax + 1) },
      execArgv: [],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const started = new KernelProcess(child, directory, limits);
    const ready = Promise.race([once(child, 'message'), started.ended]);
    // Making pipes takes a process, for which the first query would wait.
    await Promise.all([
      ready,
      started.pipes.take().then(
        (path) => started.pipes.give(path),
        () => undefined,
      ),
    ]);
    started.requireAlive();
    return started;
  }

  private constructor(child: ChildProcess, directory: string, limits: KernelLimits) {
    this.blockCacheBytes = blockCacheBytes(limits);
    this.#child = child;
    this.#directory = directory;
    this.pipes = new PipePool(directory);
    child.on('message', (reply: HostReply) => this.#settle(reply));
    this.ended = new Promise<string>((resolve) => {
      child.on('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
      child.on('error', (error) => resolve(error.message));
    }).then((cause) => this.#fail(cause));
  }

  get alive(): boolean {
    return this.#failure === undefined;
  }

  /** What was read from the process's folder is whole only if this passes afterwards, since a crash empties it. */
  requireAlive(): void {
    if (this.#failure) throw this.#failure;
  }

  /** Runs SQL that we printed or wrote. The whole result is held in memory, so it should be small. */
  async run(sql: string, { signal, database = 'default' }: RunOptions = {}): Promise<KernelResult> {
    this.requireAlive();
    signal?.throwIfAborted();
    const id = this.#nextId++;
    // In its own `system`, the kernel would resolve a bare name to a table that describes the host.
    const current = quoteIdentifier(ownDatabases.has(database) ? 'default' : database);
    const cancel = () => this.#send({ kind: 'cancel', id });
    signal?.addEventListener('abort', cancel);
    try {
      return await new Promise<KernelResult>((resolve, reject) => {
        const progress = progressOf(signal);
        this.#pending.set(id, { resolve, reject, progress });
        this.#send({ kind: 'run', id, sql, database: current, isWatched: progress !== undefined });
      });
    } catch (error) {
      // The kernel says only that it was killed. The signal knows why.
      throw signal?.aborted ? signal.reason : error;
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }

  /** The result as rows of byte strings. */
  async rows(sql: string, options?: RunOptions): Promise<string[][]> {
    const { bytes } = await this.run(sql, options);
    const lines = Buffer.from(bytes).toString('latin1').split('\n').slice(0, -1);
    const decode = (field: string) => field.replace(/\\(.)/gs, (_, char: string) => tsvEscapes[char] ?? char);
    return lines.map((line) => line.split('\t').map(decode));
  }

  /** The path of a file that does not exist yet. */
  scratchFile(): { readonly path: string; remove(): void } {
    const path = join(this.#directory, `scratch-${this.#nextId++}`);
    return { path, remove: () => void rm(path, { force: true }).catch(() => undefined) };
  }

  async withScratchFile<T>(use: (path: string) => Promise<T>): Promise<T> {
    const { path, remove } = this.scratchFile();
    return use(path).finally(remove);
  }

  stop(): Promise<void> {
    this.#child.kill('SIGKILL');
    return this.ended;
  }

  #send(request: HostRequest): void {
    // A failed send means that the process is ending, and that fails every pending statement.
    this.#child.send(request, () => undefined);
  }

  #settle(reply: HostReply): void {
    if (reply.kind === 'ready') return;
    const pending = this.#pending.get(reply.id);
    if (reply.kind !== 'progress') this.#pending.delete(reply.id);
    if (reply.kind === 'progress') pending?.progress?.report(pending, reply.counts);
    else if (reply.kind === 'result') pending?.resolve(reply.result);
    else pending?.reject(kernelError(reply.message, this.#directory));
  }

  async #fail(cause: string): Promise<void> {
    this.#failure = new QueryError('ABORTED', `The query kernel stopped (${cause}). It restarts with the next query`);
    for (const pending of this.#pending.values()) pending.reject(this.#failure);
    this.#pending.clear();
    await rm(this.#directory, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
  }
}
