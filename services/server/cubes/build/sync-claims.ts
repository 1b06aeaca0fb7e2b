/** SYSTEM SYNC CUBE holds a claim while it waits, by which the builder learns of it on whatever server that runs. */
import { randomUUID } from 'node:crypto';
import type { Catalog, Table } from '#catalog';

export interface Sync {
  readonly name: string;
  /** The fact table's last, when the statement began. */
  readonly block: number;
}

const prefixOf = ({ id }: Table) => `cube-sync/${id}/`;

export const newSync = (cube: Table, block: number): Sync => ({
  name: `${prefixOf(cube)}${block}/${randomUUID()}`,
  block,
});

export function syncsOf(catalog: Catalog, cube: Table): Sync[] {
  const prefix = prefixOf(cube);
  return catalog
    .claims()
    .filter(({ name }) => name.startsWith(prefix))
    .map(({ name }) => ({ name, block: Number.parseInt(name.slice(prefix.length), 10) }));
}
