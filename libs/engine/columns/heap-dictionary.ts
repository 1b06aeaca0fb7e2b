/** A column's dictionary. Its strings and its hash table are in the heap, where routines can work on millions. */
import { randomInt } from 'node:crypto';
import pLimit from 'p-limit';
import { present } from '#common';
import { isHeldReversed, type ScalarType } from '#kernel';
import { decline } from '#planner';
import { sized } from '#wire';
import { type Dictionary, newDictionaryId } from './dictionary.ts';
import {
  entryBytes,
  type InternWord,
  internStateBytes,
  internStops,
  internWords,
  slotBytes,
} from './routines/interning.ts';
import { overreadBytes } from './routines/notation.ts';
import type { Call } from './routines/routines.ts';
import { type Memory, Workspace } from './workspace.ts';

/** Strings in the heap that each start with their length, and where their codes go. It moves on as they are coded. */
export type Stream = Pick<Record<InternWord, number>, 'from' | 'fromEnd' | 'count' | 'codes' | 'nulls' | 'wanted'>;

/** Entries whose strings follow each other in memory, each after its length. */
export interface Run {
  readonly code: number;
  readonly count: number;
  readonly address: number;
  readonly bytes: number;
}

const chunkBytes = { min: 1 << 10, max: 1 << 22 };
const slotsMin = 64;
const loadFactorMax = 0.625;
/** The first short strings are also kept decoded, since the same few make up most results. */
const decoded = { codesMax: 4096, lengthMax: 64 };

export class HeapDictionary implements Dictionary {
  readonly id = newDictionaryId();
  readonly use = { series: 0 };
  bytes = 0;
  readonly #memory: Memory;
  readonly #state = {
    ...{ entries: 0, size: 0, capacity: 0, slots: 0, mask: -1 },
    ...{ seed: randomInt(2 ** 31), free: 0, freeEnd: 0, longest: 0 },
  };
  /** The size of each, by its address. */
  readonly #blocks = new Map<number, number>();
  readonly #chunks: { readonly code: number; readonly address: number }[] = [];
  readonly #decoded: string[] = [];
  /** Only one may add to it at a time. */
  readonly inTurn = pLimit(1);
  #isOnThread = false;

  constructor(memory: Memory) {
    this.#memory = memory;
  }

  get size(): number {
    return this.#state.size;
  }

  /** The address of its entries. It stays good for those that it has now. */
  get entries(): number {
    return this.#state.entries;
  }

  get longest(): number {
    return this.#state.longest;
  }

  at(code: number): string {
    const known = this.#decoded[code];
    if (known !== undefined || code >= this.size) return known ?? '';
    const [address, length] = [this.#entryWord(code, 0), this.#entryWord(code, 1)];
    const text = Buffer.from(this.#memory.heap.buffer, address, length).toString('latin1');
    if (code < decoded.codesMax && length <= decoded.lengthMax) this.#decoded[code] = text;
    return text;
  }

  /** The values of a type with a width, as the Native format has them. A code that it lacks gives zeros. */
  padded(codes: Uint32Array, type: ScalarType): Uint8Array {
    const [{ bytes }, { width }] = [this.#memory.heap, type];
    const [first, step] = isHeldReversed(type) ? [width - 1, -1] : [0, 1];
    const values = new Uint8Array(codes.length * width);
    for (let row = 0; row < codes.length; row++) {
      const code = codes[row] as number;
      if (code >= this.size) continue;
      const [address, length] = [this.#entryWord(code, 0), this.#entryWord(code, 1)];
      for (let at = 0; at < length; at++) values[row * width + first + step * at] = bytes[address + at] as number;
    }
    return values;
  }

  find(text: string): number | undefined {
    return Workspace.use(this.#memory, (space) => this.#find(space.addressOfText(text), text.length));
  }

  /** The code of the string that has `code` in another dictionary. */
  translate(other: HeapDictionary, code: number): number | undefined {
    return code < other.size ? this.#find(other.#entryWord(code, 0), other.#entryWord(code, 1)) : this.find('');
  }

  #find(address: number, length: number): number | undefined {
    const { entries, slots, mask, seed, size } = this.#state;
    const code = size === 0 ? -1 : this.#memory.routines.here.find(entries, slots, mask, seed, address, length);
    return code >= 0 && code < size ? code : undefined;
  }

  intern(text: string): number {
    return this.find(text) ?? present(this.internAll([text])[0]);
  }

  internAll(strings: readonly string[]): Uint32Array {
    if (this.#isOnThread) decline('a dictionary is being loaded');
    return Workspace.use(this.#memory, (space) => {
      const [text, count] = [strings.map(sized).join(''), strings.length];
      const [from, codes] = [space.addressOfText(text), space.allocate(4 * count)];
      const calls = this.#calls(space, { from, fromEnd: from + text.length, count, codes, nulls: 0, wanted: 0 });
      for (let next = calls.next(); !next.done; ) next = calls.next(this.#memory.routines.runHere(next.value[0]));
      return new Uint32Array(this.#memory.heap.buffer, codes, count).slice();
    });
  }

  /** Goes on until the stream has no whole string left. */
  internStream(stream: Stream): Promise<void> {
    return this.inTurn(Workspace.useAsync, this.#memory, async (space) => {
      this.#isOnThread = true;
      try {
        const calls = this.#calls(space, stream);
        for (let next = calls.next(); !next.done; ) next = calls.next(await this.#memory.routines.run(...next.value));
      } finally {
        this.#isOnThread = false;
      }
    }) as Promise<void>;
  }

  /** Those that make up the codes from `start` up to `end`. */
  runs(start: number, end: number): Run[] {
    const endOf = (code: number) => this.#entryWord(code, 0) + this.#entryWord(code, 1);
    return this.#chunks.flatMap((chunk, index) => {
      const code = Math.max(start, chunk.code);
      const count = Math.min(end, this.#chunks[index + 1]?.code ?? this.size) - code;
      if (count <= 0) return [];
      const address = code === chunk.code ? chunk.address : endOf(code - 1);
      return { code, count, address, bytes: endOf(code + count - 1) - address };
    });
  }

  free(): void {
    for (const address of this.#blocks.keys()) this.#release(address);
  }

  /** The calls that code a stream, each with the bytes that it reads. */
  *#calls(space: Workspace, stream: Stream): Generator<readonly [Call, number], void, unknown> {
    const address = space.allocate(internStateBytes);
    const words = new Uint32Array(this.#memory.heap.buffer, address, internWords.length);
    const holderOf = (word: InternWord) => (word in stream ? stream : this.#state) as Record<InternWord, number>;
    if (this.#state.capacity === 0) yield* this.#grow();
    for (;;) {
      for (const [at, word] of internWords.entries()) words[at] = holderOf(word)[word];
      const stop = yield [['intern', address], Math.min(stream.fromEnd - stream.from, 1024 * stream.count)];
      for (const [at, word] of internWords.entries()) holderOf(word)[word] = words[at] as number;
      if (stop === internStops.needsEntries) yield* this.#grow();
      else if (stop === internStops.needsBytes) this.#addChunk(stream.wanted);
      else return;
    }
  }

  /** The earlier entries are not freed, since other threads may be reading them. */
  *#grow(): Generator<readonly [Call, number], void, unknown> {
    const old = this.#state;
    const count = Math.max(slotsMin, (old.mask + 1) * (old.size < 1 << 14 ? 4 : 2));
    const [capacity, mask] = [count * loadFactorMax, count - 1];
    const [entries, slots] = [this.#allocate(capacity * entryBytes), this.#allocate(count * slotBytes)];
    yield [['copy', old.entries, entries, old.size * entryBytes], old.size * entryBytes];
    yield [['rehash', old.slots, old.mask + 1, slots, mask], count * slotBytes];
    if (old.slots !== 0) this.#release(old.slots);
    Object.assign(this.#state, { entries, capacity, slots, mask });
  }

  #addChunk(wanted: number): void {
    const bytes = Math.max(wanted, Math.min(chunkBytes.max, chunkBytes.min * 2 ** (this.#chunks.length / 2)) | 0);
    const address = this.#allocate(bytes);
    this.#chunks.push({ code: this.size, address });
    Object.assign(this.#state, { free: address, freeEnd: address + bytes });
  }

  #entryWord(code: number, word: number): number {
    return this.#memory.heap.view.getUint32(this.entries + code * entryBytes + 4 * word, true);
  }

  #allocate(used: number): number {
    const bytes = used + overreadBytes;
    const address = this.#memory.allocate(bytes);
    this.#blocks.set(address, bytes);
    this.bytes += bytes;
    return address;
  }

  #release(address: number): void {
    const bytes = present(this.#blocks.get(address));
    this.#memory.free(address, bytes);
    this.#blocks.delete(address);
    this.bytes -= bytes;
  }
}
