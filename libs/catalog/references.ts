import type { Ledger } from './ledger.ts';
import { everyPartOf } from './part-list.ts';

/** Visits every object that a snapshot from the floor on, or the log itself, needs. Only parts have a known size. */
export function forEachNeeded(ledger: Ledger, visit: (objectKey: string, bytes?: number) => void): void {
  const live = [...ledger.snapshot.databases.values()].flatMap(({ tables }) => [...tables.values()]);
  for (const table of [...live, ...[...ledger.dropped.values()].map(({ table }) => table)]) {
    for (const { objectKey, objectBytes } of everyPartOf(table)) visit(objectKey, objectBytes);
  }
  for (const { objectKeys } of [...ledger.retired, ...ledger.recordObjects]) for (const key of objectKeys) visit(key);
  for (const { checkpointKey, historyKey } of ledger.eras) {
    if (checkpointKey) visit(checkpointKey);
    if (historyKey) visit(historyKey);
  }
}

export function condemnedKeys(ledger: Ledger): string[] {
  return ledger.condemned.flatMap(({ objectKeys }) => objectKeys);
}
