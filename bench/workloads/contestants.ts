/** Each system, newly started on its own copy of a dataset. */
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { present } from '#common';
import { timed } from '../measure.ts';
import { PeerProcess } from '../peers.ts';
import { startCubehouse } from '../systems.ts';
import { duckdbInMemory } from '../tables.ts';
import { type Kept, pathOf, type SystemName } from './kept.ts';
import type { Query } from './workloads.ts';

export type Settings = Readonly<Record<string, string>>;

export interface Run {
  readonly ms: number;
  /** Tab-separated text. */
  readonly body: string;
  readonly route?: string;
}

export interface Contestant {
  readonly pid: number;
  run(query: Query): Promise<Run>;
  /** Has a peer hold its columns decompressed in memory from now on, as Cubehouse does. */
  holdInMemory?(): Promise<unknown>;
  close(): Promise<unknown>;
}

export const noShortcuts = { use_result_cache: '0', use_cubes: '0' };

export const clickhouseSetup = (settings: Settings) =>
  `SET ${Object.entries({ use_query_cache: '0', use_query_condition_cache: '0', ...settings }).map((it) => it.join(' = '))}`;

/** Beside keeping decompressed blocks, it skips granules by the keys of a join's other side. */
const clickhouseInMemory = `SET use_uncompressed_cache = 1, merge_tree_max_rows_to_use_cache = 1e12,
  merge_tree_max_bytes_to_use_cache = 1e12, enable_join_runtime_filters_index_analysis = 1`;

/** So that no system waits for the disk because another ran before it. */
async function readThrough(path: string): Promise<void> {
  const found = await stat(path);
  if (found.isFile()) await finished(createReadStream(path, { highWaterMark: 1 << 20 }).resume());
  else
    for (const entry of await readdir(path, { withFileTypes: true }))
      if (!entry.isSymbolicLink()) await readThrough(join(path, entry.name));
}

export async function serveKept(dataset: Kept) {
  const path = pathOf(dataset, 'Cubehouse');
  await readThrough(join(path, 'cache'));
  return startCubehouse(path);
}

async function enterCubehouse(dataset: Kept, settings: Settings): Promise<Contestant> {
  const { pid, send, route, close } = await serveKept(dataset);
  // The peers have their sessions open too.
  await send('SELECT 1');
  async function run({ sql }: Query): Promise<Run> {
    const { ms, value } = await timed(() => send(sql, undefined, { ...noShortcuts, ...settings }));
    return { ms, body: value, route: route() };
  }
  return { pid, run, close };
}

/** `own` are settings for Cubehouse alone. */
export async function enter(
  system: SystemName,
  dataset: Kept,
  settings: Settings = {},
  own: Settings = {},
): Promise<Contestant> {
  if (system === 'Cubehouse') return enterCubehouse(dataset, { ...settings, ...own });
  await readThrough(pathOf(dataset, system));
  const peer = new PeerProcess(system, pathOf(dataset, system));
  await peer.ask({ setup: system === 'DuckDB' ? undefined : clickhouseSetup(settings), queries: [] });
  async function run({ sql, duckdb = sql }: Query): Promise<Run> {
    const { latenciesMs, answers } = await peer.ask({ queries: [system === 'DuckDB' ? duckdb : sql] });
    return { ms: present(latenciesMs[0]), body: present(answers[0]).body };
  }
  const inMemory = system === 'DuckDB' ? duckdbInMemory(dataset.tables) : [clickhouseInMemory];
  return { pid: peer.pid, run, holdInMemory: () => peer.ask({ queries: inMemory }), close: () => peer.close() };
}
