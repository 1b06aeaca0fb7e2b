import type { TableScan } from '#parts';
import { type Destination, findSetting, type WriteWorker } from '#planner';
import type { Warehouse } from '../compute/warehouse.ts';
import type { Context, Storage } from '../context.ts';

export interface Write {
  readonly warehouse: Warehouse<'write'>;
  readonly table: TableScan;
  readonly client: string;
  readonly canRepeat?: () => boolean;
  readonly signal: AbortSignal;
}

export const writeWarehouse = ({ warehouses, settings }: Context) =>
  warehouses.choose('write', findSetting(settings, 'warehouse'));

/** Waits for a place in the warehouse, then has one of its workers upload parts. Each attempt makes parts of its own. */
export async function write<T>(
  { catalog }: Storage,
  { warehouse, table, client, canRepeat, signal }: Write,
  work: (worker: WriteWorker, to: Destination) => Promise<T>,
): Promise<T> {
  const leave = await warehouse.enter(client, signal);
  const attempt = async (worker: WriteWorker) => work(worker, { table, keyPrefix: await catalog.uploadPrefix() });
  return warehouse.onWorker({ key: table.id, canRepeat, signal }, attempt).finally(leave);
}
