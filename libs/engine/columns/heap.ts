/** The WebAssembly memory that all threads share, and an allocator that any of them can call. */

export const pageBytes = 65_536;
/** What 32-bit addresses reach, less a page so that no end address wraps. */
export const heapBytesMax = 2 ** 32 - pageBytes;
/** The heap starts with more zeros than a slice has rows. They are the NULL flags of a column that has no NULL. */
export const zeroBytes = 2 ** 21;

const unitBytes = 64;
/** More gaps than there can be allocations. */
const gapsMax = 1 << 21;
const lockWord = 0;
const lock = { free: 0, held: 1, awaited: 2 };
const countWord = 1;
const firstGapWord = 2;

/** What another thread needs to use the heap. */
export interface SharedHeap {
  readonly memory: WebAssembly.Memory;
  /** A lock, a count, then the start and length of each gap in address order. */
  readonly gaps: Int32Array;
}

export class Heap {
  readonly shared: SharedHeap;
  readonly buffer: ArrayBuffer;
  readonly bytes: Uint8Array;
  readonly view: DataView;

  /** Reserves address space. The system commits pages only as they are touched. */
  static create(bytes: number): Heap {
    const pages = Math.floor(Math.min(bytes + zeroBytes, heapBytesMax) / pageBytes);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    const gaps = new Int32Array(new SharedArrayBuffer(4 * (firstGapWord + 2 * gapsMax)));
    gaps.set([0, 1, zeroBytes / unitBytes, (pages * pageBytes - zeroBytes) / unitBytes]);
    return new Heap({ memory, gaps });
  }

  constructor(shared: SharedHeap) {
    this.shared = shared;
    this.buffer = shared.memory.buffer;
    this.bytes = new Uint8Array(this.buffer);
    this.view = new DataView(this.buffer);
  }

  /** The address of uninitialised bytes, or 0 if no gap is large enough. */
  allocate(bytes: number): number {
    const units = unitsOf(bytes);
    return this.#locked((gaps, end) => {
      for (let at = firstGapWord; at < end; at += 2) {
        const start = gaps[at] as number;
        const length = gaps[at + 1] as number;
        if (length < units) continue;
        if (length === units) this.#splice(at, 1, []);
        else this.#splice(at, 1, [start + units, length - units]);
        return start * unitBytes;
      }
      return 0;
    });
  }

  free(address: number, bytes: number): void {
    this.#locked((gaps, end) => {
      let start = address / unitBytes;
      let stop = start + unitsOf(bytes);
      let at = firstGapWord;
      while (at < end && (gaps[at] as number) < start) at += 2;
      let joined = 0;
      if (at < end && gaps[at] === stop) {
        stop += gaps[at + 1] as number;
        joined++;
      }
      if (at > firstGapWord && (gaps[at - 2] as number) + (gaps[at - 1] as number) === start) {
        at -= 2;
        start = gaps[at] as number;
        joined++;
      }
      this.#splice(at, joined, [start, stop - start]);
    });
  }

  get bytesFree(): number {
    return this.#locked((gaps, end) => {
      let units = 0;
      for (let at = firstGapWord + 1; at < end; at += 2) units += gaps[at] as number;
      return units * unitBytes;
    });
  }

  #splice(at: number, removed: number, words: readonly number[]): void {
    const { gaps } = this.shared;
    const count = gaps[countWord] as number;
    if (words.length !== 2 * removed) gaps.copyWithin(at + words.length, at + 2 * removed, firstGapWord + 2 * count);
    for (let index = 0; index < words.length; index++) gaps[at + index] = words[index] as number;
    gaps[countWord] = count - removed + words.length / 2;
  }

  #locked<T>(work: (gaps: Int32Array, end: number) => T): T {
    const { gaps } = this.shared;
    if (Atomics.compareExchange(gaps, lockWord, lock.free, lock.held) !== lock.free) {
      while (Atomics.exchange(gaps, lockWord, lock.awaited) !== lock.free) Atomics.wait(gaps, lockWord, lock.awaited);
    }
    try {
      return work(gaps, firstGapWord + 2 * (gaps[countWord] as number));
    } finally {
      if (Atomics.exchange(gaps, lockWord, lock.free) === lock.awaited) Atomics.notify(gaps, lockWord, 1);
    }
  }
}

function unitsOf(bytes: number): number {
  return Math.max(1, Math.ceil(bytes / unitBytes));
}
