/** Deletes objects: those that the log has condemned, and those that never reached it. */
import { append } from './append.ts';
import { survey } from './audit.ts';
import { staleSegments } from './backups.ts';
import { checkNotSuperseded } from './identity.ts';
import type { Ledger } from './ledger.ts';
import type { Version } from './model.ts';
import { listMarkers } from './pairing.ts';
import { readPins } from './pins.ts';
import { shortRecord } from './record.ts';
import { condemnedKeys, forEachNeeded } from './references.ts';
import type { Session } from './session.ts';
import type { Stamp } from './state.ts';

const raisesMax = 3;

/** Collects what has had no use since `timeMs`. */
export async function collectGarbage(session: Session, timeMs: number): Promise<number> {
  const { backend, mirror } = session;
  await raiseFloor(session, timeMs);
  const { ledger } = mirror;
  if (ledger.condemned.length === 0) return 0;

  const { position } = ledger;
  const keys = new Set(condemnedKeys(ledger));
  // An object that moved to another table is condemned again when that one is done with it.
  forEachNeeded(ledger, (key) => keys.delete(key));
  await deleteObjects(session, [...keys]);
  // If this is lost, the next collection deletes the same objects again.
  await append(backend, mirror, shortRecord(backend, { kind: 'forget', position }), await mirror.sync());
  return keys.size;
}

export async function sweepOrphans(session: Session): Promise<number> {
  const { orphans } = await survey(session);
  await deleteObjects(session, orphans);
  // A writer that was paused can add to a chain after it was replaced.
  const stale = await staleSegments(session.backend);
  if (stale.length > 0) await session.backend.store.delete(stale);
  return orphans.length;
}

async function raiseFloor({ backend, mirror }: Session, timeMs: number): Promise<void> {
  for (let raises = 0; raises < raisesMax; raises++) {
    const meta = await mirror.sync();
    if (!nextFloor(mirror.ledger, timeMs, Number.POSITIVE_INFINITY)) return;
    const { lowest, expect } = await readPins(backend);
    const floor = nextFloor(mirror.ledger, timeMs, lowest);
    if (!floor) return;
    const record = { ...shortRecord(backend, { kind: 'raise', floor }), expect };
    if ((await append(backend, mirror, record, meta)).kind !== 'refused') return;
  }
}

/** The last commit within both limits that ended the use of some object. */
function nextFloor({ retired, dropped, eras, floor }: Ledger, timeMs: number, lowestPin: Version): Stamp | undefined {
  const drops = [...dropped.values()].map((it) => ({ version: it.droppedVersion, timeMs: it.droppedMs }));
  const last = [retired, drops, eras]
    .flatMap(
      (stamps: readonly Stamp[]) => stamps.findLast((it) => it.timeMs <= timeMs && it.version <= lowestPin) ?? [],
    )
    .reduce((a, b) => (b.version > a.version ? b : a), floor);
  return last === floor ? undefined : { version: last.version, timeMs: last.timeMs };
}

/** The mirror's state must not need `keys`. A backup of it comes first, so no restore can need them either. */
async function deleteObjects({ backend, backups }: Session, keys: readonly string[]): Promise<void> {
  if (keys.length === 0) return;
  await backups.run();
  checkNotSuperseded(backend.identity, await listMarkers(backend));
  await backend.store.delete(keys);
}
