/** Finds the servers that tests run against. As vitest's global setup, it installs those that are missing. */
import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const installArguments = ['create', '-y', '-p', '.tools', '-c', 'conda-forge', 'etcd', 'minio-server'];
const installMsMax = 600_000;
const suitesByTool = { etcd: 'the catalog on etcd', minio: 'storage on S3' };

export function findTool(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), join(root, '.tools', 'bin')];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export default function setup(): (() => void) | undefined {
  const findMissing = () => Object.entries(suitesByTool).filter(([name]) => !findTool(name));
  const micromamba = findTool('micromamba');
  if (findMissing().length > 0 && micromamba) {
    console.log('Installing etcd and MinIO into .tools, once.');
    // micromamba takes a prefix with no slash for the name of an environment in its own root.
    const absolute = installArguments.map((argument) => (argument === '.tools' ? join(root, argument) : argument));
    spawnSync(micromamba, absolute, { cwd: root, stdio: 'inherit', timeout: installMsMax });
  }

  const missing = findMissing();
  if (missing.length === 0) return undefined;
  const message = [
    ...missing.map(([name, suites]) => `SKIPPED: the tests of ${suites}, because ${name} was not found.`),
    'Put etcd and minio on PATH, or install micromamba and run the tests again. They then run:',
    `  micromamba ${installArguments.join(' ').replace('.tools', './.tools')}`,
  ].join('\n');
  if (process.env.CI) throw new Error(`${message}\nIn CI, a skipped suite is a failure.`);
  // As the teardown, it prints last, where it is seen.
  return () => console.warn(`\n${message}\n`);
}
