/** A scan's shape apart from its values: queries that differ only in their constants share one compiled module. */
import { present } from '#common';
import type { Heap } from '../columns/heap.ts';
import { bytesOf } from '../columns/storage.ts';
import type { Lane, Node } from './ir.ts';

const vectorBytes = 16;

export const isZero = (node: Node) => node.op === 'constant' && (node.value === 0n || Object.is(node.value, 0));

function detailOf(node: Node): unknown {
  if (node.op === 'stored') return [node.offset, node.shift, node.bits];
  return node.op === 'input' ? node.slot : node.op === 'always' ? node.value : isZero(node);
}

function splat(view: DataView, address: number, lane: Lane, value: bigint | number): void {
  if (lane === 'f64' || lane === 'i64' || lane === 'u64') {
    if (lane === 'f64') view.setFloat64(address, value as number, true);
    else view.setBigUint64(address, value as bigint, true);
    view.setInt32(address + 8, view.getInt32(address, true), true);
    view.setInt32(address + 12, view.getInt32(address + 4, true), true);
    return;
  }
  const [bits, bytes] = [Number(value), lane === 'mask' ? 0 : bytesOf(lane)];
  const word = [-bits, Math.imul(bits & 0xff, 0x01010101), Math.imul(bits & 0xffff, 0x00010001)][bytes] ?? bits;
  for (let at = 0; at < vectorBytes; at += 4) view.setInt32(address + at, word, true);
}

export class ConstantPool {
  #vectorsBytes = 0;
  readonly #offsets = new Map<Node, number>();
  readonly #numbers = new Map<Node, number>();
  readonly #lines: string[] = [];

  /** Adds a node and all beneath it. Returns its number, which depends only on the shape so far. */
  add(node: Node): number {
    const known = this.#numbers.get(node);
    if (known !== undefined) return known;
    const args = node.args.map((argument) => this.add(argument));
    const vectors = node.op === 'member' ? 2 : Number(['constant', 'parameter', 'lookup'].includes(node.op));
    if (vectors > 0) this.#offsets.set(node, this.#vectorsBytes);
    this.#vectorsBytes += vectors * vectorBytes;
    this.#numbers.set(node, this.#lines.length);
    return this.#lines.push(`${node.op} ${node.lane} ${detailOf(node)} ${args}`) - 1;
  }

  /** The size of the block that `write` fills, in whole words. */
  get bytes(): number {
    return this.#vectorsBytes;
  }

  get signature(): string {
    return this.#lines.join('\n');
  }

  get nodes(): Node[] {
    return [...this.#numbers.keys()];
  }

  offsetOf(node: Node): number {
    return present(this.#offsets.get(node));
  }

  write({ view, bytes }: Heap, address: number): void {
    for (const [node, offset] of this.#offsets) {
      const at = address + offset;
      if (node.op === 'constant' || node.op === 'parameter') {
        splat(view, at, node.lane, node.op === 'constant' ? node.value : node.cell.value);
      } else if (node.op === 'lookup') {
        view.setUint32(at, node.table.address, true);
      } else if (node.op === 'member') {
        for (let byte = 0; byte < 2 * vectorBytes; byte++) {
          let bits = 0;
          for (let bit = 0; bit < 8; bit++) bits |= node.table.valueAt(8 * byte + bit) << bit;
          bytes[at + byte] = bits;
        }
      }
    }
  }
}
