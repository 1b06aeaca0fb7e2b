/** Runs a planned query: on this server, whole on one worker, or in two stages. */
import { memoize, onceAborted, SignalSlot } from '#common';
import { streamQuery } from '#kernel';
import {
  type Fragment,
  findSetting,
  isOn,
  type QueryResult,
  type ReadWorker,
  unguardedOf,
  unlessDeclined,
} from '#planner';
import { printQuery } from '#sql';
import type { Context } from '../context.ts';
import { type Planned, readsStoredRows } from '../statements/plan.ts';
import { primed } from './primed.ts';
import { planTwoStages, runTwoStages } from './two-stage.ts';
import type { Warehouse } from './warehouse.ts';

export const usesEngine = ({ settings }: Context) => isOn(settings, 'use_compiled_engine', true);

export async function ownKernelResult(
  sql: string,
  { kernel, format, kernelSettings: settings, database, signal }: Context,
): Promise<QueryResult> {
  return {
    route: 'kernel',
    body: streamQuery(await kernel.process(), { sql, format, settings }, { database, signal }),
  };
}

/** The state of the cluster can be read when a warehouse is full, and a server with no workers yet can be pinged. */
function needsNoWorker({ fragment, isAboutSystem }: Planned, { warehouses, settings }: Context): boolean {
  if (readsStoredRows(fragment)) return false;
  return (
    isAboutSystem ||
    (findSetting(settings, 'warehouse') === undefined && warehouses.get('read', 'default').workers.length === 0)
  );
}

const places = new SignalSlot<Promise<Warehouse<'read'>>>();

/** A statement has one place in the queue, however many plans it runs, and holds it until it is over. */
export function enterWarehouse({ warehouses, settings, client, signal }: Context): Promise<Warehouse<'read'>> {
  return memoize(places, signal, async () => {
    const warehouse = warehouses.choose('read', findSetting(settings, 'warehouse'));
    onceAborted(signal, await warehouse.enter(client, signal));
    return warehouse;
  });
}

/** A split starts from the bound query, which holds neither the rows of system tables nor dictionaries. */
export const canShare = ({ isAboutSystem, staysWhole, bound }: Planned, { workers }: Warehouse<'read'>) =>
  workers.length > 1 && !isAboutSystem && !staysWhole && bound.lookups.length === 0;

export function onOneWorker(
  warehouse: Warehouse<'read'>,
  { tables }: Fragment,
  { signal }: Context,
  work: (worker: ReadWorker) => Promise<QueryResult>,
) {
  return warehouse.onWorker({ key: tables[0]?.id ?? '', signal }, async (worker) => primed(await work(worker), signal));
}

export async function runPlanned(planned: Planned, context: Context): Promise<QueryResult> {
  const { bound, fragment } = planned;
  if (needsNoWorker(planned, context)) return ownKernelResult(printQuery(fragment.query), context);
  const warehouse = await enterWarehouse(context);
  const options = { format: context.format, useCompiledEngine: usesEngine(context) };
  const inTwoStages = async () =>
    runTwoStages(await planTwoStages(bound, fragment, warehouse, context), warehouse, options, context);
  const shared = canShare(planned, warehouse) ? await unlessDeclined(inTwoStages()) : undefined;
  const whole = { ...options, unguarded: unguardedOf(fragment.query) };
  return (
    shared ?? onOneWorker(warehouse, fragment, context, (worker) => worker.select(fragment, whole, context.signal))
  );
}
