/**
 * Makes the columns of joined sources readable from the rows of the root. Each becomes a lookup by one number of the
 * row: its key if that is a small integer, or else the place of its match, which is found once and kept.
 */
import { hash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { memoize, present, rowsIn } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import type { Slice } from '#parts';
import { decline } from '#planner';
import type { Assembled } from '../columns/assemble.ts';
import type { Lease, Series } from '../columns/cache.ts';
import type { Dictionary } from '../columns/dictionary.ts';
import { inputOf, type Loaded, type LoadedInput } from '../columns/loader.ts';
import { bytesOf } from '../columns/storage.ts';
import type { InputTerm } from '../plan/plan.ts';
import { flag } from '../plan/terms.ts';
import { baseOf, domainOf, domainSize, inSlice, type LoadedLeaf, pick, through, withSpare } from './arrays.ts';
import type { FlatJoin, Link } from './flatten.ts';
import { KeyCoder, type KeySide, type Keys, KeyTable } from './key-table.ts';
import type { Needs, Origin } from './needs.ts';

export interface LoadedSource extends Loaded {
  /** Equal only for the same rows. The result of a subquery has none, so nothing made from it is kept. */
  readonly version?: string;
}

/** A leaf over the rows of the root. Leaves of one `id` are equal in each slice that both have. */
export interface Reached {
  readonly leaf: LoadedLeaf;
  readonly id?: string;
}

interface Match {
  readonly id?: string;
  readonly column: LoadedInput;
  /** For each value in the domain of `column`, the row of the source, or its number of rows. */
  rows(): Int32Array;
}

const rowType = present(scalarType('Int32'));
/** A table with more entries than this for each row costs more than finding each row's match. */
const domainPerRowMax = 4;
const domain = { sizeMin: 1 << 16, sizeMax: 1 << 25 };
/** The kernel is faster at finding the matches of more rows, if they cannot be kept. */
const passingRowsMax = 500_000;

const digest = (parts: readonly unknown[]) =>
  parts.includes(undefined) ? undefined : hash('sha1', JSON.stringify(parts), 'base64');

function sideOf(leaf: LoadedLeaf, { type }: InputTerm): KeySide {
  const { min, max } = leaf.kind === 'input' ? leaf : leaf.piece.values;
  return { min, max, isUnsigned: type.storage === 'u64', dictionary: leaf.dictionary };
}

function keysOf(columns: readonly Assembled[], words: readonly Int32Array[], only?: Assembled): Keys {
  const flags = columns.flatMap(({ nulls }) => nulls ?? []);
  if (only) flags.push(Uint8Array.from(only.values as Uint8Array, (passes) => Number(!passes)));
  const either = (a: Uint8Array, b: Uint8Array) => a.map((isSet, row) => isSet | (b[row] as number));
  return { words, skipped: flags.length > 0 ? (flags as Uint8Array[]).reduce(either) : undefined };
}

export class Matching {
  readonly #join: FlatJoin;
  readonly #needs: Needs;
  readonly #sources: readonly (LoadedSource | undefined)[];
  readonly #slices: readonly Slice[];
  readonly #lease: Lease;
  readonly #reached = new Map<string, Promise<Reached>>();
  readonly #matches = new Map<number, Promise<Match>>();
  /** What each kept column of matches stands for. */
  readonly #indexIds = new Map<LoadedInput, string | undefined>();

  /** `slices` are those of the root, whose version need not cover its parts. */
  constructor(join: FlatJoin, needs: Needs, sources: readonly LoadedSource[], slices: readonly Slice[], lease: Lease) {
    this.#join = join;
    this.#needs = needs;
    this.#sources = sources;
    this.#slices = slices;
    this.#lease = lease;
  }

  reach(sql: string): Promise<Reached> {
    return memoize(this.#reached, sql, () => this.#reach(present(this.#needs.origins.get(sql))));
  }

  /** Declines if a row of the root could have several matches, which matters even where no column shows it. */
  async checkMatches(): Promise<void> {
    for (const { place } of this.#join.links) await this.#reach({ place, spare: 1n });
  }

  async #reach({ place, term, spare }: Origin): Promise<Reached> {
    const source = present(this.#sources[place]);
    const own = term && present(source.leaves.get(term.sql));
    if (place === this.#join.root) return { leaf: present(own), id: digest([source.version, term?.sql]) };

    const { column, rows, id: matchId } = await this.#match(place);
    const dictionary = own?.dictionary;
    const id = digest([matchId, term?.sql ?? '', `${spare}`, typeof spare, dictionary?.id ?? '']);
    const values = () => {
      const heap = this.#lease.cache.heap;
      if (!own) return { values: new Uint8Array(rowsIn(source.slices) + 1).fill(1, -1) };
      const last = typeof spare === 'string' ? present(dictionary).intern(spare) : spare;
      return withSpare(heap, own, present(term).type.storage, last);
    };
    const series = this.#series(id && `joined ${id}`, term?.type ?? flag, dictionary);
    const key = this.#domainKey(column);
    const piece = this.#lease.find(series, key) ?? this.#lease.add(series, key, pick(values(), rows()));
    return { leaf: { kind: 'lookup', column, first: column.min, piece, dictionary }, id };
  }

  #match(place: number): Promise<Match> {
    return memoize(this.#matches, place, () => this.#link(present(this.#join.links.find((it) => it.place === place))));
  }

  async #link(link: Link): Promise<Match> {
    const { heap } = this.#lease.cache;
    const source = present(this.#sources[link.place]);
    const probes: Reached[] = [];
    for (const { probe } of link.keys) probes.push(await this.reach(probe.sql));
    const ownSql = ({ sql }: InputTerm) => present(this.#needs.origins.get(sql)?.term).sql;
    const id = digest([
      source.version,
      present(this.#join.sources[link.place]).role === 'test',
      link.only ? ownSql(link.only) : '',
      ...link.keys.flatMap(({ own }, at) => [ownSql(own), probes[at]?.id]),
    ]);
    let finder: ((columns: readonly Assembled[]) => Int32Array<ArrayBuffer>) | undefined;
    const find = (valuesOf: (leaf: LoadedLeaf) => Assembled) => {
      finder ??= this.#finder(link, probes);
      return finder(probes.map(({ leaf }) => valuesOf(leaf)));
    };
    const lazily = (column: LoadedInput, compute: () => Int32Array): Match => {
      let rows: Int32Array | undefined;
      return { id, column, rows: () => (rows ??= compute()) };
    };

    const column = baseOf(present(probes[0]).leaf);
    const rows = rowsIn(this.#slices) + rowsIn(source.slices);
    const isDense =
      bytesOf(column.storage) <= 4 &&
      !column.storage.startsWith('f') &&
      column.max < 2 ** 31 - 1 &&
      domainSize(column) <= Math.min(domain.sizeMax, domain.sizeMin + domainPerRowMax * rows);
    if (isDense && probes.every(({ leaf }) => baseOf(leaf) === column)) {
      return lazily(column, () => {
        const values = domainOf(column);
        return find((leaf) => through(heap, leaf, values));
      });
    }

    if (!id && rowsIn(this.#slices) > passingRowsMax) decline('many rows meet a subquery by a wide key');
    const series = this.#series(id && `matches ${id}`, rowType);
    for (const [at, { key }] of this.#slices.entries()) {
      if (this.#lease.find(series, key)) continue;
      this.#lease.add(series, key, { values: find((leaf) => inSlice(heap, leaf, at)) });
      await setImmediate();
    }
    const index = inputOf(series, this.#slices, this.#lease);
    this.#indexIds.set(index, id);
    return lazily(index, () => new Int32Array(domainOf(index).values as ArrayLike<number>));
  }

  #finder({ place, keys, only }: Link, probes: readonly Reached[]) {
    const { heap } = this.#lease.cache;
    const source = present(this.#sources[place]);
    const leafOf = ({ sql }: InputTerm) => present(source.leaves.get(present(this.#needs.origins.get(sql)?.term).sql));
    const whole = (term: InputTerm) => withSpare(heap, leafOf(term), term.type.storage);
    const coders = keys.map(
      ({ own, probe }, at) => new KeyCoder(sideOf(leafOf(own), own), sideOf(present(probes[at]).leaf, probe)),
    );
    const owns = keys.map(({ own }) => whole(own));
    const table = new KeyTable(
      keysOf(
        owns,
        coders.flatMap((coder, at) => coder.own(present(owns[at]))),
        only && whole(only),
      ),
      rowsIn(source.slices),
      this.#join.sources[place]?.role === 'test',
    );
    return (columns: readonly Assembled[]) =>
      table.find(
        keysOf(
          columns,
          coders.flatMap((coder, at) => coder.probe(present(columns[at]))),
        ),
      );
  }

  #domainKey(column: LoadedInput): string {
    const { min, max, hasNulls, dictionary } = column;
    // A column of NULLs has a code before its dictionary has a string for it.
    return `${this.#indexIds.get(column)} ${min} ${max} ${hasNulls} ${dictionary?.id} ${dictionary?.size === 0}`;
  }

  #series(key: string | undefined, type: ScalarType, dictionary?: Dictionary): Series {
    return key ? this.#lease.series(key, type, dictionary) : this.#lease.privateSeries(type, dictionary);
  }
}
