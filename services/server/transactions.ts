/**
 * A session's transaction lives on the server that began it. An insert that slipped out of its transaction would
 * commit by itself. So a mark in the catalog says that the session has one, until its client ends it, and a server
 * that does not hold the transaction refuses the session: another one, or this one after a restart.
 */
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { asQueryError, QueryError } from '#common';
import { done, type Outcome, type Storage } from './context.ts';
import type { SessionRequest } from './sessions.ts';
import { pinnedSnapshot } from './snapshots.ts';
import { Transaction } from './writes/transaction.ts';

interface Open {
  readonly transaction: Transaction;
  readonly mark: string;
  isBusy: boolean;
  timer?: NodeJS.Timeout;
}

const openMax = 1000;
const markOf = (id: string) => `transaction/${hash('sha256', id)}`;
const invalid = (message: string) => new QueryError('INVALID_TRANSACTION', message);
const rolledBack = (reason: string, advice = '') =>
  invalid(`The transaction was rolled back, because ${reason}${advice}`);
const notCurrent = () => invalid('There is no current transaction');
const elsewhere = () =>
  invalid(
    'The session has a transaction on another server, or on one that has stopped. ' +
      "Send all of a transaction's statements to one server, or send ROLLBACK to end it",
  );
const unmarked = "the catalog no longer lists it as the session's";

export class Transactions {
  readonly #storage: Storage;
  readonly #open = new Map<string, Open>();
  /** Why a session's transaction was rolled back, until its client ends it too. */
  readonly #failed = new LRUCache<string, { reason: string; mark: string }>({ max: 100_000 });

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  async control(kind: 'begin' | 'commit' | 'rollback', session: SessionRequest | undefined): Promise<Outcome> {
    if (!session) throw invalid('A transaction needs a session. Add the parameter session_id');
    if (kind === 'begin') return this.#begin(session);
    return kind === 'commit' ? this.#commit(session.id) : this.#rollBack(session.id);
  }

  /** Claims the session's transaction, if it has one, for a statement. `leave` takes the statement's error. */
  async enter(
    session: SessionRequest | undefined,
  ): Promise<{ transaction: Transaction; leave(error?: QueryError): void } | undefined> {
    if (!session) return undefined;
    const open = this.#idle(session.id);
    if (!open && session.isPrivate && !this.#failed.has(session.id)) return undefined;
    if (!open) return void (await this.#requireNone(session.id));
    open.isBusy = true;
    clearTimeout(open.timer);
    const leave = (error?: QueryError) => {
      open.isBusy = false;
      if (error) this.fail(session, error);
      else this.#startTimer(session, open);
    };
    try {
      if ((await this.#storage.catalog.marks.get(markOf(session.id))) !== open.mark) throw rolledBack(unmarked);
    } catch (error) {
      leave(asQueryError(error));
      throw error;
    }
    return { transaction: open.transaction, leave };
  }

  /** Rolls back the transaction that a failed statement was meant for. */
  fail(session: SessionRequest | undefined, error: QueryError): void {
    const open = session && this.#open.get(session.id);
    if (session && open && !open.isBusy) this.#fail(session.id, open, `a statement in it failed (${error.codeName})`);
  }

  /** Ends what a session that its client closed has left here. */
  async abandon(id: string): Promise<void> {
    if (this.#open.has(id) || this.#failed.has(id)) await this.#rollBack(id);
  }

  #idle(id: string): Open | undefined {
    const open = this.#open.get(id);
    if (open?.isBusy) throw new QueryError('SESSION_IS_LOCKED', 'The session is locked by a concurrent client');
    return open;
  }

  async #requireNone(id: string): Promise<void> {
    const mark = await this.#storage.catalog.marks.get(markOf(id));
    if (mark === undefined) return;
    const failed = this.#failed.get(id);
    throw failed?.mark === mark ? rolledBack(failed.reason, '. Send ROLLBACK to end it') : elsewhere();
  }

  async #begin(session: SessionRequest): Promise<Outcome> {
    const { catalog } = this.#storage;
    if (this.#idle(session.id)) throw invalid('Nested transactions are not supported');
    if (this.#open.size >= openMax)
      throw new QueryError('TOO_MANY_SIMULTANEOUS_QUERIES', `A server holds at most ${openMax} transactions`);
    const { snapshot, unpin } = await pinnedSnapshot(catalog);
    try {
      const mark = await catalog.marks.add(markOf(session.id));
      if (mark === undefined) {
        await this.#requireNone(session.id);
        throw elsewhere();
      }
      const open = { transaction: new Transaction(this.#storage, snapshot, unpin), mark, isBusy: false };
      this.#open.set(session.id, open);
      this.#startTimer(session, open);
      return done;
    } catch (error) {
      unpin();
      throw error;
    }
  }

  async #commit(id: string): Promise<Outcome> {
    const { marks } = this.#storage.catalog;
    const open = this.#idle(id);
    if (!open) {
      const failed = this.#failed.get(id);
      this.#failed.delete(id);
      if (failed && (await marks.remove(markOf(id), failed.mark))) throw rolledBack(failed.reason);
      await this.#requireNone(id);
      throw notCurrent();
    }
    this.#forget(id, open);
    try {
      // Whoever removes the mark decides, so a ROLLBACK that succeeded on another server holds.
      if (!(await marks.remove(markOf(id), open.mark))) throw rolledBack(unmarked);
    } catch (error) {
      void open.transaction.rollBack();
      throw error;
    }
    return { kind: 'done', version: await open.transaction.commit() };
  }

  async #rollBack(id: string): Promise<Outcome> {
    const { marks } = this.#storage.catalog;
    const open = this.#idle(id);
    this.#failed.delete(id);
    if (open) {
      this.#forget(id, open);
      await open.transaction.rollBack();
    }
    const mark = open?.mark ?? (await marks.get(markOf(id)));
    const isRemoved = mark !== undefined && (await marks.remove(markOf(id), mark));
    if (!isRemoved && !open) throw notCurrent();
    return done;
  }

  #startTimer({ id, timeoutSeconds }: SessionRequest, open: Open): void {
    open.timer = setTimeout(
      () => this.#fail(id, open, `it was idle for ${timeoutSeconds} s`),
      timeoutSeconds * 1000,
    ).unref();
  }

  #fail(id: string, open: Open, reason: string): void {
    this.#forget(id, open);
    this.#failed.set(id, { reason, mark: open.mark });
    void open.transaction.rollBack();
  }

  #forget(id: string, open: Open): void {
    clearTimeout(open.timer);
    this.#open.delete(id);
  }
}
