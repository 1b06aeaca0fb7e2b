/** Reads a file of Native blocks into the heap, a window at a time, without making a JavaScript value of any row. */
import { type FileHandle, open } from 'node:fs/promises';
import { invariant, present } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import { decline } from '#planner';
import type { HeapDictionary } from './heap-dictionary.ts';
import type { Staging } from './staging.ts';
import { bytesOf } from './storage.ts';
import { type Memory, Workspace } from './workspace.ts';

const indexStorages = ['u8', 'u16', 'u32'] as const;

class Ingestion {
  readonly #space: Workspace;
  readonly #file: FileHandle;
  #unreadBytes: number;
  #window = { address: 0, bytes: 0 };
  /** The part of the window that is read and not yet used. */
  #from = 0;
  #end = 0;

  constructor(space: Workspace, file: FileHandle, fileBytes: number) {
    this.#space = space;
    this.#file = file;
    this.#unreadBytes = fileBytes;
  }

  /** Returns the row after the last. */
  async blocks(targets: readonly Staging[], start: number, end: number): Promise<number> {
    let row = start;
    while (this.#unreadBytes > 0 || this.#from < this.#end) {
      const [width, rows] = [await this.#varint(), await this.#varint()];
      invariant(width === targets.length && row + rows <= end, 'The kernel sent more than it was asked for');
      for (const target of targets) {
        await this.#text();
        const type = present(scalarType(await this.#text()));
        invariant(type.storage === target.type.storage, `The kernel sent ${type.name} for ${target.type.name}`);
        if (rows > 0) await this.#column(type, target, row, rows);
      }
      row += rows;
    }
    return row;
  }

  async #column(type: ScalarType, target: Staging, row: number, rows: number): Promise<void> {
    const [values, nulls] = [target.valueAddress(row), type.nullable ? target.nullAddress(row) : 0];
    const { dictionary } = target;
    const isForeseen = type.lowCardinality ? dictionary && !type.nullable : !type.nullable || nulls;
    if (!isForeseen) decline('the kernel sent another type than it described');
    if (nulls) await this.#copy(nulls, rows);
    if (!dictionary)
      return type.isDoubleWord ? this.#lowWords(values, rows) : this.#copy(values, rows * bytesOf(type.storage));
    return type.lowCardinality ? this.#keyed(dictionary, values, rows) : this.#strings(dictionary, values, rows, nulls);
  }

  async #strings(dictionary: HeapDictionary, codes: number, count: number, nulls: number): Promise<void> {
    const stream = { from: 0, fromEnd: 0, count, codes, nulls, wanted: 1 };
    while (stream.count > 0) {
      await this.#need(stream.wanted);
      await dictionary.internStream(Object.assign(stream, { from: this.#from, fromEnd: this.#end }));
      this.#from = stream.from;
    }
  }

  /** A block's first key is the empty string, even if no row has it. */
  async #keyed(dictionary: HeapDictionary, codes: number, rows: number): Promise<void> {
    const { heap, routines } = this.#space.memory;
    await this.#word();
    const storage = present(indexStorages[(await this.#word()) & 0xff]);
    const keys = await this.#word();
    await Workspace.useAsync(this.#space.memory, async (space) => {
      const table = space.allocate(4 * keys);
      const firstKey = await this.#text();
      await this.#strings(dictionary, table + 4, keys - 1, 0);
      await this.#word();
      const indexes = await this.#take(rows * bytesOf(storage));
      if (routines.here[`range_${storage}`]?.(indexes, rows)[0] === 0)
        heap.view.setUint32(table, await dictionary.inTurn(() => dictionary.intern(firstKey)), true);
      present(routines.here[`translate_${storage}_4`])(indexes, codes, rows, table);
    });
  }

  async #lowWords(to: number, rows: number): Promise<void> {
    const { view } = this.#space.memory.heap;
    const from = await this.#take(16 * rows);
    for (let row = 0; row < rows; row++) {
      const word = (index: number) => view.getInt32(from + 16 * row + 4 * index, true);
      if (word(2) !== word(1) >> 31 || word(3) !== word(2)) decline('a decimal needs more than 64 bits');
      view.setInt32(to + 8 * row, word(0), true);
      view.setInt32(to + 8 * row + 4, word(1), true);
    }
  }

  async #copy(to: number, bytes: number): Promise<void> {
    const held = Math.min(bytes, this.#end - this.#from);
    this.#space.memory.routines.here.copy(this.#from, to, held);
    this.#from += held;
    await this.#read(to + held, bytes - held);
  }

  async #varint(): Promise<number> {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.#space.memory.heap.view.getUint8(await this.#take(1));
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  /** The low half of 64 bits. */
  async #word(): Promise<number> {
    return this.#space.memory.heap.view.getUint32(await this.#take(8), true);
  }

  async #text(): Promise<string> {
    const length = await this.#varint();
    return Buffer.from(this.#space.memory.heap.buffer, await this.#take(length), length).toString('latin1');
  }

  async #take(bytes: number): Promise<number> {
    if (this.#end - this.#from < bytes) {
      invariant(bytes <= this.#end - this.#from + this.#unreadBytes, 'A block from the kernel is cut short');
      await this.#need(bytes);
    }
    this.#from += bytes;
    return this.#from - bytes;
  }

  /** Has the window hold this many bytes, or all that are left. */
  async #need(bytes: number): Promise<void> {
    const { heap, routines } = this.#space.memory;
    const held = this.#end - this.#from;
    if (held >= bytes) return;
    invariant(this.#unreadBytes > 0, 'A block from the kernel is cut short');
    if (this.#window.bytes < bytes) {
      const usual = Math.min(this.#unreadBytes, 1 << 21, heap.buffer.byteLength / 128);
      const size = Math.max(bytes, usual, 2 * this.#window.bytes);
      this.#window = { address: this.#space.allocate(size), bytes: size };
    }
    const { address } = this.#window;
    routines.here.copy(this.#from, address, held);
    const more = Math.min(this.#window.bytes - held, this.#unreadBytes);
    [this.#from, this.#end] = [address, address + held + more];
    await this.#read(address + held, more);
  }

  async #read(to: number, bytes: number): Promise<void> {
    if (bytes === 0) return;
    const { bytesRead } = await this.#file.read(new Uint8Array(this.#space.memory.heap.buffer, to, bytes));
    invariant(bytesRead === bytes, 'A block from the kernel is cut short');
    this.#unreadBytes -= bytes;
  }
}

/** The file must have the targets' columns, for their rows from `start` up to `end`. */
export async function ingest(path: string, memory: Memory, targets: readonly Staging[], start: number, end: number) {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    const last = await Workspace.useAsync(memory, (own) => new Ingestion(own, file, size).blocks(targets, start, end));
    invariant(last === end, `The kernel sent ${last - start} rows for ${end - start}`);
  } finally {
    await file.close();
  }
}
