/** How planning and etcd grow with the number of parts, each of which comes in a commit of its own. */
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { type Catalog, openCatalog } from '#catalog';
import { invariant, present } from '#common';
import { Kernel } from '#kernel';
import { bindQuery, Constants, pruneParts } from '#planner';
import { parseStatement } from '#sql';
import { openStore } from '#vfs';
import { etcdAt, freeUrls } from '../services/cli/local/backing.ts';
import { programNamed, startBacking } from './backing.ts';
import { median, printTable, timed } from './measure.ts';

const sizes = [1000, 100_000];
const writers = 32;
const secondsPerPart = 60;
const firstSecond = 1_700_000_000;
const runs = 201;

async function createTable(catalog: Catalog) {
  const databaseId = present(catalog.latest().databases.get('default')).id;
  const schema = {
    columns: [{ id: 1, name: 'at', type: 'DateTime' }],
    definition: '(`at` DateTime) ENGINE = MergeTree ORDER BY `at`',
  };
  await catalog.commit([{ kind: 'createTable', id: randomUUID(), databaseId, name: 'events', schema, parts: [] }]);
  return present(catalog.latest().databases.get('default')?.tables.get('events'));
}

export async function benchCatalog(directory: string): Promise<void> {
  const [url = '', peer = ''] = await freeUrls(2);
  const etcd = await startBacking(
    etcdAt({ program: programNamed('etcd'), directory: join(directory, 'etcd'), url }, [peer]),
    directory,
  );
  const kernel = await Kernel.start({ directory: join(directory, 'kernel'), memoryBytesMax: 2 ** 31 });
  const catalog = await openCatalog({ location: url, store: await openStore(join(directory, 'catalog-store'), {}) });
  try {
    const { id: tableId, schemaVersion } = await createTable(catalog);
    let made = 0;
    async function append(): Promise<void> {
      const [id, start] = [randomUUID(), firstSecond + secondsPerPart * made++];
      const ranges = { c1: { bounds: [String(start), String(start + secondsPerPart - 1)] as const } };
      const place = { objectKey: (await catalog.uploadPrefix()) + id, objectBytes: 1e6, indexOffset: 9e5 };
      const add = [{ id, ...place, partitionId: 'all', partition: 'tuple()', rows: 1e5, ranges }];
      invariant(
        (await catalog.commit([{ kind: 'changeParts', tableId, schemaVersion, add, remove: [] }])).kind === 'committed',
        'A commit failed',
      );
    }
    const context = { constants: new Constants(kernel), vocabulary: kernel.vocabulary, settings: [] };
    async function plan(part: number): Promise<void> {
      const start = firstSecond + secondsPerPart * part;
      const statement = parseStatement(
        `SELECT count() FROM events WHERE at >= ${start} AND at < ${start + 10 * secondsPerPart}`,
      );
      invariant(statement.kind === 'query', 'Not a query');
      const bound = bindQuery(
        statement.query,
        { snapshot: await catalog.snapshot(), database: 'default' },
        kernel.vocabulary,
      );
      invariant((await pruneParts(bound, context))[0]?.parts.length === 10, 'Pruning kept the wrong parts');
    }

    const rows: string[][] = [];
    for (const size of sizes) {
      const fill = async () => {
        while (made < size) await append();
      };
      await Promise.all(Array.from({ length: writers }, fill));
      const medianOf = async (before: () => unknown) => {
        const times: number[] = [];
        for (let run = 0; run < runs; run++) {
          await before();
          times.push((await timed(() => plan((run * 7919) % (size - 10)))).ms);
        }
        return median(times).toFixed(2);
      };
      const [steady, afterCommit] = [await medianOf(() => undefined), await medianOf(append)];
      const status = await (await fetch(`${url}/v3/maintenance/status`, { method: 'POST', body: '{}' })).json();
      rows.push([size.toLocaleString('en-US'), steady, afterCommit, (Number(status.dbSize) / 1e6).toFixed(1)]);
    }
    printTable(['parts', 'planning, ms', 'just after a commit, ms', 'etcd, MB'], rows);
  } finally {
    await catalog.close();
    await Promise.all([kernel.close(), etcd.stop()]);
  }
}
