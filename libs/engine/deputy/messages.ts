/** What passes between the engine and its deputy. Columns stay in shared memory, so only their addresses travel. */
import { memoize } from '#common';
import { type Dictionary, ListedDictionary } from '../columns/dictionary.ts';
import type { Loaded, LoadedInput, LoadedLookup, Vectors } from '../columns/loader.ts';
import type { Argument } from '../plan/parameters.ts';
import type { Plan } from '../plan/plan.ts';
import type { OutputOptions } from '../result/finish.ts';

/** All that runs of one plan over one set of columns have in common. Its dictionaries have only their strings. */
export interface Brief {
  readonly plan: Plan;
  readonly loaded: Loaded;
  readonly bytesMax: number;
  readonly output: Omit<OutputOptions, 'startedMs'>;
}

/** Flat, since each object in a message is slow to copy. */
export type Errand = readonly [briefId: number, brief: Brief | 0, elapsedMs: number, ...values: Argument[]];

/** The body is a byte string. Null if the deputy could not finish it. */
export type Report = readonly [body: string, rowsRead: number, bytesRead: number] | null;

const vectorOverheadBytes = 200;
const stringOverheadBytes = 64;

const bytesIn = (dictionary?: Dictionary) =>
  dictionary ? dictionary.bytes + stringOverheadBytes * dictionary.size : 0;

export function bytesToCopy({ leaves }: Loaded): number {
  const ofInput = ({ pieces, dictionary }: LoadedInput) =>
    pieces.reduce((sum, { values }) => sum + vectorOverheadBytes + values.zones.byteLength, bytesIn(dictionary));
  const ofLeaf = (leaf: LoadedInput | LoadedLookup) =>
    leaf.kind === 'input' ? ofInput(leaf) : ofInput(leaf.column) + bytesIn(leaf.dictionary);
  return [...leaves.values()].reduce((sum, leaf) => sum + ofLeaf(leaf), 0);
}

/** A copy that refers to nothing of the column cache. Leaves that were one object stay one. */
export function withDictionaries({ slices, leaves }: Loaded, copy: (dictionary: Dictionary) => Dictionary): Loaded {
  const dictionaries = new Map<Dictionary, Dictionary>();
  const inputs = new Map<LoadedInput, LoadedInput>();
  const dictionaryOf = ({ dictionary }: LoadedInput | LoadedLookup) =>
    dictionary && memoize(dictionaries, dictionary, () => copy(dictionary));
  const vectorsOf = ({ values, nulls }: Vectors) => ({ values, nulls });
  const inputOf = (input: LoadedInput) =>
    memoize(inputs, input, () => ({ ...input, pieces: input.pieces.map(vectorsOf), dictionary: dictionaryOf(input) }));
  const leafOf = (leaf: LoadedInput | LoadedLookup) =>
    leaf.kind === 'input'
      ? inputOf(leaf)
      : { ...leaf, column: inputOf(leaf.column), piece: vectorsOf(leaf.piece), dictionary: dictionaryOf(leaf) };
  return {
    slices: slices.map(({ rows }) => ({ rows })),
    leaves: new Map([...leaves].map(([sql, leaf]) => [sql, leafOf(leaf)])),
  };
}

export const listed = (dictionary: Dictionary): Dictionary =>
  new ListedDictionary(Array.from({ length: dictionary.size }, (_, code) => dictionary.at(code)));

/** A message keeps the fields of a listed dictionary, and loses its methods. */
export const revived = (dictionary: Dictionary) => new ListedDictionary((dictionary as ListedDictionary).strings);
