/**
 * A session exists to hold a transaction, and lives on the server that began it. An insert that slipped out of its
 * transaction would commit by itself, so other servers refuse the session, and so does this one after a failure.
 */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { QueryError } from '#common';
import { done, type Outcome, type Storage } from './context.ts';
import { Transaction } from './writes/transaction.ts';

export interface SessionRequest {
  readonly id: string;
  /** How long a transaction may sit idle before it is rolled back. */
  readonly timeoutSeconds: number;
}

interface Open {
  readonly transaction: Transaction;
  isBusy: boolean;
  timer?: NodeJS.Timeout;
}

const openMax = 1000;
const claimOf = (id: string) => `transaction/${hash('sha256', id)}`;
const invalid = (message: string) => new QueryError('INVALID_TRANSACTION', message);

export class Sessions {
  readonly #storage: Storage;
  readonly #open = new Map<string, Open>();
  /** Why a session's transaction was rolled back, until its client ends it too. */
  readonly #failed = new LRUCache<string, string>({ max: 100_000, ttl: 24 * 3_600_000 });

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  async control(kind: 'begin' | 'commit' | 'rollback', session: SessionRequest | undefined): Promise<Outcome> {
    if (!session) throw invalid('A transaction needs a session. Add the parameter session_id');
    if (kind === 'rollback' && this.#failed.delete(session.id)) return done;
    const failure = kind === 'commit' ? this.#failed.get(session.id) : undefined;
    if (failure && this.#failed.delete(session.id))
      throw invalid(`The transaction was rolled back, because ${failure}`);
    const open = await this.#find(session.id);
    if (kind === 'begin')
      return open ? Promise.reject(invalid('Nested transactions are not supported')) : this.#begin(session);
    if (!open) throw invalid('There is no current transaction');
    this.#forget(session.id, open);
    return kind === 'commit'
      ? { kind: 'done', version: await open.transaction.commit() }
      : open.transaction.rollBack().then(() => done);
  }

  /** Claims the session's transaction, if it has one, for a statement. `leave` takes the statement's error. */
  async enter(
    session: SessionRequest | undefined,
  ): Promise<{ transaction: Transaction; leave(error?: QueryError): void } | undefined> {
    const open = session && (await this.#find(session.id));
    if (!session || !open) return undefined;
    open.isBusy = true;
    clearTimeout(open.timer);
    const leave = (error?: QueryError) => {
      open.isBusy = false;
      if (error) this.#fail(session.id, open, `a statement in it failed (${error.codeName})`);
      else this.#startTimer(session, open);
    };
    return { transaction: open.transaction, leave };
  }

  /** For a statement that failed before it could be read. */
  fail(session: SessionRequest | undefined, error: QueryError): void {
    const open = session && this.#open.get(session.id);
    if (session && open && !open.isBusy) this.#fail(session.id, open, `a statement in it failed (${error.codeName})`);
  }

  async #find(id: string): Promise<Open | undefined> {
    const failure = this.#failed.get(id);
    if (failure) throw invalid(`The transaction was rolled back, because ${failure}. Send ROLLBACK to end it`);
    const open = this.#open.get(id);
    if (open?.isBusy) throw new QueryError('SESSION_IS_LOCKED', 'The session is locked by a concurrent client');
    const name = claimOf(id);
    const { catalog } = this.#storage;
    if (open || !catalog.claims().some((claim) => claim.name === name)) return open;
    // What we have seen may be a claim that has just ended.
    const claim = await catalog.claim(name);
    if (!claim)
      throw invalid(
        "The session has a transaction on another server. Send all of a transaction's statements to one server",
      );
    await claim.release();
    return undefined;
  }

  async #begin(session: SessionRequest): Promise<Outcome> {
    const { catalog } = this.#storage;
    if (this.#open.size >= openMax)
      throw new QueryError('TOO_MANY_SIMULTANEOUS_QUERIES', `A server holds at most ${openMax} transactions`);
    const claim = await catalog.claim(claimOf(session.id));
    if (!claim) throw invalid('The session already has a transaction');
    try {
      const snapshot = await catalog.snapshot();
      const transaction = new Transaction(this.#storage, snapshot, [
        await catalog.pin(snapshot),
        () => claim.release(),
      ]);
      const open = { transaction, isBusy: false };
      this.#open.set(session.id, open);
      this.#startTimer(session, open);
      return done;
    } catch (error) {
      await claim.release();
      throw error;
    }
  }

  #startTimer({ id, timeoutSeconds }: SessionRequest, open: Open): void {
    open.timer = setTimeout(
      () => this.#fail(id, open, `it was idle for ${timeoutSeconds} s`),
      timeoutSeconds * 1000,
    ).unref();
  }

  #fail(id: string, open: Open, reason: string): void {
    this.#forget(id, open);
    this.#failed.set(id, reason);
    void open.transaction.rollBack();
  }

  #forget(id: string, open: Open): void {
    clearTimeout(open.timer);
    this.#open.delete(id);
  }
}
