/** Mounts on a real kernel, over a folder whose requests are recorded. */
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Kernel, outputClause } from '#kernel';
import { parseStatement, parseTableDefinition, printQuery, printTableDefinition } from '#sql';
import { openStore } from '#vfs';
import { LocalTable, localName, Mounts, packPart, scratchDatabase } from '../index.ts';

export async function openRig() {
  const root = await mkdtemp(join(tmpdir(), 'cubehouse-mounts-'));
  const kernel = await Kernel.start({ directory: join(root, 'kernel'), memoryBytesMax: 2e9 });
  const folder = await openStore(join(root, 'store'), {});
  const rows = async (sql: string) => (await kernel.process()).rows(sql);

  /** Each of `inserts` is a SELECT. `plain` names an ordinary table of the kernel's with the same rows. */
  async function createTable(sql: string, inserts: readonly string[]) {
    const definition = parseTableDefinition(sql);
    const columns = definition.columns.map(({ name, type }, id) => ({ id, name, type }));
    const schema = { columns, definition: printTableDefinition(definition) };
    const table = { id: randomUUID(), name: 't', schema, schemaVersion: 1, parts: [] };
    const staging = await LocalTable.create(await kernel.process(), scratchDatabase('staging'), table);
    for (const select of inserts) {
      await rows(`INSERT INTO ${staging.name} SETTINGS min_insert_block_size_rows = 1e7, max_threads = 1 ${select}`);
    }
    const written = await rows(`SELECT path, partition_id, rows FROM system.parts
      WHERE database = '${staging.database}' ORDER BY min_block_number`);
    for (const [path, partitionId, count] of written) {
      const id = randomUUID();
      const object = await packPart(folder, id, path, columns, new AbortController().signal);
      table.parts.push({ id, ...object, partitionId, partition: '', rows: Number(count), ranges: {}, version: 1 });
    }
    return { ...table, plain: staging.name };
  }

  /** A worker's view. Two of them must not mount the same table at the same schema version, as they share a kernel. */
  async function openWorker({ cacheDirectory = join(root, randomUUID()), cacheBytesMax = 1e9, ...options } = {}) {
    const requests: { bytes: number; round: number }[] = [];
    let roundsDone = 0;
    const store = {
      async get(key, range, signal) {
        const round = roundsDone + 1;
        requests.push({ bytes: range.end - range.start, round });
        await worker.beforeReply?.();
        roundsDone = Math.max(roundsDone, round);
        return folder.get(key, range, signal);
      },
    };
    const mounts = await Mounts.open({ kernel, store, cacheDirectory, cacheBytesMax, ...options });

    /** In `sql`, `@` stands for the first scan's table and `@@` for the second's. */
    async function mount(scans, sql: string, settings = [], signal = undefined) {
      const { query } = parseStatement(sql.replace(/@+/g, (marks) => localName(scans[marks.length - 1])));
      const held = await mounts.mount(scans, query, signal, settings);
      const statement = `${held.localize(printQuery(query))} ${outputClause('TSV', [...settings, ...held.settings])}`;
      return { ...held, read: () => held.process.rows(statement) };
    }

    const worker = {
      mounts,
      cacheDirectory,
      mount,
      beforeReply: undefined,
      async query(scans, sql: string, settings = []) {
        const held = await mount(scans, sql, settings);
        return held.read().finally(held.release);
      },
      /** Since the last call. A request is in a later round than every reply that came before it. */
      traffic() {
        const made = requests.splice(0);
        const rounds = new Set(made.map(({ round }) => round)).size;
        return { requests: made.length, rounds, bytes: made.reduce((sum, { bytes }) => sum + bytes, 0) };
      },
    };
    return worker;
  }

  let schemaVersion = 1;
  return {
    root,
    kernel,
    rows,
    createTable,
    openWorker,
    /** The same parts under a name that no local table has yet. */
    anew: (table) => ({ ...table, schemaVersion: ++schemaVersion }),
    async close() {
      await kernel.close();
      await rm(root, { recursive: true, force: true });
    },
  };
}
