/** Writes the code for nodes of one row, or of one finished record. An integer is an i64, a float an f64, and a mask 0 or 1. */
import { invariant, memoize } from '#common';
import type { Storage } from '#kernel';
import { bytesOf, isFloat, isSigned } from '../columns/storage.ts';
import type { Term } from '../plan/plan.ts';
import { type ConstantPool, isZero } from './constants.ts';
import { isFloatNode, laneOf, type Node } from './ir.ts';
import { get, indexed, type Locals, load, set, type ValueType } from './wat.ts';

const i64 = (value: bigint | number) => `(i64.const ${value})`;
const signBit = i64(1n << 63n);
const comparisons = { equals: 'eq', less: 'lt', lessOrEquals: 'le' };
const typeOf = (node: Node) => (node.lane === 'mask' ? 'i32' : isFloatNode(node) ? 'f64' : 'i64');

/** Keeps the bytes that the node's lane would. */
function wrapped(node: Node, value: string): string {
  const [lane, bits] = [laneOf(node), 8 * bytesOf(laneOf(node))];
  if (isFloat(lane) || bits === 64) return value;
  return isSigned(lane) ? `(i64.extend${bits}_s ${value})` : `(i64.and ${value} ${i64(2 ** bits - 1)})`;
}

/** A result's terms can also divide decimals and order strings, which no node can. */
export function isCompilable(term: Term): boolean {
  if (term.type.family === 'string') return false;
  if (term.kind !== 'call') return true;
  const isPlain = term.name !== 'divide' || term.type.family !== 'decimal';
  return isPlain && term.args.every(isCompilable);
}

/** Where the nodes' inputs are: in a finished record, or in what a scan has for a row. */
export interface Source {
  readonly record?: string;
  /** Code for a node whose value is at hand. */
  load?(node: Node, type: ValueType): string | undefined;
  /** May move code that is the same for all rows out of their loop. */
  constant?(type: ValueType, value: string): string;
}

/** Expects the local `$constants`, and for a record's position `$table`, the address of its array. */
export class ScalarCode {
  readonly #locals: Locals;
  readonly #pool: ConstantPool;
  readonly #source: Source;
  readonly #values = new Map<Node, string>();
  readonly #statements: string[] = [];

  constructor(locals: Locals, pool: ConstantPool, source: Source) {
    this.#locals = locals;
    this.#pool = pool;
    this.#source = source;
  }

  /** Returns code that reads the node's value, once the statements have run. */
  value(node: Node): string {
    return memoize(this.#values, node, () => {
      const local = this.#locals.add(typeOf(node));
      this.#statements.push(set(local, this.#source.load?.(node, typeOf(node)) ?? this.#compute(node)));
      return get(local);
    });
  }

  /** The statements written since the last call. */
  take(): string {
    return this.#statements.splice(0).join('\n');
  }

  /** Returns statements that compute what no earlier ones have, followed by `use` of the node's value. */
  using(node: Node, use: (value: string) => string): string {
    const value = this.value(node);
    return this.take() + use(value);
  }

  #compute(node: Node): string {
    const type = typeOf(node);
    const args = node.args.map((argument) => this.value(argument));
    const [a = '', b, c] = args;
    const operand = node.args[0] as Node;
    const sign = () => (isFloatNode(operand) ? '' : operand.lane === 'u64' ? '_u' : '_s');
    const { record = '', constant = (_, value) => value } = this.#source;
    const pooled = (as: ValueType, lane: Storage) =>
      constant(as, load(as, lane, get('$constants'), this.#pool.offsetOf(node)));
    switch (node.op) {
      case 'stored': {
        const whole = load(type, laneOf(node), record, node.offset);
        const upper = node.shift > 0 ? `(i64.shr_s ${whole} ${i64(node.shift)})` : whole;
        return node.bits < 64 ? `(i64.and ${upper} ${i64(2 ** node.bits - 1)})` : upper;
      }
      case 'position':
        return `(i64.extend_i32_u (i32.sub ${record} (local.get $table)))`;
      case 'constant':
      case 'parameter':
        if (node.lane === 'mask') return `(i32.and ${pooled('i32', 'u8')} (i32.const 1))`;
        return isZero(node) ? `(${type}.const 0)` : pooled(type, laneOf(node));
      case 'always':
        return `(i32.const ${Number(node.value)})`;
      case 'cast':
        return type === 'f64' && !isFloatNode(operand) ? `(f64.convert_i64${sign()} ${a})` : wrapped(node, a);
      case 'add':
      case 'sub':
      case 'mul':
      case 'div':
        return wrapped(node, `(${type}.${node.op} ${a} ${b})`);
      case 'quotient':
      case 'remainder':
        return `(i64.${node.op === 'quotient' ? 'div' : 'rem'}_u ${a} ${b})`;
      case 'equals':
      case 'less':
      case 'lessOrEquals':
        return `(${typeOf(operand)}.${comparisons[node.op]}${node.op === 'equals' ? '' : sign()} ${a} ${b})`;
      case 'and':
      case 'or':
        return args.reduce((all, mask) => `(i32.${node.op} ${all} ${mask})`);
      case 'not':
        return `(i32.eqz ${a})`;
      case 'select':
        return `(select ${b} ${c} ${a})`;
      case 'order': {
        const bits = `(i64.reinterpret_f64 ${a})`;
        return `(i64.xor ${bits} (i64.or (i64.shr_s ${bits} ${i64(63)}) ${signBit}))`;
      }
      case 'sqrt':
      case 'nearest':
        return `(f64.${node.op} ${a})`;
      case 'unorder':
        return `(f64.reinterpret_i64 (i64.xor ${a} (select ${signBit} ${i64(-1)} (i64.lt_s ${a} ${i64(0)}))))`;
      case 'lookup':
        return load(type, laneOf(node), indexed(pooled('i32', 'u32'), `(i32.wrap_i64 ${a})`, bytesOf(laneOf(node))));
      case 'member': {
        const index = `(i32.and (i32.wrap_i64 ${a}) (i32.const 255))`;
        const byte = `(i32.add (local.get $constants) (i32.shr_u ${index} (i32.const 3)))`;
        const bits = load('i32', 'u8', byte, this.#pool.offsetOf(node));
        return `(i32.and (i32.shr_u ${bits} (i32.and ${index} (i32.const 7))) (i32.const 1))`;
      }
      case 'input':
        return invariant(false, 'A record has no input') as never;
    }
  }
}
