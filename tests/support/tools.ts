/** Finds the servers that tests run against. As vitest's global setup, it installs those that are missing. */
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { findProgram, installAdvice, installCommand, missingPrograms } from '../../services/cli/local/programs.ts';

export const toolsFolder = fileURLToPath(new URL('../../.tools', import.meta.url));
const installMsMax = 600_000;
const suitesByTool = { etcd: 'the catalog on etcd', minio: 'storage on S3' };

export const findTool = (name: 'etcd' | 'minio') => findProgram(name, toolsFolder);

export default function setup(): (() => void) | undefined {
  const command = installCommand(toolsFolder);
  if (command) {
    console.log('Installing etcd and MinIO into .tools, once.');
    spawnSync(command.program, command.args, { stdio: 'inherit', timeout: installMsMax });
  }

  const missing = missingPrograms(toolsFolder);
  if (missing.length === 0) return undefined;
  const message = [
    ...missing.map((name) => `SKIPPED: the tests of ${suitesByTool[name]}, because ${name} was not found.`),
    installAdvice,
  ].join('\n');
  if (process.env.CI) throw new Error(`${message}\nIn CI, a skipped suite is a failure.`);
  // As the teardown, it prints last, where it is seen.
  return () => console.warn(`\n${message}\n`);
}
