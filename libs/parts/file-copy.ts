/**
 * A sparse local copy of a stored file. It is filled in place, so its hard links and open descriptors see each new
 * block. Nothing on disk says which blocks it has: those that match their checksums.
 */
import { closeSync, constants, ftruncateSync, openSync, readFileSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import type { StoredFile } from './format.ts';
import type { Range } from './ranges.ts';

/** A promise stands for a fetch under way. It never rejects. */
export type BlockState = 'unchecked' | 'missing' | 'present' | Promise<void>;

/** Such a file is one block, and a trip through the thread pool takes longer than reading it. */
const smallBytesMax = 64 << 10;

/** Keeps what the file holds. The kernel takes the zeros of a hole for a block of an unknown codec, and fails. */
export function createSparse(path: string, bytes: number): void {
  const descriptor = openSync(path, constants.O_CREAT | constants.O_WRONLY);
  try {
    ftruncateSync(descriptor, bytes);
  } finally {
    closeSync(descriptor);
  }
}

export class FileCopy {
  readonly stored: StoredFile;
  readonly path: string;
  readonly states: BlockState[];
  #isWhole = false;

  constructor(directory: string, stored: StoredFile, state: BlockState) {
    this.stored = stored;
    this.path = join(directory, stored.name);
    this.states = stored.checksums.map(() => state);
    if (state !== 'present') createSparse(this.path, stored.bytes);
  }

  get isWhole(): boolean {
    this.#isWhole ||= this.states.every((state) => state === 'present');
    return this.#isWhole;
  }

  /** The kernel checks what it reads of a data file, but takes an empty one for a column of default values. */
  get hasLostItsSize(): boolean {
    const { name, bytes } = this.stored;
    return name.endsWith('.bin') && statSync(this.path, { throwIfNoEntry: false })?.size !== bytes;
  }

  /** In the file. */
  rangeOf(block: number): Range {
    const { blockBytes, bytes } = this.stored;
    return { start: block * blockBytes, end: Math.min(bytes, (block + 1) * blockBytes) };
  }

  /** The blocks that these rows need, or all rows, and that are not known to be here. */
  lacking(rows?: readonly Range[]): number[] {
    if (this.isWhole) return [];
    return [...this.states.keys()].filter((block) => {
      if (this.states[block] === 'present') return false;
      const served = this.stored.rows?.[block];
      // Ranges that only touch count too, since the kernel may keep a granule for its bound.
      return !rows || !served || rows.some(({ start, end }) => start <= served[1] && served[0] <= end);
    });
  }

  /** Finds out which of these blocks an earlier use has left on disk. */
  async check(blocks: readonly number[]): Promise<void> {
    const unchecked = blocks.filter((block) => this.states[block] === 'unchecked');
    if (unchecked.length === 0) return;
    if (this.stored.bytes <= smallBytesMax) return this.#settle(0, readFileSync(this.path));
    const buffer = Buffer.allocUnsafe(Math.min(this.stored.blockBytes, this.stored.bytes));
    const file = await open(this.path);
    try {
      for (const block of unchecked) {
        const { start, end } = this.rangeOf(block);
        const { bytesRead } = await file.read(buffer, 0, end - start, start);
        this.#settle(block, buffer.subarray(0, bytesRead));
      }
    } finally {
      await file.close();
    }
  }

  #settle(block: number, contents: Buffer): void {
    if (this.states[block] !== 'unchecked') return;
    this.states[block] = crc32(contents) === this.stored.checksums[block] ? 'present' : 'missing';
  }
}
