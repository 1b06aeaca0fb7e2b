/** What a simulated process does with its catalog. */
import { present } from '#common';
import type { ObjectStore } from '#vfs';
import type { Catalog, Change, NewPart, Snapshot } from '../index.ts';
import { leaseIdOf } from '../lease-names.ts';
import { pause } from '../repeat.ts';
import { adding, creation, keys, upload } from './fixtures.ts';
import { type Insert, type Model, permanentTables, tablesOf } from './guarantees.ts';
import type { SimulatedEtcd } from './simulated-etcd.ts';
import type { Random } from './simulated-network.ts';
import type { Bucket } from './simulated-store.ts';

export interface World {
  readonly random: Random;
  readonly model: Model;
  readonly etcd: SimulatedEtcd;
  readonly bucket: Bucket;
}

export interface Actor extends World {
  readonly catalog: Catalog;
  readonly store: ObjectStore;
}

export const objectKeysOf = (snapshot: Snapshot) =>
  tablesOf(snapshot).flatMap(({ parts }) => parts.map(({ objectKey }) => objectKey));

function write({ model, catalog, store }: Actor, rows: readonly string[]): Promise<NewPart> {
  const id = `part${model.rows.size}`;
  model.rows.set(id, rows);
  return upload(catalog, store, id);
}

async function commit({ catalog, model }: Actor, what: string, changes: Change[]) {
  const outcome = await catalog.commit(changes);
  model.count(`${what} ${outcome.kind}`);
  return outcome;
}

async function insert(actor: Actor): Promise<void> {
  const { random, model, catalog } = actor;
  const token = random.chance(40) ? `token${model.inserts.length - random.below(6)}` : undefined;
  const record: Insert = { row: `row${model.inserts.length}`, token, outcome: { kind: 'rejected' } };
  model.inserts.push(record);
  const changes: Change[] = [];
  for (const table of tablesOf(catalog.latest()).filter(({ id }) => permanentTables.includes(id))) {
    // Some commits are too long for a key.
    const part = { ...(await write(actor, [record.row])), partition: random.chance(3) ? 'x'.repeat(40_000) : '' };
    changes.push({ ...adding(table, [part]), deduplicationTokens: token ? [token] : [] });
  }
  if (random.chance(20)) await pause(random.below(3000));
  record.outcome = { kind: 'unknown', cause: 'no answer yet' };
  record.outcome = await commit(actor, 'insert', changes).catch((error) => {
    record.outcome = { kind: 'rejected' };
    throw error;
  });
}

async function merge(actor: Actor): Promise<void> {
  const { random, model, catalog } = actor;
  const table = random.pick(tablesOf(await catalog.snapshot()));
  const inputs = table.parts.filter(() => random.chance(70)).map(({ id }) => id);
  const output = await write(
    actor,
    inputs.flatMap((id) => present(model.rows.get(id))),
  );
  await commit(actor, 'merge', [adding(table, [output], inputs)]);
}

async function createOrDrop(actor: Actor): Promise<void> {
  const { random, catalog } = actor;
  const name = random.pick(['x', 'y']);
  const table = tablesOf(await catalog.snapshot()).find((it) => it.name === name);
  if (table) return void (await commit(actor, 'drop', [{ kind: 'dropTable', id: table.id }]));
  const part = await write(actor, []);
  await commit(actor, 'create', [{ ...(await creation(catalog, name, [], `of ${part.id}`)), parts: [part] }]);
}

async function undrop(actor: Actor): Promise<void> {
  const dropped = actor.catalog.droppedTables();
  if (dropped.length > 0)
    await commit(actor, 'undrop', [{ kind: 'undropTable', id: actor.random.pick(dropped).table.id }]);
}

async function read({ random, model, catalog, etcd, bucket }: Actor): Promise<void> {
  const leaseKey = keys.leases + leaseIdOf(`${await catalog.uploadPrefix()}part`);
  const acknowledged = model.acknowledgedVersion();
  let snapshot = await catalog.snapshot();
  model.require('acknowledged', snapshot.version >= acknowledged, `a snapshot lacks version ${acknowledged}`);
  if (random.chance(60)) {
    const version = Math.max(1, snapshot.version - random.below(25));
    snapshot = await catalog.snapshotAt({ version });
    model.require('history', snapshot.version === version, `version ${snapshot.version} stands for ${version}`);
    model.count('earlier snapshot');
  }
  model.see(snapshot);
  const release = await catalog.pin(snapshot);
  await pause(random.below(random.chance(30) ? 8000 : 1000));
  if (etcd.keys.read(leaseKey).entries.length > 0) {
    for (const key of objectKeysOf(snapshot)) model.require('objects', bucket.has(key), `${key} was pinned`);
    model.count('pinned read');
  }
  release();
}

const collect = async ({ model, catalog }: Actor) => model.count('collected', await catalog.collectGarbage());
const sweep = async ({ model, catalog }: Actor) => model.count('swept', await catalog.sweepOrphans());

export const steps = [insert, insert, insert, merge, merge, createOrDrop, undrop, read, read, collect, collect, sweep];
