/** What a catalog is called, in etcd and by its marker in the store. */
import { QueryError } from '#common';
import { decode } from './format.ts';
import type { Layout } from './layout.ts';

export interface Identity {
  readonly catalogId: string;
  readonly storeId: string;
  /** Rises with each restore, which forks the catalog's history. */
  readonly epoch: number;
  readonly restoredMs?: number;
}

/** While a pairing or a restore is under way, the identity is not whole. */
export type StoredIdentity = Partial<Identity> & { readonly catalogId: string; readonly isRestoring?: true };

export const decodeIdentity = (value: string) => decode<StoredIdentity>(value, 'The catalog');

export function markerOf({ objects }: Layout, { catalogId, storeId, epoch }: Identity): string {
  return `${objects.owners}${catalogId}.${storeId}.${epoch}`;
}

export function lastEpochOf(markers: readonly string[]): number {
  return Math.max(0, ...markers.map((marker) => Number(marker.split('.').at(-1))));
}

export function checkNotSuperseded({ epoch }: Identity, markers: readonly string[]): void {
  if (lastEpochOf(markers) > epoch) {
    throw new QueryError('BAD_ARGUMENTS', 'This storage was restored into another catalog, which now owns it');
  }
}
