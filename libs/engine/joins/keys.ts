/** The keys of a joined source, and how the values that probe it find their rows. */
import { present, rowsIn } from '#common';
import type { Assembled } from '../columns/assemble.ts';
import type { Loaded } from '../columns/loader.ts';
import { type Memory, Workspace } from '../columns/workspace.ts';
import type { InputTerm } from '../plan/plan.ts';
import { type Domain, domainSize, type LoadedLeaf, withSpare } from './arrays.ts';
import { KeyCoder, type KeySide, type Keys, KeyTable, RepeatedKey, translated } from './key-table.ts';

export interface KeyLeaf {
  readonly leaf: LoadedLeaf;
  readonly type: InputTerm['type'];
}

export interface SourceKeys {
  readonly slices: Loaded['slices'];
  readonly keys: readonly KeyLeaf[];
  /** Flags the rows that can match. */
  readonly only?: KeyLeaf;
  readonly mayRepeat: boolean;
}

function sideOf({ leaf, type }: KeyLeaf): KeySide {
  const { min, max } = leaf.kind === 'input' ? leaf : leaf.piece.values;
  return { min, max, isUnsigned: type.storage === 'u64', dictionary: leaf.dictionary };
}

function skippedOf(columns: readonly Assembled[], only?: Assembled): Keys['skipped'] {
  const flags: Uint8Array[] = columns.flatMap(({ nulls }) => nulls ?? []);
  if (only) flags.push(Uint8Array.from(only.values as Uint8Array, (passes) => Number(!passes)));
  return flags.length > 0 ? flags.reduce((a, b) => a.map((isSet, row) => isSet | (b[row] as number))) : undefined;
}

function keyColumns(memory: Memory, { keys, only }: SourceKeys) {
  const whole = ({ leaf, type }: KeyLeaf) => Workspace.use(memory, (space) => withSpare(space, leaf, type.storage));
  const columns = keys.map(whole);
  return { columns, skipped: skippedOf(columns, only && whole(only)) };
}

/** The function gives for each row of the probes' values the source's row, or its number of rows. */
export function finderOf(memory: Memory, source: SourceKeys, probes: readonly KeyLeaf[]) {
  const coders = source.keys.map((key, at) => new KeyCoder(sideOf(key), sideOf(present(probes[at]))));
  const { columns, skipped } = keyColumns(memory, source);
  const words = coders.flatMap((coder, at) => coder.own(present(columns[at])));
  const table = new KeyTable({ words, skipped }, rowsIn(source.slices), source.mayRepeat);
  return (values: readonly Assembled[]) =>
    table.find({ words: coders.flatMap((coder, at) => coder.probe(present(values[at]))), skipped: skippedOf(values) });
}

/** For a source with one key: the place of each row's key in the domain of the column that probes it, or -1. */
export function keyPlaces(memory: Memory, source: SourceKeys, column: Domain): Int32Array {
  const { columns, skipped } = keyColumns(memory, source);
  const [{ values }, own] = [present(columns[0]), present(source.keys[0]).leaf.dictionary];
  const { min, max, dictionary } = column;
  const places = new Int32Array(rowsIn(source.slices)).fill(-1);
  const isTaken = source.mayRepeat ? undefined : new Uint8Array(domainSize(column));
  const keys =
    values.BYTES_PER_ELEMENT < 8
      ? new Float64Array(values as ArrayLike<number>)
      : Array.from(values as ArrayLike<number>, Number);
  for (let row = 0; row < places.length; row++) {
    if (skipped?.[row]) continue;
    const key = own && dictionary ? translated(keys[row] as number, own, dictionary) : (keys[row] as number);
    if (key < min || key > max) continue;
    if (isTaken?.[key - min]) throw new RepeatedKey();
    if (isTaken) isTaken[key - min] = 1;
    places[row] = key - min;
  }
  return places;
}
