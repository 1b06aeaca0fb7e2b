import { join, resolve } from 'node:path';
import { type Backing, fetchText } from '../services/cli/local/backing.ts';
import { Child } from '../services/cli/local/child.ts';
import { findProgram } from '../services/cli/local/programs.ts';

export function programNamed(name: 'etcd' | 'minio'): string {
  const program = findProgram(name, resolve('.tools'));
  if (!program) throw new Error(`This needs ${name}. Put it on PATH, or run npm test, which installs it`);
  return program;
}

export async function startBacking(launch: Backing, directory: string): Promise<Child> {
  const child = new Child({ ...launch, logPath: join(directory, `${launch.name}.log`) });
  await child.until(() => fetchText(launch.healthUrl));
  return child;
}
