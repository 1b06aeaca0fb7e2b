/**
 * Values for the loop over rows. Most are computed in SIMD lanes beforehand, and kept. Where few rows pass, and for
 * 64-bit integers, of which a vector has only two, it is cheaper to compute them for each row.
 */
import { memoize } from '#common';
import { bytesOf } from '../columns/storage.ts';
import type { ConstantPool } from './constants.ts';
import { isFloatNode, laneOf, type Node, uncast } from './ir.ts';
import type { RowCode } from './operator.ts';
import { ScalarCode } from './scalar.ts';
import type { VectorCode } from './simd.ts';
import { get, indexed, load, type ValueType } from './wat.ts';

const isWideArithmetic = (node: Node) =>
  ['add', 'sub', 'mul', 'cast', 'constant'].includes(node.op) && !isFloatNode(node) && bytesOf(laneOf(node)) === 8;

export class RowValues {
  readonly #vector: VectorCode;
  readonly #pool: ConstantPool;
  readonly #reserve: (bytesPerRow: number) => string;
  readonly #areFew: boolean;
  /** Where the values are, of the nodes that are not computed for each row. */
  readonly #addresses = new Map<Node, string>();
  readonly #constants = new Map<string, string>();
  #code: ScalarCode | undefined;

  constructor(vector: VectorCode, pool: ConstantPool, reserve: (bytesPerRow: number) => string, areFew: boolean) {
    this.#vector = vector;
    this.#pool = pool;
    this.#reserve = reserve;
    this.#areFew = areFew;
  }

  /** The code that it returns must be written within `forRow`. A mask is an i32. */
  readonly scalar = (given: Node, type: ValueType): RowCode => {
    const node = uncast(given);
    this.#prepare(node, new Set());
    return (ahead) => {
      const stored = this.#load(node, type, ahead);
      if (stored) return stored;
      this.#code ??= new ScalarCode(this.#vector.locals, this.#pool, {
        load: (leaf, leafType) => this.#load(leaf, leafType, ahead),
        constant: (constantType, value) =>
          memoize(this.#constants, value, () => this.#vector.hoist(constantType, value)),
      });
      const value = this.#code.value(node);
      return type === 'i32' && node.lane !== 'mask' ? `(i32.wrap_i64 ${value})` : value;
    };
  };

  /** The code for one row, after the statements that compute its values. */
  forRow(write: () => string): string {
    const body = write();
    const statements = this.#code?.take() ?? '';
    this.#code = undefined;
    return statements + body;
  }

  #load(node: Node, type: ValueType, ahead: number): string | undefined {
    const address = this.#addresses.get(node);
    return address && load(type, laneOf(node), address, ahead * bytesOf(laneOf(node)));
  }

  #prepare(node: Node, seen: Set<Node>): void {
    if (seen.has(node)) return;
    seen.add(node);
    if (node.op === 'input') this.#addresses.set(node, this.#vector.addressOf(node));
    else if (this.#areFew || isWideArithmetic(node)) for (const argument of node.args) this.#prepare(argument, seen);
    else memoize(this.#addresses, node, () => this.#keep(node));
  }

  #keep(node: Node): string {
    const bytes = bytesOf(laneOf(node));
    const address = indexed(this.#reserve(bytes), get('$row'), bytes);
    for (const [index, value] of this.#vector.vectors(node).entries())
      this.#vector.emit(`(v128.store offset=${16 * index} ${address} ${value})`);
    return address;
  }
}
