/** Where a tenant's catalog lives. These names are part of the stored format. */
export function layoutOf(tenant: string) {
  const root = `cubehouse/${tenant}/catalog/`;
  return {
    keys: {
      root,
      /** The four keys below, which one small read fetches together. */
      meta: `${root}meta/`,
      identity: `${root}meta/identity`,
      /** Put with every record, so its revision is that of the last one. */
      head: `${root}meta/head`,
      /** A commit lands only while this has the revision that its sender saw. */
      fence: `${root}meta/fence`,
      checkpoint: `${root}meta/checkpoint`,
      log: `${root}log/`,
    },
    objects: {
      owners: `${tenant}/catalog/owners/`,
      records: `${tenant}/catalog/records/`,
      checkpoints: `${tenant}/catalog/checkpoints/`,
    },
  } as const;
}

export type Layout = ReturnType<typeof layoutOf>;
