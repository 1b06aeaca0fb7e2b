/** Clients that write and read without rest, and record what they are told. */
import { setTimeout as sleep } from 'node:timers/promises';
import { randomOf } from '../support/random.ts';
import { type Fate, type History, type TableName, tables, type Write } from './history.ts';

export const definitionOf = (table: TableName) =>
  `CREATE TABLE t_${table} (batch UInt32, n UInt32, filler String) ENGINE = MergeTree ORDER BY (batch, n)`;

export const totalsQuery = (from: readonly TableName[], fromId: number) =>
  from
    .map((table) => `SELECT batch, count(), sum(n) FROM t_${table} WHERE batch >= ${fromId} GROUP BY batch`)
    .map((sql, index) => (from.length > 1 ? sql.replace('SELECT', `SELECT '${from[index]}',`) : sql))
    .join(' UNION ALL ');

/** Past the megabyte from which an insert is a stream. */
const largeRows = 12_000;
const filler = 'x'.repeat(200);
const recentBatches = 300;
const tokenAttemptsMax = 4;

export class Client {
  readonly #history: History;
  /** Restarted servers replace their entries. */
  readonly #servers;
  readonly #random: ReturnType<typeof randomOf>;

  constructor(history: History, servers, seed: number) {
    this.#history = history;
    this.#servers = servers;
    this.#random = randomOf(seed);
  }

  async repeat(action: 'insert' | 'transact' | 'read', signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this[action]();
      await sleep(this.#random.below(200));
    }
  }

  async insert(): Promise<void> {
    const { chance, pick, below } = this.#random;
    const [isLarge, hasToken] = [chance(10), chance(50)];
    const kind = `${isLarge ? 'large' : 'small'} insert ${hasToken ? 'with' : 'without'} a token`;
    const write = this.#begin(kind, [pick(tables)], isLarge ? largeRows : 1 + below(20));
    const settings = hasToken ? { insert_deduplication_token: `batch ${write.id}` } : {};
    const fates: Fate[] = [];
    let server = below(2);
    const send = async () => fates.push(await this.#insert(server++ % 2, write, write.tables[0], settings));
    // An impatient client's retry races its first attempt.
    await Promise.all(hasToken && chance(25) ? [send(), send()] : [send()]);
    while (hasToken && fates.length < tokenAttemptsMax && !fates.includes('acknowledged')) await send();
    this.#end(write, (['acknowledged', 'unknown'] as const).find((fate) => fates.includes(fate)) ?? 'refused');
  }

  async transact(): Promise<void> {
    const { chance, below } = this.#random;
    const write = this.#begin('transaction', tables, 1 + below(20));
    const session = { session_id: `batch ${write.id}`, session_timeout: '5' };
    const home = below(2);
    const control = async (sql: string) => (await this.#send(home, sql, session)).fate;
    if ((await control('BEGIN')) !== 'acknowledged') return this.#end(write, 'refused');
    // A careless balancer sends some statements astray, and a careless client goes on after a failure.
    let isWhole = true;
    for (const table of tables) {
      const fate = await this.#insert(chance(5) ? 1 - home : home, write, table, session);
      isWhole &&= fate === 'acknowledged';
    }
    if (isWhole && chance(90)) return this.#end(write, await control('COMMIT'));
    this.#end(write, 'refused');
    if (chance(50)) await control('ROLLBACK');
  }

  async read(): Promise<void> {
    const { chance, pick, below } = this.#random;
    const fromId = chance(10) ? 0 : Math.max(0, this.#history.writes.length - recentBatches);
    await this.readFrom(below(2), chance(30) ? tables : [pick(tables)], fromId, chance(50), chance(50));
  }

  async readFrom(server: number, from: readonly TableName[], fromId: number, isSplit: boolean, isCompiled: boolean) {
    const history = this.#history;
    const beganAt = history.tick();
    const settings = { min_rows_to_split: isSplit ? '0' : '1000000000', use_compiled_engine: String(+isCompiled) };
    const { fate, text, route } = await this.#send(server, totalsQuery(from, fromId), settings);
    if (fate !== 'acknowledged') return false;
    const kind = from.length > 1 ? 'read of both tables' : `${isSplit ? 'split' : 'whole'} ${route} read`;
    const labelled = from.length > 1 ? text : text.replace(/^(?=\d)/gm, `${from[0]}\t`);
    history.reads.push({ kind, tables: from, fromId, beganAt, endedAt: history.tick(), text: labelled });
    return true;
  }

  #begin(kind: string, into: readonly TableName[], rows: number): Write {
    const write: Write = { id: this.#history.writes.length, kind, tables: into, rows, fate: 'unknown' };
    this.#history.writes.push(write);
    return write;
  }

  #end(write: Write, fate: Fate): void {
    Object.assign(write, { fate, endedAt: this.#history.tick() });
  }

  async #insert(server: number, { id, rows }: Write, table: TableName, settings): Promise<Fate> {
    const body = Array.from({ length: rows }, (_, n) => `${id}\t${n}\t${filler}\n`).join('');
    return (await this.#send(server, `INSERT INTO t_${table} FORMAT TSV`, { ...settings, body })).fate;
  }

  /** Any error but UNKNOWN_STATUS_OF_INSERT promises that nothing was stored. */
  async #send(server: number, sql: string, options): Promise<{ fate: Fate; text?: string; route?: string }> {
    const signal = AbortSignal.timeout(this.#random.pick([1500, 15_000]));
    const answer = await this.#servers[server].request(sql, { ...options, signal }).catch(() => undefined);
    if (!answer || answer.text.includes('UNKNOWN_STATUS_OF_INSERT')) return { fate: 'unknown' };
    if (answer.status === 200) return { ...answer, fate: 'acknowledged' };
    if (answer.status < 500 && !/INVALID_TRANSACTION|SESSION_IS_LOCKED/.test(answer.text))
      this.#history.blames.push(`${sql}: ${answer.text}`);
    return { fate: 'refused' };
  }
}
