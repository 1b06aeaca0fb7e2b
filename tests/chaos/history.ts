/** What the clients did and saw. Times are ticks of one counter. */

export const tables = ['left', 'right'] as const;
export type TableName = (typeof tables)[number];
export type Fate = 'acknowledged' | 'refused' | 'unknown';

/** One batch: the rows numbered from 0 up to `rows`, in each of `tables`. Its id is its index. */
export interface Write {
  readonly id: number;
  readonly kind: string;
  readonly tables: readonly TableName[];
  readonly rows: number;
  fate: Fate;
  endedAt?: number;
}

/** Of the batches from `fromId` on, in one statement. */
export interface Read {
  readonly kind: string;
  readonly tables: readonly TableName[];
  readonly fromId: number;
  readonly beganAt: number;
  readonly endedAt: number;
  /** TSV of table, batch, count of rows and sum of their numbers. */
  readonly text: string;
}

export class History {
  readonly writes: Write[] = [];
  readonly reads: Read[] = [];
  /** Errors that blamed a client, though none makes a mistake. */
  readonly blames: string[] = [];
  #ticks = 0;

  tick(): number {
    return ++this.#ticks;
  }

  get acknowledged(): Write[] {
    return this.writes.filter(({ fate }) => fate === 'acknowledged');
  }
}
