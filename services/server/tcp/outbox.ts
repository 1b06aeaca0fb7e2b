/** Sends one statement's packets, each whole and in order. */
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { QueryError } from '#common';
import { findSetting, wholeNumber } from '#planner';
import type { Setting } from '#sql';
import { type Block, type BlockCodec, blockPacket, type Field } from '#wire';

const bufferedBytesMax = 1 << 20;

function codecOf(settings: readonly Setting[]): BlockCodec {
  const method = findSetting(settings, 'network_compression_method')?.toLowerCase() ?? 'lz4';
  const level = Math.min(wholeNumber(settings, 'network_zstd_compression_level') ?? 1, 19);
  if (method === 'lz4' || method === 'lz4hc') return { method: 'lz4' };
  if (method === 'zstd' || method === 'none') return { method, level };
  throw new QueryError('BAD_ARGUMENTS', 'Setting network_compression_method takes LZ4, LZ4HC, ZSTD or NONE');
}

export class Outbox {
  readonly revision: number;
  readonly #socket: Socket;
  readonly #isCompressed: boolean;
  #codec: BlockCodec | undefined;
  #sending: Promise<void> = Promise.resolve();

  constructor(socket: Socket, revision: number, isCompressed: boolean) {
    this.#socket = socket;
    this.revision = revision;
    this.#isCompressed = isCompressed;
  }

  /** Settles when every block so far has been written. */
  get sent(): Promise<void> {
    return this.#sending;
  }

  get isFull(): boolean {
    return this.#socket.writableLength > bufferedBytesMax;
  }

  /** Comes before the first block. */
  chooseCodec(settings: readonly Setting[]): void {
    if (this.#isCompressed) this.#codec = codecOf(settings);
  }

  /** Returns at once, so that a block is compressed while the next is read. */
  block(kind: 'rows' | 'totals' | 'extremes', fields: readonly Field[], block: Block): void {
    const packet = blockPacket(kind, fields, block, this.revision, this.#codec);
    this.#sending = Promise.all([packet, this.#sending]).then(([pieces]) => this.write(pieces));
    // Its failure is seen when it is awaited.
    this.#sending.catch(() => undefined);
  }

  async room(signal: AbortSignal): Promise<void> {
    if (this.isFull) await once(this.#socket, 'drain', { signal });
  }

  /** It may pass a block that is still being compressed. All that one turn writes goes out together. */
  write(pieces: readonly Uint8Array[]): void {
    const socket = this.#socket;
    if (!socket.writable) return;
    socket.cork();
    for (const piece of pieces) socket.write(piece);
    process.nextTick(() => socket.uncork());
  }
}
