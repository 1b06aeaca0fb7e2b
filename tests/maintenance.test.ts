import { join } from 'node:path';
import { Command, Option } from 'commander';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { openStore } from '#vfs';
import { adding, createTable, open, partIds, upload } from '../libs/catalog/testing/fixtures.ts';
import { temporaryFolder } from '../libs/vfs/testing/temporary-folder.ts';
import { addMaintenanceCommands } from '../services/cli/maintenance.ts';
import { hasEtcd, hasMinio, startEtcd, startMinio } from './support/servers.ts';

afterEach(() => void vi.unstubAllEnvs());

async function cubehouse(...words: string[]) {
  const program = new Command().exitOverride();
  const flags = ['--data <dir>', '--catalog <url>', '--storage <location>', '--s3-endpoint <url>'];
  addMaintenanceCommands(program, () => flags.map((flag) => new Option(flag)));
  const log = vi.spyOn(console, 'log').mockImplementation(() => {});
  try {
    await program.parseAsync(words, { from: 'user' });
    return { output: log.mock.calls.join('\n'), exitCode: process.exitCode ?? 0 };
  } finally {
    log.mockRestore();
    process.exitCode = undefined;
  }
}

test('check tells damage from litter', async () => {
  const data = temporaryFolder();
  await expect(cubehouse('check', '--data', data)).rejects.toThrow('There is no catalog');
  const store = await openStore(join(data, 'storage'));
  const catalog = await open({ location: join(data, 'catalog'), store });
  const [gone, cut, orphan] = await Promise.all(['gone', 'cut', 'orphan'].map((id) => upload(catalog, store, id)));
  await catalog.commit([adding(await createTable(catalog, 't'), [gone, cut])]);
  await catalog.close();
  expect(await cubehouse('check', '--data', data)).toEqual({
    output: `Orphans, which the next sweep deletes: 1\n  ${orphan.objectKey}\nChecked 2 objects at commit 2: no damage.`,
    exitCode: 0,
  });

  await store.delete([gone.objectKey]);
  await store.put(cut.objectKey, Buffer.alloc(3));
  const { output, exitCode } = await cubehouse('check', '--data', data);
  expect(output).toContain(`Missing objects: 1\n  ${gone.objectKey}`);
  expect(output).toContain(`${cut.objectKey} has 3 bytes, not 10`);
  expect(exitCode).toBe(1);
});

test.skipIf(!hasEtcd || !hasMinio)('restore brings a lost etcd back from S3, as of the backup', async () => {
  const [minio, lost, fresh] = await Promise.all([startMinio(), startEtcd(), startEtcd()]);
  for (const server of [minio, lost, fresh]) onTestFinished(() => server.stop());
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
  const storage = `s3://${minio.bucket}/warehouse`;
  const on = (url: string) => ['--catalog', url, '--storage', storage, '--s3-endpoint', minio.endpoint];
  const store = await openStore(storage, { s3Endpoint: minio.endpoint });
  onTestFinished(() => store.close());
  const catalog = await open({ location: lost.url, store, now: () => 1000 });
  const table = await createTable(catalog, 't');
  await catalog.commit([adding(table, [await upload(catalog, store, 'kept')])]);
  const point = 'commit 2, made at 1970-01-01T00:00:01.000Z';
  expect((await cubehouse('backup', ...on(lost.url))).output).toBe(`Backed up to ${point}.`);
  const late = await upload(catalog, store, 'late');
  await catalog.commit([adding(table, [late])]);
  await expect(cubehouse('restore', ...on(lost.url))).rejects.toThrow('in use');
  await catalog.close();
  await lost.stop();

  const { output, exitCode } = await cubehouse('restore', ...on(fresh.url));
  expect(output).toContain(`Restored to ${point}.`);
  expect(output).toContain(`kept 7 days from the restore: 1\n  ${late.objectKey}`);
  expect(exitCode).toBe(0);
  const restored = await open({ location: fresh.url, store });
  expect([await partIds(restored, 't'), await restored.sweepOrphans()]).toEqual([['kept'], 0]);
});
