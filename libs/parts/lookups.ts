/** Dictionaries and Join tables in the kernel. Each is loaded once for each state of its source. */
import { memoize, settleAll, unlessAborted } from '#common';
import type { KernelProcess } from '#kernel';
import { printQuery, printSettings, type Query, quoteIdentifier, type Setting } from '#sql';
import { permissive } from './local-definition.ts';
import type { Mount } from './mounting.ts';
import type { Mounts } from './mounts.ts';
import type { TableScan } from './schema.ts';

/** A bound query, and all that it needs in the kernel. */
export interface Reading {
  readonly query: Query;
  readonly tables: readonly TableScan[];
  readonly lookups?: readonly Lookup[];
  /** All that it will run with. Without them, whole columns are fetched. */
  readonly settings?: readonly Setting[];
}

export interface Lookup {
  /** Of the dictionary or table. */
  readonly id: string;
  readonly kind: 'dictionary' | 'join';
  /** The kernel's database for it, which differs if its rows may. */
  readonly database: string;
  readonly name: string;
  /** What follows the name in the kernel's CREATE. A dictionary's source is the table `lookupRows(name)`. */
  readonly definition: string;
  readonly source: Reading;
}

export const lookupRows = (name: string) => `${name}_rows`;

const idleMsMax = 600_000;

interface Entry {
  readonly id: string;
  readonly ready: Promise<void>;
  readonly cancel: AbortController;
  users: number;
  isLoaded: boolean;
  isOutdated: boolean;
  idle?: NodeJS.Timeout;
}

class LoadedLookups {
  readonly #process: KernelProcess;
  readonly #mounts: Mounts;
  /** By database. */
  readonly #entries = new Map<string, Entry>();
  /** A name can be used again only once its database is gone. */
  readonly #dropping = new Map<string, Promise<unknown>>();

  constructor(process: KernelProcess, mounts: Mounts) {
    this.#process = process;
    this.#mounts = mounts;
  }

  hold(lookup: Lookup): { readonly ready: Promise<void>; release(): void } {
    const entry = memoize(this.#entries, lookup.database, () => this.#start(lookup));
    entry.users++;
    clearTimeout(entry.idle);
    const release = () => {
      if (--entry.users > 0) return;
      if (entry.isOutdated || !entry.isLoaded) this.#drop(lookup.database, entry);
      else entry.idle = setTimeout(() => this.#drop(lookup.database, entry), idleMsMax).unref();
    };
    return { ready: entry.ready, release };
  }

  #start(lookup: Lookup): Entry {
    for (const [database, earlier] of this.#entries) {
      if (earlier.id !== lookup.id) continue;
      earlier.isOutdated = true;
      if (earlier.users === 0) this.#drop(database, earlier);
    }
    const cancel = new AbortController();
    const ready = this.#load(lookup, cancel.signal).then(
      () => {
        entry.isLoaded = true;
      },
      (error) => {
        this.#drop(lookup.database, entry);
        throw error;
      },
    );
    const entry: Entry = { id: lookup.id, ready, cancel, users: 0, isLoaded: false, isOutdated: false };
    return entry;
  }

  async #load({ kind, database, name, definition, source }: Lookup, signal: AbortSignal): Promise<void> {
    await this.#dropping.get(database);
    const mount = await mountReading(this.#mounts, source, signal);
    const [own, rows] = [name, lookupRows(name)].map((table) => `${database}.${quoteIdentifier(table)}`);
    const settings = printSettings([...permissive, ...mount.settings]);
    const select = `SELECT * FROM (${mount.localize(printQuery(source.query))}) SETTINGS ${settings}`;
    const steps =
      kind === 'join'
        ? [`CREATE TABLE ${own} ${definition}`, `INSERT INTO ${own} ${select}`]
        : [
            `CREATE TABLE ${rows} ENGINE = Memory AS ${select}`,
            `CREATE DICTIONARY ${own} ${definition}`,
            `SYSTEM RELOAD DICTIONARY ${own}`,
            `TRUNCATE TABLE ${rows}`,
          ];
    const sql = [`CREATE DATABASE ${database} ENGINE = Atomic`, ...steps].join('; ');
    await mount.process.run(sql, { signal }).finally(mount.release);
  }

  #drop(database: string, entry: Entry): void {
    if (this.#entries.get(database) !== entry) return;
    this.#entries.delete(database);
    clearTimeout(entry.idle);
    entry.cancel.abort();
    const drop = () =>
      this.#process.run(`DROP DATABASE IF EXISTS ${database} SYNC SETTINGS check_table_dependencies = 0`);
    const dropped: Promise<unknown> = entry.ready
      .then(drop, drop)
      // If this fails the kernel has ended, and taken the database with it.
      .catch(() => undefined)
      .then(() => this.#dropping.get(database) === dropped && this.#dropping.delete(database));
    this.#dropping.set(database, dropped);
  }
}

const loaded = new WeakMap<object, LoadedLookups>();

/** As `Mounts.mount`, and also holds the lookups that the query calls. */
export async function mountReading(mounts: Mounts, reading: Reading, signal: AbortSignal): Promise<Mount> {
  const { tables, query, settings, lookups = [] } = reading;
  const mount = await mounts.mount(tables, query, signal, settings);
  if (lookups.length === 0) return mount;
  const { process } = mount;
  // Each mount wraps the process anew, but its pipes are the same for as long as it lives.
  const all = memoize(loaded, process.pipes, () => new LoadedLookups(process, mounts));
  const holds = lookups.map((lookup) => all.hold(lookup));
  const release = () => {
    for (const hold of holds) hold.release();
    mount.release();
  };
  try {
    await unlessAborted(settleAll(holds.map(({ ready }) => ready)), signal);
  } catch (error) {
    release();
    throw error;
  }
  return { ...mount, release };
}
