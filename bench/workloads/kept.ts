/** Each system's own copy of a dataset, loaded once and kept between runs. */
import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Session } from 'chdb';
import type { Table } from '../generate.ts';
import { type PeerName, PeerProcess } from '../peers.ts';
import { startCubehouse } from '../systems.ts';
import { clickhouseLoad, duckdbLoad, loadCubehouse } from '../tables.ts';
import type { Dataset } from './workloads.ts';

export type SystemName = 'Cubehouse' | PeerName;

export const systemNames = ['Cubehouse', 'ClickHouse', 'DuckDB'] as const;

export interface Kept {
  readonly folder: string;
  readonly tables: readonly Table[];
}

export const pathOf = ({ folder }: Kept, system: SystemName) => join(folder, system.toLowerCase());

async function load(system: SystemName, path: string, tables: readonly Table[]): Promise<void> {
  if (system === 'Cubehouse') {
    const cubehouse = await startCubehouse(path);
    try {
      await loadCubehouse(cubehouse, tables);
      // Fills the disk cache.
      for (const { name } of tables)
        await cubehouse.send(`SELECT * FROM ${name} FORMAT Null SETTINGS use_compiled_engine = 0`);
    } finally {
      await cubehouse.close();
    }
  } else {
    const peer = new PeerProcess(system, path);
    const queries = tables.flatMap(system === 'DuckDB' ? duckdbLoad : clickhouseLoad);
    await peer.ask({ queries }).finally(() => peer.close());
  }
}

export async function keep(session: Session, { folder, generate }: Dataset): Promise<Kept> {
  const kept = { folder, tables: await generate(session) };
  for (const system of systemNames) {
    const path = pathOf(kept, system);
    const mark = `${path}.loaded`;
    if (existsSync(mark) && existsSync(path)) continue;
    console.log(`Loading ${path}`);
    for (const stale of [mark, path]) await rm(stale, { recursive: true, force: true });
    await load(system, path, kept.tables);
    await writeFile(mark, '');
  }
  return kept;
}
