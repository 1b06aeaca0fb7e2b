import type { Catalog, Moment, Snapshot } from '#catalog';
import { onceAborted, QueryError, unlessAborted } from '#common';
import { findSetting, wholeNumber } from '#planner';
import { fromByteString, type Setting } from '#sql';

function parseTime(text: string): number {
  if (/^\d{1,10}(\.\d+)?$/.test(text)) return Math.round(Number(text) * 1000);
  const [, time, zone = 'Z'] = /^(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:\d\d)?$/.exec(text) ?? [];
  const timeMs = Date.parse(`${time?.replace(' ', 'T')}${zone}`);
  if (!Number.isNaN(timeMs)) return timeMs;
  const message = `Setting snapshot_time takes 'YYYY-MM-DD hh:mm:ss' in UTC or Unix seconds, not '${fromByteString(text)}'`;
  throw new QueryError('BAD_ARGUMENTS', message);
}

/** The earlier moment that a statement asks to read, if any. */
export function momentOf(settings: readonly Setting[]): Moment | undefined {
  const [version, time] = [wholeNumber(settings, 'snapshot_version'), findSetting(settings, 'snapshot_time')];
  if (version !== undefined && time !== undefined)
    throw new QueryError('BAD_ARGUMENTS', 'Set snapshot_version or snapshot_time, not both');
  if (time !== undefined) return { timeMs: parseTime(time) };
  return version === undefined ? undefined : { version };
}

async function earlierSnapshot(catalog: Catalog, moment: Moment): Promise<Snapshot> {
  const latest = await catalog.snapshot();
  if ('version' in moment && moment.version > latest.version) {
    throw new QueryError('BAD_ARGUMENTS', `There is no version ${moment.version} yet. The latest is ${latest.version}`);
  }
  return catalog.snapshotAt(moment);
}

/** The current snapshot, or an earlier one, with its objects kept until `unpin`. */
export async function pinnedSnapshot(
  catalog: Catalog,
  moment?: Moment,
  signal?: AbortSignal,
): Promise<{ snapshot: Snapshot; unpin(): void }> {
  for (;;) {
    const snapshot = await unlessAborted(moment ? earlierSnapshot(catalog, moment) : catalog.snapshot(), signal);
    try {
      return { snapshot, unpin: await catalog.pin(snapshot) };
    } catch (error) {
      // Collection can overtake a server that was paused, which is no fault of the client's.
      if (moment || !(error instanceof QueryError && error.isCallersFault)) throw error;
    }
  }
}

/** The current snapshot, with its objects kept until the statement is over. */
export async function snapshotUntil(catalog: Catalog, signal: AbortSignal): Promise<Snapshot> {
  const snapshot = await catalog.snapshot();
  onceAborted(signal, await catalog.pin(snapshot));
  return snapshot;
}
