/** A scan's shape apart from its values: queries that differ only in their constants share one compiled module. */
import { present } from '#common';
import { arrayOf } from '#kernel';
import { laneOf, type Node } from './ir.ts';

const vectorBytes = 16;

export const isZero = (node: Node) => node.op === 'constant' && (node.value === 0n || Object.is(node.value, 0));

export class ConstantPool {
  /** The size of the block that `write` fills. */
  bytes = 0;
  readonly #offsets = new Map<Node, number>();
  readonly #numbers = new Map<Node, number>();
  readonly #lines: string[] = [];

  /** Adds a node and all beneath it. Returns its number, which depends only on the shape so far. */
  add(node: Node): number {
    const known = this.#numbers.get(node);
    if (known !== undefined) return known;
    const args = node.args.map((argument) => this.add(argument));
    const vectors = node.op === 'member' ? 2 : Number(node.op === 'constant' || node.op === 'lookup');
    if (vectors > 0) this.#offsets.set(node, this.bytes);
    this.bytes += vectors * vectorBytes;
    const detail = node.op === 'input' ? node.slot : node.op === 'always' ? node.value : isZero(node);
    this.#numbers.set(node, this.#lines.length);
    return this.#lines.push(`${node.op} ${node.lane} ${detail} ${args}`) - 1;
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

  write(buffer: ArrayBuffer, address: number): void {
    for (const [node, offset] of this.#offsets) {
      if (node.op === 'constant') {
        const Lanes = arrayOf[laneOf(node)];
        const { value } = node;
        const lane =
          typeof value === 'number' || Lanes.BYTES_PER_ELEMENT === 8 ? value : Number(BigInt.asUintN(32, value));
        new Lanes(buffer, address + offset, vectorBytes / Lanes.BYTES_PER_ELEMENT).fill(lane as never);
      } else if (node.op === 'lookup') {
        new Uint32Array(buffer, address + offset, 1)[0] = node.table.address;
      } else if (node.op === 'member') {
        const flags = new Uint8Array(buffer, address + offset, 2 * vectorBytes).fill(0);
        for (let index = 0; index < 256; index++) {
          flags[index >> 3] = (flags[index >> 3] as number) | (node.table.valueAt(index) << (index & 7));
        }
      }
    }
  }
}
