/** Notes each name that binding looks up in a snapshot, found or not, so that another snapshot can be asked the same. */
import type { Database, Snapshot, Table } from '#catalog';
import { memoize } from '#common';
import { digest } from '#cube';

/** The keys that were asked of one map. */
class Asked {
  readonly #keys = new Set<string>();
  #isListed = false;

  /** Anything but a plain look-up counts as reading the whole map. */
  watch<Value>(map: ReadonlyMap<string, Value>, wrap = (value: Value) => value): ReadonlyMap<string, Value> {
    const get = (key: string) => {
      this.#keys.add(key);
      const value = map.get(key);
      return value && wrap(value);
    };
    return new Proxy(map, {
      get: (_, property) => {
        if (property === 'get') return get;
        this.#isListed = true;
        const all = new Map([...map].map(([key, value]) => [key, wrap(value)]));
        const member = Reflect.get(all, property, all);
        return typeof member === 'function' ? member.bind(all) : member;
      },
    });
  }

  keysOf(map: ReadonlyMap<string, unknown>): Iterable<string> {
    return this.#isListed ? map.keys() : this.#keys;
  }
}

export class Consulted {
  readonly #databases = new Asked();
  readonly #tables = new Map<string, Asked>();

  watch(snapshot: Snapshot): Snapshot {
    const wrap = (database: Database) => ({
      ...database,
      tables: memoize(this.#tables, database.name, () => new Asked()).watch(database.tables),
    });
    return { ...snapshot, databases: this.#databases.watch(snapshot.databases, wrap) };
  }

  /** Two snapshots with equal `meanings` bind the query alike. */
  in({ databases }: Snapshot): { readonly meanings: string; readonly tables: readonly Table[] } {
    const tables: Table[] = [];
    const meanings: unknown[] = [];
    for (const name of this.#databases.keysOf(databases)) {
      const database = databases.get(name);
      if (!database) continue;
      meanings.push([name]);
      for (const key of this.#tables.get(name)?.keysOf(database.tables) ?? []) {
        const table = database.tables.get(key);
        if (!table) continue;
        tables.push(table);
        meanings.push(table.id, table.schemaVersion);
      }
    }
    return { meanings: digest(meanings), tables };
  }
}
