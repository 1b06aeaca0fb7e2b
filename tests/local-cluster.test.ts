import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmod, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../libs/vfs/testing/temporary-folder.ts';
import { canCluster, eventually } from './support/cluster.ts';
import { findTool, toolsFolder } from './support/tools.ts';
import { cli, clientOf, startCommand } from './support/warehouse.ts';

const env = { PATH: `${process.env.PATH}${delimiter}${join(toolsFolder, 'bin')}` };

/** Every process of a cluster has its folder among its arguments. */
const processesIn = (data: string) =>
  execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(data));

async function start(data: string, variables = env) {
  const command = await startCommand(['cluster', '--data', data, '--port', '0', '--read-workers', '1'], variables);
  onTestFinished(() => command.kill('SIGTERM'));
  return { ...command, ...clientOf(command.url) };
}

describe.skipIf(!canCluster)('cubehouse cluster', { timeout: 120_000 }, () => {
  test('takes another worker, keeps its data, and leaves no process behind', async () => {
    const data = join(temporaryFolder(), "it's here");
    const first = await start(data);
    await first.query('CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(10)');
    await expect(start(data)).rejects.toThrow('in use by another Cubehouse process');

    const [, command] = await eventually(() => /\((\. .* read-worker)\)/.exec(first.output()) ?? expect.fail());
    const worker = spawn('sh', ['-c', command.replace('&& ', '&& exec ')], { stdio: 'ignore' });
    onTestFinished(() => void worker.kill('SIGKILL'));
    await eventually(async () =>
      expect(await first.query("SELECT count() FROM system.members WHERE role = 'read-worker'")).toBe('2\n'),
    );
    worker.kill('SIGTERM');
    await once(worker, 'exit');
    expect(processesIn(data).length).toBeGreaterThan(5);
    expect([await first.kill('SIGINT'), processesIn(data)]).toEqual([0, []]);

    const second = await start(data);
    expect(await second.query('SELECT sum(n) FROM kept')).toBe('45\n');
    expect([await second.kill('SIGTERM'), processesIn(data)]).toEqual([0, []]);
  });

  test('installs what is missing, and stops everything when a child fails to start', async () => {
    const [data, bin] = [temporaryFolder(), temporaryFolder()];
    const taken = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void taken.close());
    await once(taken, 'listening');
    const install = `/bin/mkdir -p "$4/bin" && /bin/ln -s "${findTool('etcd')}" "${findTool('minio')}" "$4/bin"`;
    await writeFile(join(bin, 'micromamba'), `#!/bin/sh\n${install}\n`);
    await chmod(join(bin, 'micromamba'), 0o755);
    const args = ['cluster', '--data', data, '--port', String(taken.address().port), '--read-workers', '0'];
    await expect(startCommand(args, { PATH: bin })).rejects.toThrow(/Installing.*server did not start.*--port/s);
    await eventually(() => expect(processesIn(data)).toEqual([]));
  });
});

test('without etcd, MinIO or micromamba, it says how to get them', () => {
  const data = temporaryFolder();
  const { status, stderr } = spawnSync(process.execPath, [cli, 'cluster', '--data', data], { env: { PATH: data } });
  expect([status, String(stderr)]).toEqual([1, expect.stringContaining('needs etcd and minio. Put')]);
});
