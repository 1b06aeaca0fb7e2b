/** `cubehouse check`, `backup` and `restore`. */
import { join, resolve } from 'node:path';
import type { Command, Option } from 'commander';
import { type Audit, type BackupPoint, type Catalog, openCatalog, restoreCatalog, sparedMs } from '#catalog';
import { type ObjectStore, openStore } from '#vfs';

interface StorageFlags {
  readonly data?: string;
  readonly catalog?: string;
  readonly storage?: string;
  readonly s3Endpoint?: string;
}

interface Place {
  readonly location: string;
  readonly store: ObjectStore;
}

/** Of each kind of harmless finding. Damage is listed in full. */
const keysShownMax = 10;

export function addMaintenanceCommands(program: Command, storageOptions: () => Option[]): void {
  const add = (name: string, description: string, run: (place: Place) => Promise<void>) => {
    const command = program.command(name).description(description);
    for (const option of storageOptions()) command.addOption(option);
    command.action(async (flags: StorageFlags) => {
      const data = resolve(flags.data ?? 'cubehouse-data');
      const store = await openStore(flags.storage ?? join(data, 'storage'), flags);
      await run({ location: flags.catalog ?? join(data, 'catalog'), store }).finally(() => store.close());
    });
  };

  add('check', 'Compare the storage with the catalog; exits with 1 on damage', (place) =>
    withCatalog(place, async (catalog) => report(await catalog.audit())),
  );
  add('backup', 'Back the catalog up to the storage now', (place) =>
    withCatalog(place, async (catalog) => console.log(`Backed up to ${describe(await catalog.backUp())}.`)),
  );
  add('restore', 'Rebuild a lost catalog, in an empty etcd, from the backup in the storage', async (place) => {
    console.log(`Restored to ${describe(await restoreCatalog(place))}. Any later commit is lost.`);
    await withCatalog(place, async (catalog) => {
      await catalog.backUp();
      report(await catalog.audit());
    });
  });
}

async function withCatalog(place: Place, use: (catalog: Catalog) => Promise<void>): Promise<void> {
  const catalog = await openCatalog({ ...place, mustExist: true });
  await use(catalog).finally(() => catalog.close());
}

function describe({ version, timeMs }: BackupPoint): string {
  return version === 0 ? 'the empty catalog' : `commit ${version}, made at ${new Date(timeMs).toISOString()}`;
}

function report({ version, needed, missing, wrongSized, orphans, spared, strangers }: Audit): void {
  const list = (heading: string, lines: readonly string[], shownMax = lines.length) => {
    if (lines.length === 0) return;
    console.log(`${heading}: ${lines.length}`);
    for (const line of lines.slice(0, shownMax)) console.log(`  ${line}`);
    if (lines.length > shownMax) console.log(`  and ${lines.length - shownMax} more`);
  };
  const sizes = wrongSized.map(({ key, bytes, expectedBytes }) => `${key} has ${bytes} bytes, not ${expectedBytes}`);
  list('Missing objects', missing);
  list('Objects of the wrong size', sizes);
  list('Orphans, which the next sweep deletes', orphans, keysShownMax);
  list(
    `Objects that may be of lost commits, kept ${sparedMs / 86_400_000} days from the restore`,
    spared,
    keysShownMax,
  );
  list('Objects that Cubehouse does not know, and leaves alone', strangers, keysShownMax);
  const damaged = missing.length + wrongSized.length;
  console.log(`Checked ${needed} objects at commit ${version}: ${damaged === 0 ? 'no damage' : `${damaged} damaged`}.`);
  if (damaged > 0) process.exitCode = 1;
}
