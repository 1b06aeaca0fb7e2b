/**
 * Marks a cached data file as whole, so that the next process need not check it before the first query. The mark is
 * the file's time of modification, which any write replaces. It differs for each boot: nothing is synced, so the
 * blocks may not outlive the system. Should they be wrong all the same, the kernel's own checksums notice.
 */
import { readFileSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { StoredFile } from './format.ts';

/** In the 1970s or 80s, when no file was written. Only Linux names its boots. */
function secondsOfThisBoot(): number | undefined {
  try {
    return 2 * (crc32(readFileSync('/proc/sys/kernel/random/boot_id')) % 2 ** 28);
  } catch {
    return undefined;
  }
}

const stampSeconds = secondsOfThisBoot();

const takesStamp = ({ name, checksums }: StoredFile) => name.endsWith('.bin') && checksums.length > 1;

export function stamp(path: string, file: StoredFile): void {
  if (stampSeconds !== undefined && takesStamp(file)) utimesSync(path, stampSeconds, stampSeconds);
}

export function isStamped(directory: string, file: StoredFile): boolean {
  if (stampSeconds === undefined || !takesStamp(file)) return false;
  const found = statSync(join(directory, file.name), { throwIfNoEntry: false });
  return found?.size === file.bytes && found.mtimeMs === 1000 * stampSeconds;
}
