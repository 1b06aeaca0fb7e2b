/**
 * The background jobs: merges, cube builds, collection, and the sweep for orphans. Each is claimed in the catalog by one server
 * under its lease, and so passes to another when that one dies. What is due follows from the catalog alone.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Claim } from '#catalog';
import { log } from '#common';
import type { Services } from '../context.ts';
import { AutomaticCubes, type AutomaticOptions } from '../cubes/advisor/automatic.ts';
import { metrics } from '../metrics.ts';
import { pruneQueryLog } from '../query-log.ts';
import { temporaryUpkeep } from '../statements/temporary.ts';
import { type MergeOptions, Merger } from './merger.ts';

export interface UpkeepOptions extends MergeOptions, AutomaticOptions {
  readonly retentionMs: number;
  readonly sweepIntervalMs: number;
}

const mergeIntervalMs = 250;
const cubeIntervalMs = 100;
const temporaryIntervalMs = 30_000;
/** A process that never runs for a whole interval, as on a laptop, must still do each job. */
const firstPauseMsMax = 120_000;
const collectIntervalMs = { min: 1000, max: 60_000 };

export function startUpkeep(services: Services, options: UpkeepOptions): { close(): Promise<void> } {
  const { catalog, cubeBuilder } = services;
  const stopping = new AbortController();
  const { signal } = stopping;
  const merger = new Merger(services, options);
  const automatic = new AutomaticCubes(services, options);

  async function repeat(name: string, intervalMs: number, work: () => unknown): Promise<void> {
    const pause = (ms: number) => sleep(ms, true, { signal }).catch(() => false);
    for (let ms = Math.min(intervalMs, firstPauseMsMax); await pause(ms); ms = intervalMs) {
      try {
        await work();
      } catch (error) {
        log.warn({ job: name, error: (error as Error).message }, 'job postponed');
      }
    }
  }

  async function repeatClaimed(name: string, intervalMs: number, work: (claim: Claim) => unknown): Promise<void> {
    let claim: Claim | undefined;
    await repeat(name, intervalMs, async () => {
      if (!claim?.isHeld()) {
        await claim?.release();
        claim = catalog.claims().some((held) => held.name === name) ? undefined : await catalog.claim(name);
      }
      if (claim) await work(claim);
    });
    await claim?.release();
  }

  const collectEveryMs = Math.min(Math.max(options.retentionMs / 4, collectIntervalMs.min), collectIntervalMs.max);
  const jobs = [
    options.merges > 0 && repeatClaimed('merges', mergeIntervalMs, () => merger.startDue(signal)),
    repeatClaimed('cube-builds', cubeIntervalMs, (claim) => cubeBuilder.serve(services, options.mergeWarehouse, claim)),
    options.autoCubes && repeatClaimed('advisor', automatic.intervalMs, () => automatic.review(signal)),
    repeatClaimed('collection', collectEveryMs, async () => metrics.deletedObjects.inc(await catalog.collectGarbage())),
    repeat('temporary tables', temporaryIntervalMs, temporaryUpkeep(services)),
    repeat('retiring uploads', options.sweepIntervalMs, () => catalog.retireUploads()),
    repeatClaimed('sweep', options.sweepIntervalMs, async () => {
      metrics.deletedObjects.inc(await catalog.sweepOrphans());
      await pruneQueryLog(services, options.retentionMs);
    }),
  ];
  return {
    async close() {
      stopping.abort();
      await Promise.all([...jobs, merger.idle()]);
      await cubeBuilder.close();
    },
  };
}
