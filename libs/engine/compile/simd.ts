/**
 * Writes the SIMD code for nodes, sixteen rows at a time. A value of n-byte lanes takes n vectors; a mask always
 * takes one, with a byte for each row.
 */
import { invariant, memoize, present } from '#common';
import type { Storage } from '#kernel';
import { bytesOf, isFloat, isSigned } from '../columns/storage.ts';
import { vectorRows } from '../columns/vector.ts';
import { type ConstantPool, isZero } from './constants.ts';
import { type CompareOp, laneOf, type Node } from './ir.ts';
import { get, i32, indexed, type Locals, load, set, type ValueType } from './wat.ts';

export const intShape = (bytes: number) => `i${8 * bytes}x${16 / bytes}`;
export const shapeOf = (lane: Storage) => (isFloat(lane) ? 'f64x2' : intShape(bytesOf(lane)));
export const zeros = '(v128.const i64x2 0 0)';
export const signBits = '(v128.const i64x2 0x8000000000000000 0x8000000000000000)';

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
const pairs = (vectors: readonly string[], join: (low: string, high: string) => string) =>
  times(vectors.length / 2, (index) => join(present(vectors[2 * index]), present(vectors[2 * index + 1])));
const upperHalf = (vector: string) =>
  `(i8x16.shuffle ${times(16, (byte) => 8 + (byte % 8)).join(' ')} ${vector} ${vector})`;

export function compareVectors(op: CompareOp, lane: Storage, a: string, b: string): string {
  const name = { equals: 'eq', less: 'lt', lessOrEquals: 'le' }[op];
  if (op === 'equals' || isFloat(lane)) return `(${shapeOf(lane)}.${name} ${a} ${b})`;
  if (lane !== 'u64') return `(${shapeOf(lane)}.${name}_${isSigned(lane) ? 's' : 'u'} ${a} ${b})`;
  return `(i64x2.${name}_s (v128.xor ${a} ${signBits}) (v128.xor ${b} ${signBits}))`;
}

/** Expects the locals `$constants`, `$slice`, `$start` and `$row`, the first of the sixteen rows. */
export class VectorCode {
  readonly locals: Locals;
  /** Runs once, before the loop. */
  readonly setup: string[] = [];
  #body: string[] = [];
  readonly #pool: ConstantPool;
  readonly #vectors = new Map<Node, readonly string[]>();
  /** Masks at other widths, by the code of the mask and the width. */
  readonly #wideMasks = new Map<string, readonly string[]>();
  readonly #pointers = new Map<number, string>();

  constructor(locals: Locals, pool: ConstantPool) {
    this.locals = locals;
    this.#pool = pool;
  }

  emit(statement: string): void {
    this.#body.push(statement);
  }

  /** The statements written since the last call. */
  take(): string {
    const code = this.#body.join('\n');
    this.#body = [];
    return code;
  }

  /** For a new loop, in which no vector has been computed yet. */
  forget(): void {
    this.#vectors.clear();
    this.#wideMasks.clear();
  }

  /** Computes a vector here, and returns code that reads it. */
  define(value: string): string {
    const local = this.locals.add('v128');
    this.emit(set(local, value));
    return get(local);
  }

  /** Computes a value before the loop, and returns code that reads it. */
  hoist(type: ValueType, value: string): string {
    const local = this.locals.add(type);
    this.setup.push(set(local, value));
    return get(local);
  }

  /** The address of an input's value for `$row`. */
  addressOf(node: Node & { op: 'input' }): string {
    const bytes = bytesOf(laneOf(node));
    const pointer = memoize(this.#pointers, node.slot, () =>
      this.hoist('i32', indexed(`(i32.load offset=${4 * (node.slot + 1)} (local.get $slice))`, get('$start'), bytes)),
    );
    return indexed(pointer, get('$row'), bytes);
  }

  vectors(node: Node): readonly string[] {
    return memoize(this.#vectors, node, () => this.#compute(node));
  }

  mask(node: Node): string {
    return present(this.vectors(node)[0]);
  }

  /** Packs the result of comparing wide lanes into a mask. */
  narrowMask(compared: readonly string[]): string {
    const wide = compared.map((vector) => this.define(vector));
    let vectors = wide;
    // Every byte of a lane is the same, so a saturating pack of any width halves it.
    while (vectors.length > 1) vectors = pairs(vectors, (low, high) => `(i8x16.narrow_i16x8_s ${low} ${high})`);
    const mask = this.define(present(vectors[0]));
    this.#wideMasks.set(`${mask} ${wide.length}`, wide);
    return mask;
  }

  #widenMask(mask: string, bytes: number): readonly string[] {
    if (bytes === 1) return [mask];
    return memoize(this.#wideMasks, `${mask} ${bytes}`, () =>
      this.resize(this.#widenMask(mask, bytes / 2), bytes, true),
    );
  }

  /** Changes the width of integer lanes. Narrowing keeps the low bytes. */
  resize(vectors: readonly string[], bytes: number, signed: boolean): readonly string[] {
    const from = vectors.length;
    if (from === bytes) return vectors;
    const lowBytes = times(16, (byte) => Math.floor(byte / (from / 2)) * from + (byte % (from / 2))).join(' ');
    const extend = (half: string, vector: string) =>
      `(${intShape(2 * from)}.extend_${half}_${intShape(from)}_${signed ? 's' : 'u'} ${vector})`;
    const next =
      from < bytes
        ? vectors.flatMap((vector) => [extend('low', vector), extend('high', vector)])
        : pairs(vectors, (low, high) => `(i8x16.shuffle ${lowBytes} ${low} ${high})`);
    return this.resize(
      next.map((vector) => this.define(vector)),
      bytes,
      signed,
    );
  }

  /** Zero in the rows outside the mask. */
  masked(vectors: readonly string[], mask: string): readonly string[] {
    const masks = this.#widenMask(mask, vectors.length);
    return vectors.map((vector, index) => this.define(`(v128.and ${vector} ${masks[index]})`));
  }

  #constant(node: Node, offset = 0): string {
    return this.hoist('v128', `(v128.load offset=${this.#pool.offsetOf(node) + offset} (local.get $constants))`);
  }

  #compute(node: Node): readonly string[] {
    const lane = laneOf(node);
    const [a, b, c] = node.args as [Node, Node, Node];
    const each = (count: number, make: (index: number) => string) => times(count, (index) => this.define(make(index)));
    const at = (operand: Node, index: number) => present(this.vectors(operand)[index]);
    switch (node.op) {
      case 'input':
        return each(bytesOf(lane), (index) => `(v128.load offset=${16 * index} ${this.addressOf(node)})`);
      case 'constant':
        return new Array(bytesOf(lane)).fill(isZero(node) ? zeros : this.#constant(node));
      case 'parameter':
        return new Array(node.lane === 'mask' ? 1 : bytesOf(lane)).fill(this.#constant(node));
      case 'always':
        return [node.value ? '(v128.const i64x2 -1 -1)' : zeros];
      case 'cast':
        return lane === 'f64' ? this.#toFloat(a) : this.resize(this.vectors(a), bytesOf(lane), isSigned(laneOf(a)));
      case 'add':
      case 'sub':
      case 'mul':
      case 'div':
        return each(bytesOf(lane), (index) => `(${shapeOf(lane)}.${node.op} ${at(a, index)} ${at(b, index)})`);
      case 'equals':
      case 'less':
      case 'lessOrEquals': {
        const { op } = node;
        return [
          this.narrowMask(this.vectors(a).map((vector, index) => compareVectors(op, laneOf(a), vector, at(b, index)))),
        ];
      }
      case 'and':
      case 'or':
        return [
          node.args
            .map((mask) => this.mask(mask))
            .reduce((all, mask) => this.define(`(v128.${node.op} ${all} ${mask})`)),
        ];
      case 'not':
        return [this.define(`(v128.not ${this.mask(a)})`)];
      case 'select': {
        if (isZero(c)) return this.masked(this.vectors(b), this.mask(a));
        const masks = this.#widenMask(this.mask(a), bytesOf(lane));
        return each(masks.length, (index) => `(v128.bitselect ${at(b, index)} ${at(c, index)} ${masks[index]})`);
      }
      case 'order':
        return each(
          8,
          (index) => `(v128.xor ${at(a, index)} (v128.or (i64x2.shr_s ${at(a, index)} ${i32(63)}) ${signBits}))`,
        );
      case 'lookup':
        return this.#gather(node, a);
      case 'member':
        return [this.#member(node, at(a, 0))];
      default:
        return invariant(false, `Only a record has a node of the kind ${node.op}`) as never;
    }
  }

  #toFloat(node: Node): readonly string[] {
    const lane = laneOf(node);
    const vectors = this.vectors(node);
    if (bytesOf(lane) === 8) {
      const half = (vector: string, index: number) =>
        `(f64.convert_i64_${isSigned(lane) ? 's' : 'u'} (i64x2.extract_lane ${index} ${vector}))`;
      return vectors.map((vector) =>
        this.define(`(f64x2.replace_lane 1 (f64x2.splat ${half(vector, 0)}) ${half(vector, 1)})`),
      );
    }
    const convert = lane === 'f32' ? 'promote_low_f32x4' : `convert_low_i32x4_${lane === 'u32' ? 'u' : 's'}`;
    return this.resize(vectors, 4, isSigned(lane))
      .flatMap((vector) => [vector, upperHalf(vector)])
      .map((vector) => this.define(`(f64x2.${convert} ${vector})`));
  }

  /** There is no gather instruction, so each lane is loaded by itself. */
  #gather(node: Node, index: Node): readonly string[] {
    const [bytes, indexLane] = [bytesOf(laneOf(node)), laneOf(index)];
    const indexBytes = bytesOf(indexLane);
    invariant(indexBytes <= 4, 'A lookup has a 64-bit index');
    const table = this.hoist('i32', `(i32.load offset=${this.#pool.offsetOf(node)} (local.get $constants))`);
    const indexAt = (row: number) => {
      if (index.op === 'input') return load('i32', indexLane, this.addressOf(index), row * indexBytes);
      const lanes = 16 / indexBytes;
      const sign = indexBytes === 4 ? '' : isSigned(indexLane) ? '_s' : '_u';
      return `(${intShape(indexBytes)}.extract_lane${sign} ${row % lanes} ${this.vectors(index)[Math.floor(row / lanes)]})`;
    };
    const lanes = vectorRows / bytes;
    return times(bytes, (vector) =>
      this.define(
        times(lanes, (lane) => indexed(table, indexAt(vector * lanes + lane), bytes)).reduce(
          (loaded, address, lane) => `(v128.load${8 * bytes}_lane ${lane} ${address} ${loaded})`,
          zeros,
        ),
      ),
    );
  }

  /** Tests one bit of a 256-bit set for each byte. A swizzle gives zero for an index past 15. */
  #member(node: Node, indexes: string): string {
    const splat = (value: number) => `(i8x16.splat ${i32(value)})`;
    const position = this.define(`(i8x16.shr_u ${indexes} ${i32(3)})`);
    const low = `(i8x16.swizzle ${this.#constant(node)} ${position})`;
    const high = `(i8x16.swizzle ${this.#constant(node, 16)} (i8x16.sub ${position} ${splat(16)}))`;
    const powers = `(v128.const i8x16 ${times(16, (index) => 1 << (index % 8)).join(' ')})`;
    const bit = this.define(`(i8x16.swizzle ${powers} (v128.and ${indexes} ${splat(7)}))`);
    return this.define(`(i8x16.eq (v128.and (v128.or ${low} ${high}) ${bit}) ${bit})`);
  }
}
