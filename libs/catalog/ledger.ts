import { present, QueryError } from '#common';
import { type Contents, Draft } from './draft.ts';
import type { Change } from './model.ts';
import { everyPartOf } from './part-list.ts';
import type { Action, Era, LogRecord, ObjectsAt, Retirement, Stamp, State, Verdict } from './state.ts';
import { Tokens, tokensOf } from './tokens.ts';

export interface JudgedRecord {
  readonly position: number;
  readonly record: LogRecord;
  readonly verdict: Verdict;
}

/** Replays records onto a state, in place. The snapshots that it hands out never change. */
export class Ledger implements Omit<State, 'tokens'> {
  snapshot: Contents['snapshot'];
  dropped: Contents['dropped'];
  position: number;
  floor: Stamp;
  eras: readonly Era[];
  retired: Retirement[];
  recordObjects: readonly ObjectsAt[];
  condemned: readonly ObjectsAt[];
  readonly tokens: Tokens;
  /** The records of the last era. */
  tail: JudgedRecord[] = [];

  constructor(state: State) {
    this.snapshot = state.snapshot;
    this.dropped = state.dropped;
    this.position = state.position;
    this.floor = state.floor;
    this.eras = state.eras;
    this.retired = [...state.retired];
    this.recordObjects = state.recordObjects;
    this.condemned = state.condemned;
    this.tokens = new Tokens(state.tokens);
  }

  get era(): Era {
    return present(this.eras.at(-1));
  }

  /** A copy that later records leave alone. */
  capture(): State {
    const { snapshot, dropped, position, floor, eras, recordObjects, condemned } = this;
    const copies = { retired: [...this.retired], tokens: this.tokens.list() };
    return { snapshot, dropped, position, floor, eras, recordObjects, condemned, ...copies };
  }

  /** Changes nothing. Gives a draft if the commit would apply now, or else its verdict. */
  judge(changes: readonly Change[], timeMs: number): Draft | Verdict {
    const seen = tokensOf(changes).flatMap(({ tableId, token }, index) =>
      this.tokens.has(tableId, token) && !this.dropped.has(tableId) ? index : [],
    );
    if (seen.length > 0) return seen;
    const draft = new Draft(this);
    return draft.commit(changes, timeMs) ? draft : null;
  }

  apply(record: LogRecord): Verdict {
    const { action, objectKey } = record;
    const position = this.position + 1;
    let verdict: Verdict = null;
    switch (action.kind) {
      case 'commit':
        verdict = this.#commit(action, record.timeMs);
        break;
      case 'fold':
        this.#fold(action.era);
        break;
      case 'raise':
        if (action.floor.version > this.floor.version) this.#raise(action.floor);
        break;
      case 'forget':
        this.condemned = this.condemned.filter((objects) => objects.position > action.position);
        break;
      default:
        throw new QueryError('CORRUPTED_DATA', `Unknown catalog record ${JSON.stringify(action satisfies never)}`);
    }
    if (objectKey !== undefined) this.recordObjects = [...this.recordObjects, { position, objectKeys: [objectKey] }];
    this.position = position;
    this.tail.push({ position, record, verdict });
    return verdict;
  }

  #commit({ changes, tokenLifeMs = 0 }: Action & { kind: 'commit' }, writerMs: number): Verdict {
    const draft = this.judge(changes, writerMs);
    if (!(draft instanceof Draft)) return draft;
    ({ snapshot: this.snapshot, dropped: this.dropped } = draft.finish());
    const { version, timeMs } = this.snapshot;
    if (draft.removedKeys.size > 0) this.retired.push({ version, timeMs, objectKeys: [...draft.removedKeys] });
    for (const change of changes) this.tokens.apply(change, timeMs + tokenLifeMs);
    return version;
  }

  #fold(era: Era): void {
    const isFolded = ({ position }: { position: number }) => position <= era.position;
    this.#condemn(this.recordObjects.filter(isFolded).flatMap(({ objectKeys }) => objectKeys));
    this.recordObjects = this.recordObjects.filter((objects) => !isFolded(objects));
    this.tail = this.tail.filter((judged) => !isFolded(judged));
    this.eras = [...this.eras, era];
    this.#endEras();
    this.tokens.expire(era.timeMs);
  }

  #raise(floor: Stamp): void {
    this.floor = floor;
    const due = this.retired.splice(0, this.retired.findLastIndex(({ version }) => version <= floor.version) + 1);
    this.#condemn(due.flatMap(({ objectKeys }) => objectKeys));
    const dropped = new Map(this.dropped);
    for (const { table, droppedVersion } of this.dropped.values()) {
      if (droppedVersion > floor.version) continue;
      this.#condemn(everyPartOf(table).map(({ objectKey }) => objectKey));
      this.tokens.forgetTable(table.id);
      dropped.delete(table.id);
    }
    this.dropped = dropped;
    this.#endEras();
  }

  /** Snapshots from the floor on need the last checkpoint at or before it, and the commits after that. */
  #endEras(): void {
    const index = this.eras.findLastIndex(({ version }) => version <= this.floor.version);
    const { historyKey, ...first } = present(this.eras[index]);
    const keys = this.eras.slice(0, index).flatMap((era) => [era.checkpointKey, era.historyKey]);
    this.#condemn([...keys, historyKey].filter((key) => key !== undefined));
    this.eras = [first, ...this.eras.slice(index + 1)];
  }

  #condemn(objectKeys: readonly string[]): void {
    if (objectKeys.length > 0) this.condemned = [...this.condemned, { position: this.position + 1, objectKeys }];
  }
}
