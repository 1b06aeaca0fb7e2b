import { realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { QueryError } from '#common';
import { hasCode, makeDurableDirectory } from './files.ts';

/**
 * LevelDB takes a POSIX lock, which a process loses when it closes any descriptor of the file. A second attempt from
 * the process that holds the lock would do just that, so it must not reach LevelDB.
 */
const lockedHere = new Set<string>();

/** Opens a LevelDB that no one else can open until it is closed or this process dies. Errors name `folder`. */
export async function openLevel(directory: string, folder = directory): Promise<ClassicLevel> {
  const inUse = () =>
    new QueryError('CANNOT_OPEN_FILE', `The folder ${resolve(folder)} is in use by another Cubehouse process`);
  const unusable = (cause: unknown) =>
    new QueryError('CANNOT_OPEN_FILE', `Cannot open the folder ${resolve(folder)}: ${cause}`, { cause });

  await makeDurableDirectory(resolve(directory)).catch((cause) => Promise.reject(unusable(cause)));
  const path = await realpath(directory);
  if (lockedHere.has(path)) throw inUse();
  lockedHere.add(path);
  const level = new ClassicLevel(path);
  try {
    await level.open();
  } catch (error) {
    lockedHere.delete(path);
    const cause = error instanceof Error ? (error.cause ?? error) : error;
    throw hasCode(cause, 'LEVEL_LOCKED') ? inUse() : unusable(cause);
  }
  level.once('closed', () => lockedHere.delete(path));
  return level;
}

/** Keeps other processes out of a folder. The operating system frees the lock however its holder ends. */
export async function lockFolder(directory: string): Promise<{ release(): Promise<void> }> {
  // Node has no file locks of its own, so an empty LevelDB lends us one.
  const level = await openLevel(join(directory, '.lock'), directory);
  return { release: () => level.close() };
}
