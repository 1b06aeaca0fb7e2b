/**
 * Makes the columns of joined sources readable from the rows of the root. Each becomes a lookup by one number of the
 * row: its key if that is a small integer, or else the place of its match, which is found once and kept.
 */
import { hash } from 'node:crypto';
import { memoize, present, rowsIn } from '#common';
import { type ScalarType, scalarType } from '#kernel';
import type { Slice } from '#parts';
import { Declined, decline } from '#planner';
import { type Assembled, rowsOf } from '../columns/assemble.ts';
import type { Series } from '../columns/cache.ts';
import type { Dictionary } from '../columns/dictionary.ts';
import type { Lease } from '../columns/lease.ts';
import { inputOf, type Loaded, type LoadedInput } from '../columns/loader.ts';
import { bytesOf, isFloat } from '../columns/storage.ts';
import { Workspace } from '../columns/workspace.ts';
import type { InputTerm } from '../plan/plan.ts';
import { flag } from '../plan/terms.ts';
import {
  baseOf,
  type Domain,
  domainOf,
  domainSize,
  inSlice,
  type LoadedLeaf,
  pick,
  scatter,
  through,
  viewOf,
  withSpare,
} from './arrays.ts';
import type { FlatJoin, Link } from './flatten.ts';
import { finderOf, type KeyLeaf, keyPlaces } from './keys.ts';
import { missingSql, type Needs, type Origin } from './needs.ts';

export interface LoadedSource extends Loaded {
  /** Equal only for the same rows. The result of a subquery has none, so nothing made from it is kept. */
  readonly version?: string;
}

/** A leaf over the rows of the root. Leaves of one `id` are equal in each slice that both have. */
export interface Reached {
  readonly leaf: LoadedLeaf;
  readonly id?: string;
}

export interface RootRows {
  /** What is kept, is kept for each of them, so the root's version need not cover its parts. */
  readonly slices: readonly Slice[];
  readonly lease: Lease;
  /** Awaited between the steps of long work. */
  pause(): Promise<unknown>;
}

interface Match {
  readonly id?: string;
  readonly column: LoadedInput;
  /** From a value for each row of the source, and one more for no match, to one for each in the domain of `column`. */
  spread(space: Workspace, values: Assembled): Assembled;
}

const rowType = present(scalarType('Int32'));
/** A table with more entries than this for each row costs more than finding each row's match. */
const domainPerRowMax = 4;
const domain = { sizeMin: 1 << 16, sizeMax: 1 << 25 };
/** The kernel is faster at finding the matches of more rows, if they cannot be kept. */
const passingRowsMax = 300_000;

const digest = (parts: readonly unknown[]) =>
  parts.includes(undefined) ? undefined : hash('sha1', JSON.stringify(parts), 'base64');

/** Too many rows probe a subquery by a key that indexes no table. */
export class WideKey extends Declined {
  readonly place: number;

  constructor(place: number) {
    super('many rows meet a subquery by a wide key');
    this.place = place;
  }
}

function once<T>(compute: () => T): () => T {
  let value: T | undefined;
  return () => (value ??= compute());
}

export class Matching {
  readonly #join: FlatJoin;
  readonly #needs: Needs;
  readonly #sources: readonly (LoadedSource | undefined)[];
  readonly #slices: readonly Slice[];
  readonly #lease: Lease;
  readonly #pause: () => Promise<unknown>;
  readonly #reached = new Map<string, Promise<Reached>>();
  readonly #matches = new Map<number, Promise<Match>>();
  /** What each kept column of matches stands for. */
  readonly #indexIds = new Map<LoadedInput, string | undefined>();

  constructor(
    join: FlatJoin,
    needs: Needs,
    sources: readonly (LoadedSource | undefined)[],
    { slices, lease, pause }: RootRows,
  ) {
    this.#join = join;
    this.#needs = needs;
    this.#sources = sources;
    this.#slices = slices;
    this.#lease = lease;
    this.#pause = pause;
  }

  reach(sql: string): Promise<Reached> {
    return memoize(this.#reached, sql, () => this.#reach(present(this.#needs.origins.get(sql))));
  }

  /** Declines if a row of the root could have several matches, which matters even where no column shows it. */
  async checkMatches(): Promise<void> {
    for (const { place } of this.#join.links) await this.reach(missingSql(place));
  }

  async #reach({ place, term, spare }: Origin): Promise<Reached> {
    const source = this.#sourceAt(place);
    const own = term && present(source.leaves.get(term.sql));
    if (place === this.#join.root) return { leaf: present(own), id: digest([source.version, term?.sql]) };

    const { column, spread, id: matchId } = await this.#match(place);
    const dictionary = own?.dictionary;
    const id = digest([matchId, term?.sql ?? '', `${spare}`, typeof spare, dictionary?.id ?? '']);
    const values = (space: Workspace) => {
      if (!own) return { values: new Uint8Array(rowsIn(source.slices) + 1).fill(1, -1) };
      const last = typeof spare === 'string' ? present(dictionary).intern(spare) : spare;
      return withSpare(space, own, present(term).type.storage, last);
    };
    const series = this.#series(id && `joined ${id}`, term?.type ?? flag, dictionary);
    const key = this.#domainKey(column);
    const piece =
      this.#lease.find(series, key) ??
      Workspace.use(this.#lease.cache, (space) => this.#lease.add(series, key, spread(space, values(space))));
    return { leaf: { kind: 'lookup', column, first: column.min, piece, dictionary }, id };
  }

  #match(place: number): Promise<Match> {
    return memoize(this.#matches, place, () => this.#link(present(this.#join.links.find((it) => it.place === place))));
  }

  async #link({ place, keys, only }: Link): Promise<Match> {
    const { cache } = this.#lease;
    const { slices, leaves, version } = this.#sourceAt(place);
    const probes: (Reached & KeyLeaf)[] = [];
    for (const { probe } of keys) probes.push({ ...(await this.reach(probe.sql)), type: probe.type });
    const ownSql = ({ sql }: InputTerm) => present(this.#needs.origins.get(sql)?.term).sql;
    const keyLeaf = (term: InputTerm) => ({ leaf: present(leaves.get(ownSql(term))), type: term.type });
    const mayRepeat = this.#join.sources[place]?.role === 'test';
    const source = { slices, keys: keys.map(({ own }) => keyLeaf(own)), only: only && keyLeaf(only), mayRepeat };
    const pairs = keys.flatMap(({ own }, at) => [ownSql(own), probes[at]?.id]);
    const id = digest([version, mayRepeat, only ? ownSql(only) : '', ...pairs]);
    const finder = once(() => finderOf(cache, source, probes));
    const find = (valuesOf: (leaf: LoadedLeaf) => Assembled) => finder()(probes.map(({ leaf }) => valuesOf(leaf)));

    const { leaf: probe } = present(probes[0]);
    const column = baseOf(probe);
    const sizeMax = Math.min(domain.sizeMax, domain.sizeMin + domainPerRowMax * rowsIn([...this.#slices, ...slices]));
    const isDense = (values: Domain & Pick<LoadedInput, 'storage'>) =>
      bytesOf(values.storage) <= 4 &&
      !isFloat(values.storage) &&
      values.max < 2 ** 31 - 1 &&
      domainSize(values) <= sizeMax;
    const own =
      probe.kind === 'input'
        ? probe
        : { ...probe.piece.values, hasNulls: Boolean(probe.piece.nulls), dictionary: probe.dictionary };
    if (probes.length === 1 && isDense(own) && (probe.kind === 'input' || probe.first === column.min)) {
      const places = once(() => keyPlaces(cache, source, own));
      const spread: Match['spread'] = (space, values) => {
        const table = scatter(space, values, places(), domainSize(own));
        return probe.kind === 'input' ? table : pick(space, table, viewOf(cache.heap, probe.piece), own.min);
      };
      return { id, column, spread };
    }
    if (isDense(column) && probes.every(({ leaf }) => baseOf(leaf) === column)) {
      const rows = once((values = domainOf(column)) =>
        Workspace.use(cache, (space) => find((leaf) => through(space, leaf, values))),
      );
      return { id, column, spread: (space, values) => pick(space, values, { values: rows() }) };
    }

    if (!id && rowsIn(this.#slices) > passingRowsMax) throw new WideKey(place);
    const series = this.#series(id && `matches ${id}`, rowType);
    for (const [at, { key }] of this.#slices.entries()) {
      if (this.#lease.find(series, key)) continue;
      this.#lease.add(series, key, {
        values: Workspace.use(cache, (space) => find((leaf) => inSlice(space, leaf, at))),
      });
      await this.#pause();
    }
    const index = inputOf(series, this.#slices, this.#lease);
    this.#indexIds.set(index, id);
    return { id, column: index, spread: (_, values) => rowsOf(values, index.min, domainSize(index)) };
  }

  #sourceAt(place: number): LoadedSource {
    return this.#sources[place] ?? decline('a subquery has not run');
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
