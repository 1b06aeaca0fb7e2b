/** A connection between two roles. It carries one call at a time, so to close it is to cancel that call. */
import type { Socket } from 'node:net';
import { type Frame, FrameReader } from './frames.ts';

/** Past this many unread bytes the socket is paused, which holds the sender back. */
const unreadBytesMax = 1 << 18;

export class Link {
  readonly socket: Socket;
  readonly #reader = new FrameReader();
  readonly #unread: Frame[] = [];
  #unreadBytes = 0;
  #waiting: ((frame: Frame | undefined) => void) | undefined;
  /** Why it broke, if the system said. */
  failure: NodeJS.ErrnoException | undefined;

  /** `head` came with the handshake. */
  constructor(socket: Socket, head: Buffer) {
    this.socket = socket;
    socket.setNoDelay();
    socket.on('error', (error) => (this.failure ??= error));
    socket.on('end', () => socket.destroy());
    socket.on('close', () => this.#wake(undefined));
    socket.on('data', (chunk) => this.#receive(chunk));
    this.#receive(head);
  }

  /** Undefined once the connection has closed, or if someone else has since asked. */
  next(): Frame | undefined | Promise<Frame | undefined> {
    this.#wake(undefined);
    const frame = this.#unread.shift();
    if (this.#unread.length === 0) {
      if (this.#unreadBytes > unreadBytesMax) this.socket.resume();
      this.#unreadBytes = 0;
    }
    if (frame || this.socket.destroyed) return frame;
    return new Promise((resolve) => {
      this.#waiting = resolve;
    });
  }

  /** Resolves when the peer can take more, or has gone. */
  async write(...pieces: readonly Uint8Array[]): Promise<void> {
    const { socket } = this;
    socket.cork();
    for (const piece of pieces) socket.write(piece);
    socket.uncork();
    if (!socket.writableNeedDrain || socket.destroyed) return;
    await new Promise<void>((resolve) => {
      const done = () => {
        socket.off('drain', done).off('close', done);
        resolve();
      };
      socket.on('drain', done).on('close', done);
    });
  }

  #receive(chunk: Buffer): void {
    try {
      this.#reader.read(chunk, this.#unread);
    } catch (error) {
      this.socket.destroy(error as Error);
    }
    this.#unreadBytes += chunk.length;
    if (this.#waiting && this.#unread.length > 0) this.#wake(this.#unread.shift());
    if (this.#unread.length > 0 && this.#unreadBytes > unreadBytesMax) this.socket.pause();
  }

  #wake(frame: Frame | undefined): void {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    waiting?.(frame);
  }
}
