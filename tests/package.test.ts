import { execFileSync } from 'node:child_process';
import { cp, mkdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { clientOf, startCommand, temporaryFolder } from './support/warehouse.ts';

const manifest = JSON.parse(await readFile('package.json', 'utf8'));

test('the packed package serves the demo, with its declared dependencies alone', async () => {
  const folder = await temporaryFolder();
  onTestFinished(() => rm(folder, { recursive: true, maxRetries: 3 }));
  // Packed from a copy, because npm would rebuild the folder that other tests run from.
  const source = join(folder, 'source');
  await cp('dist', join(source, 'dist'), { recursive: true });
  await writeFile(join(source, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  const tarball = execFileSync('npm', ['pack', '--silent', source], { cwd: folder, encoding: 'utf8' }).trim();
  execFileSync('tar', ['-xzf', tarball], { cwd: folder });
  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(folder, 'node_modules', name);
    await mkdir(dirname(link), { recursive: true });
    await symlink(resolve('node_modules', name), link);
  }

  const program = join(folder, 'package', manifest.bin.cubehouse);
  const server = await startCommand(['serve', '--demo', '--port', '0', '--data', join(folder, 'data')], {}, program);
  onTestFinished(() => server.kill('SIGTERM'));
  await expect.poll(server.output, { timeout: 50_000 }).toMatch(/flights: 3,000,000 rows.*airports: 3,376 rows.*-d "/s);
  const { text, route } = await clientOf(server.url).request(/-d "(.*)"/.exec(server.output())[1]);
  expect([route, text]).toEqual(['compiled', expect.stringContaining('ORD')]);
});

test('the lock file names no registry, and covers every platform', async () => {
  const { packages } = JSON.parse(await readFile('package-lock.json', 'utf8'));
  for (const [folder, { resolved, optionalDependencies = {} }] of Object.entries(packages)) {
    expect(resolved, folder).toBeUndefined();
    for (const name of Object.keys(optionalDependencies))
      expect(Object.keys(packages)).toContain(`node_modules/${name}`);
  }
});
