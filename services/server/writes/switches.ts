/** SYSTEM STOP MERGES, or CUBE BUILDS, holds on every server, until it is undone or a week old. */
import type { Catalog, Table } from '#catalog';

export type Switch = 'merges' | 'ttl-merges' | 'cube-builds';

const markOf = (name: Switch, { id }: Table) => `stopped/${name}/${id}`;

export async function isStopped({ marks }: Catalog, name: Switch, table: Table): Promise<boolean> {
  return (await marks.get(markOf(name, table))) !== undefined;
}

export async function setStopped({ marks }: Catalog, name: Switch, table: Table, stopped: boolean): Promise<void> {
  const mark = markOf(name, table);
  if (stopped) return void (await marks.add(mark));
  const value = await marks.get(mark);
  if (value !== undefined) await marks.remove(mark, value);
}
