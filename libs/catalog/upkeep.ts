/** What an open catalog does by itself. */
import type { CatalogOptions, Claim } from './api.ts';
import { fold } from './fold.ts';
import type { Pins } from './pins.ts';
import type { Presence } from './presence.ts';
import { repeat } from './repeat.ts';
import type { Session } from './session.ts';

const renewalsPerLease = 5;
const followPauseMs = 1000;
/** With a lease of 5 s, the backup is under 10 s behind even across the death of its writer. */
const backupPauseMs = 2000;
/** Members, pins and claims fill etcd's history even when no checkpoint comes to compact it. */
const revisionsKept = 10_000;

export interface UpkeepOptions extends Pick<CatalogOptions, 'backsUp' | 'recordsPerCheckpoint'> {
  readonly leaseSeconds: number;
}

export class Upkeep {
  readonly #session: Session;
  readonly #presence: Presence;
  readonly #recordsPerCheckpoint: number;
  readonly #stops: (() => void)[];
  #backupClaim?: Claim;
  #folding?: Promise<void>;
  #foldRetryPosition = 0;
  #compactedRevision = 0;

  constructor(session: Session, presence: Presence, pins: Pins, options: UpkeepOptions) {
    const { backend, mirror, leases } = session;
    this.#session = session;
    this.#presence = presence;
    this.#recordsPerCheckpoint = options.recordsPerCheckpoint ?? 1000;
    // The pin trails by one round, so it still covers a snapshot that was taken a moment ago.
    let trailing = 0;
    this.#stops = [
      repeat('renew its lease', (options.leaseSeconds * 1000) / renewalsPerLease, () => leases.renew()),
      repeat('list its members', followPauseMs, () => presence.reconcile()),
      repeat('follow its log', followPauseMs, async () => {
        const { revision } = await mirror.follow();
        await pins.advance(trailing);
        trailing = mirror.ledger.snapshot.version;
        await this.#compact(revision);
      }),
    ];
    if (options.backsUp && !backend.kv.isExclusive) {
      this.#stops.push(repeat('back itself up', backupPauseMs, () => this.#backUp()));
    }
  }

  foldIfDue(): void {
    const { mirror } = this.#session;
    if (mirror.backlog < this.#recordsPerCheckpoint || mirror.ledger.position < this.#foldRetryPosition) return;
    this.#folding ??= this.#fold()
      .catch((error: unknown) => {
        // No commit depends on it, and trying again at each one would write the whole state each time.
        this.#foldRetryPosition = mirror.ledger.position + this.#recordsPerCheckpoint / 10;
        process.emitWarning(`The catalog could not write a checkpoint, and will try again: ${error}`);
      })
      .finally(() => {
        this.#folding = undefined;
      });
  }

  async close(): Promise<void> {
    await this.#folding;
    // There may be no process left to take over.
    if (this.#backupClaim?.isHeld()) {
      await this.#backUp().catch((error) => process.emitWarning(`The catalog's last backup failed: ${error}`));
    }
    for (const stop of this.#stops) stop();
  }

  async #fold(): Promise<void> {
    // The claim only spares every server from writing the same checkpoint.
    const claim = await this.#presence.claimIfFree('catalog-checkpoint');
    if (claim) await fold(this.#session, this.#recordsPerCheckpoint).finally(claim.release);
  }

  async #backUp(): Promise<void> {
    if (!this.#backupClaim?.isHeld()) {
      await this.#backupClaim?.release();
      this.#backupClaim = await this.#presence.claimIfFree('catalog-backup');
    }
    if (!this.#backupClaim) return;
    // When etcd is lost, what the mirror has already seen matters most, so this does not wait for a sync.
    await this.#session.backups.run();
  }

  async #compact(revision: number): Promise<void> {
    if (revision < this.#compactedRevision + 2 * revisionsKept) return;
    this.#compactedRevision = revision - revisionsKept;
    await this.#session.backend.kv.compact(this.#compactedRevision);
  }
}
