import { afterAll, beforeAll, describe } from 'vitest';
import { type EtcdServer, hasEtcd, startEtcd } from '../../../tests/support/servers.ts';
import { temporaryFolder } from '../../vfs/testing/temporary-folder.ts';
import type { Catalog, CatalogOptions } from '../index.ts';
import { erase, freshStore, open } from './fixtures.ts';

type SetUp = (
  extra?: Partial<CatalogOptions>,
) => Promise<CatalogOptions & { options: CatalogOptions; catalog: Catalog }>;

/** Defines a suite for each backend. `locate` gives an empty location, and may erase the one before. */
export function describeBackends(what: string, define: (setUp: SetUp, locate: () => Promise<string>) => void): void {
  const defineOn = (locate: () => Promise<string>) =>
    define(async (extra) => {
      const options = { location: await locate(), store: await freshStore(), ...extra };
      return { ...options, options, catalog: await open(options) };
    }, locate);

  describe(`the embedded ${what}`, () => defineOn(async () => temporaryFolder()));
  describe.skipIf(!hasEtcd)(`the etcd ${what}`, () => {
    let etcd: EtcdServer;
    beforeAll(async () => {
      etcd = await startEtcd();
    });
    afterAll(() => etcd.stop());
    defineOn(() => erase(etcd.url));
  });
}
