/** Finds etcd and MinIO, or installs them. `prefix` is the folder for those that are not on PATH. */
import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';

const packages = { etcd: 'etcd', minio: 'minio-server' } as const;
type Program = keyof typeof packages;

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function findProgram(name: Program | 'micromamba', prefix: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), join(prefix, 'bin')];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

export const missingPrograms = (prefix: string) =>
  (Object.keys(packages) as Program[]).filter((name) => !findProgram(name, prefix));

/** The command that installs both, if either is missing and micromamba is here. `prefix` must be absolute. */
export function installCommand(prefix: string): { program: string; args: string[] } | undefined {
  const program = findProgram('micromamba', prefix);
  if (!program || missingPrograms(prefix).length === 0) return undefined;
  return { program, args: ['create', '-y', '-p', prefix, '-c', 'conda-forge', ...Object.values(packages)] };
}

export const installAdvice =
  'Put etcd and minio on PATH (conda-forge has them as etcd and minio-server). ' +
  'Or put micromamba on PATH and run this again, which then installs them.';
