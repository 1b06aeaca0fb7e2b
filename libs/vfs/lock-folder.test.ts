import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { lockFolder } from './index.ts';
import { temporaryFolder } from './testing/temporary-folder.ts';

/** Node 20 cannot load TypeScript, so the other process takes the same lock by hand. */
async function lockInAnotherProcess(folder: string) {
  const script = `
    new (require('classic-level').ClassicLevel)(process.argv[1]).open().then(() => 'locked', () => 'refused')
      .then((answer) => process.stdout.write(answer));
    process.stdin.resume();`;
  const child = spawn(process.execPath, ['-e', script, join(folder, '.lock')]);
  onTestFinished(() => void child.kill('SIGKILL'));
  return { child, answer: String(await once(child.stdout, 'data')) };
}

test('refuses a second process, until the first is killed', async () => {
  const folder = temporaryFolder();
  const { child, answer } = await lockInAnotherProcess(folder);
  expect(answer).toBe('locked');
  await expect(lockFolder(folder)).rejects.toThrow(`The folder ${folder} is in use by another Cubehouse process`);
  child.kill('SIGKILL');
  await once(child, 'exit');
  await (await lockFolder(folder)).release();
});

test('a refused attempt from the same process, by any path, leaves the lock in force', async () => {
  const folder = temporaryFolder();
  const alias = join(temporaryFolder(), 'alias');
  await symlink(folder, alias);
  const lock = await lockFolder(folder);
  await expect(lockFolder(folder)).rejects.toThrow('is in use');
  await expect(lockFolder(alias)).rejects.toThrow('is in use');
  expect((await lockInAnotherProcess(folder)).answer).toBe('refused');
  await lock.release();
  await (await lockFolder(folder)).release();
});
