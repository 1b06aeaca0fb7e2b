/** Opens what a process needs, and closes it again in reverse. */
import { randomUUID } from 'node:crypto';
import { mkdir, readFile, statfs, writeFile } from 'node:fs/promises';
import { availableParallelism, totalmem } from 'node:os';
import { join, resolve } from 'node:path';
import { type Catalog, openCatalog } from '#catalog';
import { QueryError } from '#common';
import { CompiledEngine } from '#engine';
import { Kernel } from '#kernel';
import { Mounts, type Schemas } from '#parts';
import { LocalReadWorker } from '#read-worker';
import type { ListenerOptions } from '#role';
import { lockFolder, type ObjectStore, openStore } from '#vfs';
import { LocalWriteWorker } from '#write-worker';

export interface Flags extends ListenerOptions {
  readonly data: string;
  readonly catalog?: string;
  readonly storage?: string;
  readonly s3Endpoint?: string;
  readonly cacheDir?: string;
  readonly cacheSize?: number;
  readonly engineMemory?: number;
  readonly loadWaitMs?: number;
  readonly kernelMemory?: number;
  readonly threads?: number;
  readonly leaseSeconds?: number;
  /** Given for a process that has a server in it. */
  readonly retentionSeconds?: number;
}

export interface Base {
  readonly cacheDirectory: string;
  readonly kernel: Kernel;
  readonly store: ObjectStore;
  readonly catalog: Catalog;
}

const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
/** Of one role, in one working directory. */
const defaultFoldersMax = 64;

export class Assembly {
  readonly #flags: Flags;
  readonly #closers: (() => unknown)[] = [];

  constructor(flags: Flags) {
    this.#flags = flags;
  }

  own<T extends { close(): unknown }>(resource: T): T {
    this.#closers.push(() => resource.close());
    return resource;
  }

  async close(): Promise<void> {
    for (const closer of this.#closers.splice(0).reverse()) await closer();
  }

  async lock(directory: string): Promise<string> {
    await mkdir(directory, { recursive: true });
    this.own({ close: (await lockFolder(directory)).release });
    return directory;
  }

  /** Without `--cache-dir`, the first folder of the role that no other process has. */
  async lockCacheOf(role: string): Promise<string> {
    const { cacheDir, data } = this.#flags;
    if (cacheDir !== undefined) return this.lock(resolve(cacheDir));
    for (let number = 1; ; number++) {
      try {
        return await this.lock(resolve(data, `${role}-${number}`));
      } catch (error) {
        if (!(error instanceof QueryError) || number === defaultFoldersMax) throw error;
      }
    }
  }

  async openBase(cacheDirectory: string): Promise<Base> {
    const flags = this.#flags;
    const { threads, leaseSeconds, retentionSeconds } = flags;
    const memoryBytesMax = flags.kernelMemory ?? Math.floor(memoryBytes * 0.6);
    const kernel = this.own(await Kernel.start({ directory: join(cacheDirectory, 'kernel'), memoryBytesMax, threads }));
    const store = this.own(await openStore(flags.storage ?? resolve(flags.data, 'storage'), flags));
    const ofServer = retentionSeconds !== undefined && { retentionMs: retentionSeconds * 1000, backsUp: true };
    const location = flags.catalog ?? resolve(flags.data, 'catalog');
    return {
      cacheDirectory,
      kernel,
      store,
      catalog: this.own(await openCatalog({ location, store, leaseSeconds, ...ofServer })),
    };
  }

  async openMounts({ cacheDirectory, kernel, store }: Base): Promise<Mounts> {
    const { bavail, bsize } = await statfs(cacheDirectory);
    const cacheBytesMax = this.#flags.cacheSize ?? Math.floor((bavail * bsize) / 2);
    return Mounts.open({ kernel, store, cacheDirectory: join(cacheDirectory, 'parts'), cacheBytesMax });
  }

  engine({ kernel }: Base, mounts: Mounts | Schemas): CompiledEngine {
    const { threads = availableParallelism(), engineMemory = memoryBytes / 4, loadWaitMs: loadWaitMsMax } = this.#flags;
    return this.own(new CompiledEngine({ kernel, mounts, threads, memoryBytesMax: engineMemory, loadWaitMsMax }));
  }

  readWorker(base: Base, mounts: Mounts, engine = this.engine(base, mounts)): LocalReadWorker {
    return new LocalReadWorker(base.kernel, mounts, engine);
  }

  writeWorker({ kernel, store }: Base, mounts: Mounts, readers?: Mounts): LocalWriteWorker {
    return new LocalWriteWorker({ kernel, mounts, store, readers });
  }
}

/** A worker's name is kept with its cache, so that after a restart it is given the parts that it already has. */
export async function workerName({ cacheDirectory }: Base): Promise<string> {
  const path = join(cacheDirectory, 'name');
  const name = (await readFile(path, 'utf8').catch(() => '')) || randomUUID();
  await writeFile(path, name);
  return name;
}
