import type { Part } from '#catalog';

/** A part of format 1 has no name, and gets one that no other can have. */
export const partName = ({ id, name, partitionId }: Part) =>
  name ?? `${partitionId}_0_0_${Number.parseInt(id.slice(0, 8), 16)}`;
