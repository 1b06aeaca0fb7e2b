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
      leases: `${root}leases/`,
      marks: `${root}marks/`,
      /** The two below, which one read fetches together. */
      pinning: `${root}pins/`,
      pins: `${root}pins/of/`,
      /** Put whenever a pin is made or lowered. The floor rises only while this stands still. */
      pinLowered: `${root}pins/lowered`,
      /** The two below, which every process watches. */
      presence: `${root}presence/`,
      members: `${root}presence/members/`,
      claims: `${root}presence/claims/`,
    },
    objects: {
      parts: `${tenant}/parts/`,
      owners: `${tenant}/catalog/owners/`,
      records: `${tenant}/catalog/records/`,
      checkpoints: `${tenant}/catalog/checkpoints/`,
      history: `${tenant}/catalog/history/`,
      backups: `${tenant}/catalog/backups/`,
    },
  } as const;
}

export type Layout = ReturnType<typeof layoutOf>;

export const tenant = 'default';
