/** Lowers terms to nodes, now that the ranges and dictionaries of their columns are known. */
import { invariant, memoize, present, rowsIn } from '#common';
import type { IntStorage, ScalarType, Storage } from '#kernel';
import { type Comparison, decline } from '#planner';
import { type Dictionary, ListedDictionary } from '../columns/dictionary.ts';
import type { EntryFunction } from '../columns/entry-tables.ts';
import type { Heap } from '../columns/heap.ts';
import type { Lease } from '../columns/lease.ts';
import type { Loaded, LoadedInput, LoadedLookup, Vectors } from '../columns/loader.ts';
import { bytesOf, isFloat, rangeOf } from '../columns/storage.ts';
import { type Vector, valuesOf } from '../columns/vector.ts';
import { likeFunction } from '../plan/patterns.ts';
import { type CallTerm, type OfEntries, outcomesOf, type Term } from '../plan/plan.ts';
import { Builder, type LookupTable, type Node } from './ir.ts';
import { Parameters } from './parameters.ts';

/** A term's value in each row. Where `isNull` holds, `node` is arbitrary but within its range. */
export interface Value {
  readonly node: Node;
  readonly isNull: Node;
  /** For a string, what its codes stand for. */
  readonly dictionary?: Dictionary;
}

/** On another thread than the one that holds them, columns come without their lease. */
export interface Columns {
  readonly loaded: Loaded;
  readonly lease?: Lease;
}

/** What an input node reads in each slice. A slice without a vector reads zeros. */
export type InputVectors = readonly (Vector | undefined)[];

const arithmeticOps = { plus: 'add', minus: 'sub', multiply: 'mul', divide: 'div' } as const;

function boundsOf(storage: Storage, min: number, max: number): [bigint, bigint] {
  if (isFloat(storage)) return [0n, 0n];
  const [low, high] = rangeOf(storage);
  return [min > low ? BigInt(min) : low, max < high ? BigInt(max) : high];
}

export class Lowering {
  readonly ir = new Builder();
  readonly parameters: Parameters;
  /** By the slot of each input node. */
  readonly inputs: InputVectors[] = [];
  /** What a finished record holds, once the sink has laid it out. */
  fields: readonly (() => Value)[] = [];
  readonly #loaded: Loaded;
  readonly #heap: Heap;
  readonly #values = new Map<Term | LoadedInput, Value>();

  constructor({ loaded }: Columns, heap: Heap) {
    this.#heap = heap;
    this.#loaded = loaded;
    this.parameters = new Parameters(this.ir, heap, rowsIn(loaded.slices));
  }

  value(term: Term): Value {
    return memoize(this.#values, term, () => this.#lower(term));
  }

  /** A value whose node is a number even if the term is a condition. */
  number(term: Term): Value {
    const value = this.value(term);
    return { ...value, node: this.#asNumber(value.node) };
  }

  /** Where a condition is true, and neither false nor NULL. */
  holds(term: Term | undefined): Node {
    if (!term) return this.ir.always(true);
    const { node, isNull } = this.value(term);
    return this.ir.and(this.#asMask(node), this.ir.not(isNull));
  }

  lookedUp(index: Node, table: LookupTable): Node {
    return this.#asNumber(this.ir.lookup(index, table));
  }

  #lower(term: Term): Value {
    switch (term.kind) {
      case 'input':
      case 'lookup': {
        const leaf = present(this.#loaded.leaves.get(term.sql));
        return leaf.kind === 'input' ? this.#input(leaf) : this.#lookup(leaf);
      }
      case 'constant':
        return this.#constant(term.value, this.#dictionaryFor(term));
      case 'call':
        return this.#call(term);
      case 'field':
        return present(this.fields[term.index])();
      case 'parameter':
        invariant(false, `A scan cannot take the value of a ${term.kind}`);
    }
  }

  #input(input: LoadedInput): Value {
    const { ir } = this;
    const read = (vectorOf: (piece: Vectors) => Vector | undefined, storage: Storage, min: number, max: number) =>
      ir.input(this.inputs.push(input.pieces.map(vectorOf)) - 1, storage, ...boundsOf(storage, min, max));
    return memoize(this.#values, input, () => ({
      node: read((piece) => piece.values, input.storage, input.min, input.max),
      isNull: input.hasNulls ? this.#asMask(read((piece) => piece.nulls, 'i8', 0, 1)) : ir.always(false),
      dictionary: input.dictionary,
    }));
  }

  #lookup({ column, first, piece, dictionary }: LoadedLookup): Value {
    const { ir } = this;
    const { node, isNull } = this.#input(column);
    const index = ir.select(isNull, ir.integer(node.max + 1n), node);
    return {
      node: ir.lookup(index, this.#table(piece.values, first)),
      isNull: piece.nulls ? this.#asMask(ir.lookup(index, this.#table(piece.nulls, first))) : ir.always(false),
      dictionary,
    };
  }

  #table(vector: Vector, first: number): LookupTable {
    const { storage } = vector;
    const values = valuesOf(this.#heap, vector);
    const [min, max] = boundsOf(storage, vector.min, vector.max);
    const address = vector.address - first * bytesOf(storage);
    return { address, storage, min, max, valueAt: (index) => Number(values[index - first] ?? 0) };
  }

  #constant(value: bigint | number | string | null, dictionary: Dictionary | undefined): Value {
    const { ir } = this;
    const isNull = ir.always(value === null);
    if (typeof value === 'number') return { node: ir.float(value), isNull };
    const integer = typeof value === 'string' ? BigInt(present(dictionary).intern(value)) : (value ?? 0n);
    return { node: ir.integer(integer), isNull, dictionary };
  }

  #call(term: CallTerm): Value {
    const { ir } = this;
    const { name, args, type } = term;
    const [a, b] = args as [Term, Term];
    const anyNull = () => ir.or(...args.flatMap((it) => (it.kind === 'parameter' ? [] : this.value(it).isNull)));
    switch (name) {
      case 'and': {
        const noneFalse = ir.and(
          ...args.map((argument) => ir.or(this.#asMask(this.value(argument).node), this.value(argument).isNull)),
        );
        return { node: noneFalse, isNull: ir.and(noneFalse, anyNull()) };
      }
      case 'or': {
        const anyTrue = ir.or(...args.map((argument) => this.holds(argument)));
        return { node: anyTrue, isNull: ir.and(ir.not(anyTrue), anyNull()) };
      }
      case 'not':
        return { node: ir.not(this.#asMask(this.value(a).node)), isNull: anyNull() };
      case 'isNull':
        return { node: anyNull(), isNull: ir.always(false) };
      case 'if':
        return this.#conditional(term, type, this.#dictionaryFor(term));
      case 'plus':
      case 'minus':
      case 'multiply':
      case 'divide': {
        const [op, left, right] = [arithmeticOps[name], this.number(a).node, this.number(b).node];
        if (op !== 'div' && type.family === 'decimal')
          return { node: this.#exact(op, left, right, type), isNull: anyNull() };
        const isInteger = op !== 'div' && type.family === 'integer';
        const node = isInteger
          ? ir.integerArithmetic(op, left, right, type.storage as IntStorage)
          : ir.floatArithmetic(op, left, right);
        return { node, isNull: anyNull() };
      }
      case 'matches':
      case 'length':
      case 'position':
        return this.#ofEntries(name, this.number(a), b);
      case 'round': {
        const unit = ir.float(10 ** Number(this.number(b).node.min));
        const rounded = ir.floatFunction('nearest', ir.floatArithmetic('mul', this.number(a).node, unit));
        return { node: ir.floatArithmetic('div', rounded, unit), isNull: anyNull() };
      }
      default:
        return { node: this.#compare(name, this.number(a), b), isNull: anyNull() };
    }
  }

  #ofEntries(name: OfEntries, { node, dictionary, isNull }: Value, other: Term | undefined): Value {
    const { ir } = this;
    if (!dictionary?.size) return { node: name === 'matches' ? ir.always(false) : ir.integer(0n), isNull };
    const text = other?.kind === 'constant' ? (other.value as string) : '';
    const written = (): EntryFunction =>
      name === 'matches'
        ? present(likeFunction(text))
        : name === 'length'
          ? { kind: name }
          : { kind: name, texts: [text] };
    const table = this.parameters.entryTable(dictionary, other?.kind === 'parameter' ? other.index : written()).values;
    return { node: name === 'matches' ? this.#asMask(ir.lookup(node, table)) : this.lookedUp(node, table), isNull };
  }

  /** Where a decimal overflows, ClickHouse fails or wraps, depending on the row. The kernel decides. */
  #exact(op: 'add' | 'sub' | 'mul', a: Node, b: Node, type: ScalarType): Node {
    const { ir } = this;
    const product = op === 'mul' && a.op === 'constant' && b.op === 'constant' && a.min * b.min;
    const node = typeof product === 'bigint' ? ir.integer(product) : ir.integerArithmetic(op, a, b);
    const [low, high] = rangeOf(type.storage as IntStorage);
    return [a, b, node].every(({ min, max }) => low <= min && max <= high) ? node : decline('a decimal may overflow');
  }

  #compare(comparison: Comparison, { node: a, dictionary }: Value, other: Term): Node {
    const { ir } = this;
    let b: Node;
    if (other.kind === 'parameter') {
      if (!other.isFloat) return this.parameters.compare(comparison, a, dictionary, other.index);
      b = this.parameters.float(other.index);
    } else if (dictionary && other.kind === 'constant') {
      const code = dictionary.find(other.value as string);
      if (code === undefined) return ir.always(comparison === 'notEquals');
      b = ir.integer(BigInt(code));
    } else {
      b = this.number(other).node;
    }
    switch (comparison) {
      case 'notEquals':
        return ir.not(ir.compare('equals', a, b));
      case 'greater':
        return ir.compare('less', b, a);
      case 'greaterOrEquals':
        return ir.compare('lessOrEquals', b, a);
      default:
        return ir.compare(comparison, a, b);
    }
  }

  /** The strings of nested conditionals are constants, and at most one column, whose dictionary they then share. */
  #dictionaryFor(term: Term): Dictionary | undefined {
    if (term.type.family !== 'string') return undefined;
    const outcomes = outcomesOf(term);
    const column = outcomes.find(({ kind }) => kind !== 'constant');
    const texts = outcomes.flatMap((it) => (it.kind === 'constant' && typeof it.value === 'string' ? it.value : []));
    return column ? this.value(column).dictionary : new ListedDictionary(texts.sort());
  }

  #conditional(term: Term, type: ScalarType, dictionary: Dictionary | undefined): Value {
    const { ir } = this;
    if (term.kind !== 'call' || term.name !== 'if') {
      const value = term.kind === 'constant' ? this.#constant(term.value, dictionary) : this.number(term);
      return type.family === 'float' ? { ...value, node: ir.cast(value.node, 'f64') } : value;
    }
    const [condition, ...branches] = term.args;
    const mask = this.holds(condition);
    const [a, b] = branches.map((branch) => this.#conditional(branch, type, dictionary)) as [Value, Value];
    const isNull = ir.or(ir.and(mask, a.isNull), ir.and(ir.not(mask), b.isNull));
    return { node: ir.select(mask, a.node, b.node), isNull, dictionary };
  }

  #asMask(node: Node): Node {
    return node.lane === 'mask' ? node : this.ir.compare('less', this.ir.integer(0n), node);
  }

  #asNumber(node: Node): Node {
    return node.lane === 'mask' ? this.ir.select(node, this.ir.integer(1n), this.ir.integer(0n)) : node;
  }
}
