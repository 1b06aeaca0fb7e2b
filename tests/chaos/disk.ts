/** A cache folder in which writes can be made to fail for real. */
import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { kernelPid } from '../support/warehouse.ts';

export interface Disk {
  readonly folder: string;
  /** Returns the function that makes room again. */
  fill(worker: { pid: number }): () => void;
  remove(): void;
}

const ballast = Buffer.alloc(4 << 20);

/** A small tmpfs where mounting is allowed, unless NO_MOUNT is set. Elsewhere, a limit on the size of files. */
export function openDisk(folder: string): Disk {
  mkdirSync(folder);
  const isMounted =
    !process.env.NO_MOUNT && spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=512m', 'tmpfs', folder]).status === 0;
  if (!isMounted) return { folder, fill: limitFiles, remove() {} };
  return { folder, fill: () => fillUp(join(folder, 'ballast')), remove: () => execFileSync('umount', ['-l', folder]) };
}

function fillUp(path: string): () => void {
  const fill = () => {
    try {
      for (;;) appendFileSync(path, ballast);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
  };
  fill();
  // The worker frees space as it goes.
  const timer = setInterval(fill, 50);
  return () => {
    clearInterval(timer);
    rmSync(path);
  };
}

function limitFiles(worker: { pid: number }): () => void {
  const limit = (bytes: string) => {
    for (const pid of [worker.pid, kernelPid(worker)]) spawnSync('prlimit', ['--pid', `${pid}`, `--fsize=${bytes}:`]);
  };
  limit('0');
  return () => limit('unlimited');
}
