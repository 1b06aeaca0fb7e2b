/** One call as its caller sees it, from its arguments to the end of its reply. */
import { type Bytes, type ErrorJson, onceAborted, progressOf, QueryError, type ReadCounts } from '#common';
import { type Frame, frameHeader, jsonFrame } from './frames.ts';
import type { Link } from './link.ts';
import { type CallHead, heartbeatMs, queryIdOf, Unreachable } from './protocol.ts';

export interface CallOptions {
  /** Read only once the peer has shown that it is alive, so a call that fails earlier can be made again. */
  readonly data?: Bytes;
  readonly signal: AbortSignal;
}

/** Counted in ticks and not in time, so that a pause of our own is not taken for the peer's. */
export const silentBeatsMax = 4;

export class Call {
  readonly #url: string;
  readonly #link: Link;
  readonly #signal: AbortSignal;
  readonly #reuse: (link: Link) => void;
  readonly #silence: NodeJS.Timeout;
  readonly #stopFollowing: () => void;
  #unsent: Bytes | undefined;
  #isSending: boolean;
  /** While our reader is busy we do not listen, and the silence is our own. */
  #isListening = false;
  #silentBeats = 0;
  #isOver = false;
  #failure: unknown;

  /** The signal must not have aborted. `reuse` gets the link back if the call leaves nothing on it. */
  constructor(url: string, link: Link, { data, signal }: CallOptions, reuse: (link: Link) => void) {
    this.#url = url;
    this.#link = link;
    this.#signal = signal;
    this.#reuse = reuse;
    this.#unsent = data;
    this.#isSending = data !== undefined;
    this.#silence = setInterval(() => {
      if (this.#isListening && ++this.#silentBeats >= silentBeatsMax)
        this.close(new Unreachable(url, 'stopped answering'));
    }, heartbeatMs);
    this.#stopFollowing = onceAborted(signal, () => this.close(signal.reason));
  }

  start(method: string, args: unknown): void {
    const [queryId, wantsProgress] = [queryIdOf(this.#signal), progressOf(this.#signal) !== undefined];
    const head: CallHead = { method, queryId, wantsProgress, hasData: this.#isSending, args };
    this.#link.socket.write(jsonFrame('value', head));
  }

  /** Gives a value, any data, and an end, or throws. */
  async next(): Promise<Frame> {
    for (;;) {
      if (this.#isOver) throw this.#failure;
      this.#isListening = true;
      const frame = await this.#link.next();
      this.#isListening = false;
      this.#silentBeats = 0;
      if (!frame) this.close(this.#broken());
      if (!frame || this.#isOver) throw this.#failure;
      if (frame.kind === 'end' || frame.kind === 'error') this.#finish(!this.#isSending);
      if (frame.kind === 'error') throw QueryError.fromJSON(frame.json as ErrorJson);
      if (frame.kind !== 'alive') return frame;
      if (frame.json) progressOf(this.#signal)?.report(this, frame.json as ReadCounts);
      if (this.#unsent) this.#upload(this.#unsent).catch((error) => this.close(error));
    }
  }

  /** Cancels the call, unless it is over. */
  close(reason: unknown): void {
    this.#failure ??= reason;
    this.#finish(false);
  }

  #finish(isClean: boolean): void {
    if (this.#isOver) return;
    this.#isOver = true;
    clearInterval(this.#silence);
    this.#stopFollowing();
    if (isClean) this.#reuse(this.#link);
    else this.#link.socket.destroy();
  }

  #broken(): Unreachable {
    const { failure } = this.#link;
    return new Unreachable(
      this.#url,
      failure ? `cannot be reached (${failure.code ?? failure})` : 'cut its answer short',
    );
  }

  async #upload(data: Bytes): Promise<void> {
    this.#unsent = undefined;
    for await (const chunk of data) {
      if (chunk.length > 0) await this.#link.write(frameHeader('data', chunk.length), chunk);
      if (this.#link.socket.destroyed) return;
    }
    this.#link.socket.write(jsonFrame('end', null));
    this.#isSending = false;
  }
}
