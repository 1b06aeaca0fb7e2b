/** What is left for the kernel once the engine has served some of a statement. */
import { writeFile } from 'node:fs/promises';
import { settleAll } from '#common';
import type { KernelProcess } from '#kernel';
import { localDatabase } from '#parts';
import { anyFieldType, type Fragment } from '#planner';
import { printQuery } from '#sql';
import type { Served } from './inner-queries.ts';
import { dataOf, overFile, replaceSelects } from './results.ts';
import { atOneTime } from './surroundings.ts';

/** Its query reads scratch files, which last until `release`. */
export async function remainderOf(
  fragment: Fragment,
  served: Served,
  process: KernelProcess,
): Promise<{ readonly fragment: Fragment; release(): void }> {
  const files: { readonly path: string; readonly data: Uint8Array; remove(): void }[] = [];
  const replaced = replaceSelects(served.query, (select) => {
    const result = served.results.get(select);
    if (!result) return undefined;
    const file = { ...process.scratchFile(), data: dataOf(result) };
    files.push(file);
    return overFile(result, file.path);
  });
  const release = () => {
    for (const file of files) file.remove();
  };
  await settleAll(files.map(({ path, data }) => writeFile(path, data))).catch((error) => {
    release();
    throw error;
  });
  const query = atOneTime(replaced, served.nowMs);
  const sql = printQuery(query);
  const tables = fragment.tables.filter((table) => sql.includes(localDatabase(table)));
  return { fragment: { ...fragment, query, tables, settings: [...fragment.settings, anyFieldType] }, release };
}
