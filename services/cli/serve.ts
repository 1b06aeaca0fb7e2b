/** `cubehouse serve`: the three roles in one process, around one kernel. */
import { mkdir, statfs } from 'node:fs/promises';
import { availableParallelism, totalmem } from 'node:os';
import { join, resolve } from 'node:path';
import { openCatalog } from '#catalog';
import { CompiledEngine } from '#engine';
import { Kernel } from '#kernel';
import { Mounts } from '#parts';
import { LocalReadWorker } from '#read-worker';
import { type DoorOptions, openHttpDoor, Server } from '#server';
import { lockFolder, openStore } from '#vfs';
import { LocalWriteWorker } from '#write-worker';

export interface ServeOptions extends DoorOptions {
  readonly data: string;
  readonly catalog?: string;
  readonly storage?: string;
  readonly s3Endpoint?: string;
  readonly cacheDir?: string;
  readonly cacheSize?: number;
  readonly engineMemory?: number;
  readonly kernelMemory?: number;
  readonly threads?: number;
}

export interface Running {
  readonly url: string;
  close(): Promise<void>;
}

/** How long the objects of dropped tables and merged parts stay. No query runs this long. */
const retentionMs = 24 * 3_600_000;
const collectionIntervalMs = 600_000;

async function halfOfFreeSpace(directory: string): Promise<number> {
  const { bavail, bsize } = await statfs(directory);
  return Math.floor((bavail * bsize) / 2);
}

export async function serve(options: ServeOptions): Promise<Running> {
  const closers: (() => unknown)[] = [];
  const close = async () => {
    for (const closer of closers.splice(0).reverse()) await closer();
  };
  const own = <T extends { close(): unknown }>(resource: T) => {
    closers.push(() => resource.close());
    return resource;
  };
  try {
    const data = resolve(options.data);
    const cache = resolve(options.cacheDir ?? join(data, 'cache'));
    for (const directory of new Set([data, cache])) {
      await mkdir(directory, { recursive: true });
      const lock = await lockFolder(directory);
      closers.push(() => lock.release());
    }
    const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
    const memoryBytesMax = options.kernelMemory ?? Math.floor(memoryBytes * 0.6);
    const kernel = own(await Kernel.start({ directory: join(cache, 'kernel'), memoryBytesMax }));
    const store = own(await openStore(options.storage ?? join(data, 'storage'), options));
    const catalog = own(await openCatalog({ location: options.catalog ?? join(data, 'catalog'), store }));

    const cacheBytesMax = options.cacheSize ?? (await halfOfFreeSpace(cache));
    const mounts = await Mounts.open({ kernel, store, cacheDirectory: join(cache, 'parts'), cacheBytesMax });
    const threads = options.threads ?? availableParallelism();
    const engine = own(
      new CompiledEngine({ kernel, mounts, threads, memoryBytesMax: options.engineMemory ?? memoryBytes / 4 }),
    );
    const readWorker = new LocalReadWorker(kernel, mounts, engine);
    const writeWorker = new LocalWriteWorker({ kernel, mounts, store, tenant: catalog.tenant });
    const door = own(await openHttpDoor(new Server({ catalog, store, kernel, readWorker, writeWorker }), options));

    const collect = () =>
      catalog
        .collectGarbage({ retentionMs, nowMs: Date.now() })
        .catch((error) => console.error('Garbage collection failed:', error));
    const timer = setInterval(collect, collectionIntervalMs);
    closers.push(() => clearInterval(timer));
    return { url: door.url, close };
  } catch (error) {
    await close();
    throw error;
  }
}
