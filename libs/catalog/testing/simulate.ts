/** Several processes on one simulated etcd and store. The caller fakes the timers. */
import { vi } from 'vitest';
import { QueryError } from '#common';
import type { ObjectStore } from '#vfs';
import { randomOf } from '../../../tests/support/random.ts';
import { openCatalogOn } from '../catalog.ts';
import type { Catalog } from '../index.ts';
import type { Kv } from '../kv.ts';
import { pause } from '../repeat.ts';
import { restore } from '../restore.ts';
import { creation, keys, objects } from './fixtures.ts';
import { Model, permanentTables } from './guarantees.ts';
import { SimulatedEtcd } from './simulated-etcd.ts';
import { InjectedFault, Link } from './simulated-network.ts';
import { connectStore } from './simulated-store.ts';
import { type Actor, objectKeysOf, steps, type World } from './workload.ts';

const processCount = 3;
const tasksPerProcess = 3;
const stormMs = 60_000;
/** Longer than any pause, lease and late request. */
const calmMs = 20_000;
const options = { leaseSeconds: 3, retentionMs: 300, recordsPerCheckpoint: 15, backsUp: true };

/** Breaks a guard, by changing what the catalog works with. */
export interface Sabotage {
  kv?(kv: Kv): Kv;
  store?(store: ObjectStore): ObjectStore;
  catalog?(catalog: Catalog): Catalog;
}

export async function simulate(seed: number, sabotage: Sabotage = {}): Promise<Model> {
  vi.clearAllTimers();
  vi.setSystemTime(1_000_000_000_000);
  const world = { random: randomOf(seed), model: new Model(), etcd: new SimulatedEtcd(), bucket: new Map() };
  let isOver = false;
  const running = run(world, sabotage)
    .catch((error) => world.model.require('errors', false, error.stack))
    .finally(() => {
      isOver = true;
    });
  while (!isOver) await vi.advanceTimersByTimeAsync(100);
  await running;
  return world.model;
}

async function connect(world: World, link: Link, sabotage: Sabotage = {}): Promise<Actor> {
  const [kv, plainStore] = [world.etcd.connect(link), connectStore(world.bucket, link)];
  const store = sabotage.store?.(plainStore) ?? plainStore;
  const catalog = await openCatalogOn(sabotage.kv?.(kv) ?? kv, { ...options, store });
  return { ...world, store, catalog: sabotage.catalog?.(catalog) ?? catalog };
}

async function run(world: World, sabotage: Sabotage): Promise<void> {
  const { random, model } = world;
  const { catalog: first } = await connect(world, new Link(random));
  await first.commit(await Promise.all(permanentTables.map((name) => creation(first, name))));
  await first.backUp();
  await first.close();

  const endMs = Date.now() + stormMs;
  const links = Array.from({ length: processCount }, () => startProcess(world, sabotage, endMs));
  const restores: Promise<void>[] = [];
  while (Date.now() < endMs) {
    await pause(random.below(3000));
    const index = random.below(processCount);
    if (random.chance(25)) links[index].suspend(random.below(7000));
    else if (random.chance(40)) links[index].cut(random.below(4000));
    else if (random.chance(15)) {
      links[index].kill();
      links[index] = startProcess(world, sabotage, endMs);
    }
    restores.push(checkRestore(world).catch((error) => model.require('restore', false, error.stack)));
  }
  for (const link of links) link.faultPercent = 0;
  await pause(calmMs);
  await Promise.all(restores);
  await checkRestore(world, model.acknowledgedVersion());
  for (const link of links) link.kill();
  await pause(calmMs);
  await checkQuiet(await connect(world, new Link(random), sabotage));
}

function startProcess(world: World, sabotage: Sabotage, endMs: number): Link {
  const { random, model } = world;
  const link = new Link(random);
  const report = (error: Error) => {
    const isExpected =
      error instanceof InjectedFault || (error instanceof QueryError && /no longer kept/.test(error.message));
    model.require('errors', isExpected, String(error.stack));
  };
  const work = async (actor: Actor) => {
    while (Date.now() < endMs)
      await random
        .pick(steps)(actor)
        .catch(report)
        .then(() => pause(random.below(200)));
  };
  connect(world, link, sabotage).then((actor) => {
    link.faultPercent = random.pick([2, 6, 12]);
    actor.catalog.onChange(() => model.see(actor.catalog.latest()));
    for (let task = 0; task < tasksPerProcess; task++) void work(actor);
  }, report);
  return link;
}

/** As if etcd were lost at this instant. */
async function checkRestore(world: World, versionMin = 0): Promise<void> {
  const { random, model } = world;
  const copy = { ...world, etcd: new SimulatedEtcd(), bucket: new Map(world.bucket) };
  const link = new Link(random);
  const stores = { kv: copy.etcd.connect(link), store: connectStore(copy.bucket, link), keys, objects };
  const { version } = await restore(stores, Date.now);
  const { catalog } = await connect(copy, link);
  const { missing } = await catalog.audit();
  model.see(catalog.latest(), 'restore');
  model.require('restore', missing.length === 0, `version ${version} lacks ${missing}`);
  model.require('restore', catalog.latest().version === version && version >= versionMin, `it reached ${version}`);
  model.count('restored');
  await catalog.close();
}

async function checkQuiet({ catalog, model, bucket }: Actor): Promise<void> {
  const last = await catalog.snapshot();
  const live = objectKeysOf(last);
  for (const key of live) model.require('objects', bucket.has(key), `${key} is live`);
  model.check(last);

  await catalog.collectGarbage();
  await catalog.sweepOrphans();
  const under = (prefix: string) => [...bucket.keys()].filter((key) => key.startsWith(prefix));
  const chains = new Set(under(objects.backups).map((key) => key.split('-')[1]));
  const { needed, missing } = await catalog.audit();
  const held = [objects.parts, objects.records, objects.checkpoints, objects.history].flatMap(under);
  model.require('objects', missing.length === 0, `${missing} are needed`);
  model.require('leaks', under(objects.parts).length <= live.length, 'there are parts that no table has');
  model.require(
    'leaks',
    under(objects.checkpoints).length <= 1 && chains.size === 1,
    'old checkpoints or backups stay',
  );
  model.require('leaks', held.length <= needed, `${held.length} objects stay, and ${needed} are needed`);
  await catalog.close();
}
