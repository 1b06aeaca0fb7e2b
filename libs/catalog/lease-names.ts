/** An object's name starts with the id of the lease that it was uploaded under, and that with the catalog's epoch. */
import { randomBytes } from 'node:crypto';

export const newLeaseId = (epoch: number) => `${epoch}-${randomBytes(10).toString('hex')}`;

export const prefixOf = (folder: string, leaseId: string) => `${folder}${leaseId}.`;

export function leaseIdOf(objectKey: string): string | undefined {
  return /^[^/]+\/(?:parts|catalog\/\w+)\/(\d+-[\da-f]{20})\./.exec(objectKey)?.[1];
}

export const epochOf = (leaseId: string) => Number.parseInt(leaseId, 10);
