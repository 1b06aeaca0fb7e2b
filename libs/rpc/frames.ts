/** Calls and replies between roles are sequences of frames: a kind in one byte, a length in four, then a payload. */

export const frameKinds = {
  /** The call's arguments, or what it returned. */
  value: 1,
  data: 2,
  /** What a stream returned after its last data. Without this frame a stream was cut off. */
  end: 3,
  error: 4,
  /** Sent every second, so that silence means a stalled process. */
  alive: 5,
} as const;

export type Frame =
  | { readonly kind: 'data'; readonly bytes: Uint8Array }
  | { readonly kind: 'value' | 'end' | 'error' | 'alive'; readonly json: unknown };

const headerBytes = 5;
const kindNames = new Map(Object.entries(frameKinds).map(([name, code]) => [code as number, name as Frame['kind']]));

export function frameHeader(kind: Frame['kind'], length: number): Buffer {
  const header = Buffer.allocUnsafe(headerBytes);
  header.writeUInt8(frameKinds[kind], 0);
  header.writeUInt32LE(length, 1);
  return header;
}

export function jsonFrame(kind: Exclude<Frame['kind'], 'data'>, json: unknown): Buffer {
  const text = JSON.stringify(json ?? null);
  const frame = Buffer.from(' '.repeat(headerBytes) + text);
  frame.writeUInt8(frameKinds[kind], 0);
  frame.writeUInt32LE(frame.length - headerBytes, 1);
  return frame;
}

export class FrameReader {
  #kind: Frame['kind'] | undefined;
  #missing = headerBytes;
  #pieces: Buffer[] = [];

  /** Adds the frames that the chunk completes. Data comes through in the pieces in which it arrives, uncopied. */
  read(chunk: Buffer, frames: Frame[]): void {
    for (let at = 0; at < chunk.length; ) {
      const kind = this.#kind;
      const piece = chunk.subarray(at, at + this.#missing);
      at += piece.length;
      this.#missing -= piece.length;
      if (kind === 'data') frames.push({ kind, bytes: piece });
      else this.#pieces.push(piece);
      if (this.#missing > 0) continue;

      const whole = this.#pieces.length > 1 ? Buffer.concat(this.#pieces) : piece;
      this.#pieces = [];
      this.#kind = undefined;
      this.#missing = headerBytes;
      if (kind === undefined && whole.readUInt32LE(1) > 0) {
        this.#kind = kindNames.get(whole.readUInt8(0));
        this.#missing = whole.readUInt32LE(1);
        if (!this.#kind) throw new Error('The peer does not speak this protocol');
      } else if (kind !== undefined && kind !== 'data') {
        frames.push({ kind, json: JSON.parse(whole.toString()) });
      }
    }
  }
}
