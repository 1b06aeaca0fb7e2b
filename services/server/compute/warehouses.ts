import { Gauge } from 'prom-client';
import type { Catalog, Snapshot } from '#catalog';
import { memoize, QueryError } from '#common';
import { fromByteString } from '#sql';
import { Warehouse } from './warehouse.ts';
import type { Directory, Role } from './workers.ts';

const defaults = { read: 'default', write: 'default_write' } as const;

export function requireWarehouse(snapshot: Snapshot, name: string) {
  const warehouse = snapshot.warehouses.get(name);
  if (!warehouse) throw new QueryError('BAD_ARGUMENTS', `Warehouse '${fromByteString(name)}' does not exist`);
  return warehouse;
}

/** Picks the warehouse for a piece of work. */
export class Warehouses {
  readonly #catalog: Catalog;
  readonly #directory: Directory;
  readonly #open = { read: new Map<string, Warehouse<'read'>>(), write: new Map<string, Warehouse<'write'>>() };

  constructor(catalog: Catalog, directory: Directory) {
    this.#catalog = catalog;
    this.#directory = directory;
    const gauge: Gauge = new Gauge({
      name: 'cubehouse_queue_statements',
      help: "This server's statements in a warehouse",
      labelNames: ['warehouse', 'state'],
      collect: () => {
        gauge.reset();
        for (const warehouse of catalog.latest().warehouses.keys()) {
          for (const [state, count] of Object.entries(this.load(warehouse))) gauge.set({ warehouse, state }, count);
        }
      },
    });
    catalog.onChange(() => {
      for (const open of Object.values(this.#open)) {
        for (const [name, { queue }] of open) {
          queue.advance();
          if (queue.running === 0 && !catalog.latest().warehouses.has(name)) open.delete(name);
        }
      }
    });
  }

  /** A client may name one warehouse for all its statements. Those that it has no role in go to the default. */
  choose<R extends Role>(role: R, wanted: string | undefined): Warehouse<R> {
    const snapshot = this.#catalog.latest();
    const named = wanted === undefined ? undefined : requireWarehouse(snapshot, wanted);
    const hasWorkers = (name: string) =>
      this.#catalog.members().some((member) => member.warehouse === name && member.role === `${role}-worker`);
    const { name, suspended } =
      named && (named.role === role || hasWorkers(named.name)) ? named : requireWarehouse(snapshot, defaults[role]);
    if (suspended) {
      throw new QueryError('SUPPORT_IS_DISABLED', `Warehouse '${name}' is suspended. Run RESUME WAREHOUSE ${name}`);
    }
    return this.get(role, name);
  }

  get<R extends Role>(role: R, name: string): Warehouse<R> {
    const open = this.#open[role] as Map<string, Warehouse<R>>;
    return memoize(open, name, () => new Warehouse(role, name, this.#directory, this.#catalog));
  }

  /** This server's statements in a warehouse. */
  load(name: string): { running: number; waiting: number } {
    const queues = Object.values(this.#open).flatMap((open) => open.get(name)?.queue ?? []);
    const total = (state: 'running' | 'waiting') => queues.reduce((sum, queue) => sum + queue[state], 0);
    return { running: total('running'), waiting: total('waiting') };
  }
}
