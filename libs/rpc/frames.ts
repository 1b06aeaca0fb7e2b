/** Calls and replies between roles are sequences of frames: a kind in one byte, a length in four, then a payload. */
import type { Bytes } from '#common';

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
  const payload = Buffer.from(JSON.stringify(json ?? null));
  return Buffer.concat([frameHeader(kind, payload.length), payload]);
}

/** Data comes through in the pieces in which it arrives, uncopied. */
export async function* readFrames(stream: Bytes): AsyncGenerator<Frame> {
  let kind: Frame['kind'] | undefined;
  let missing = headerBytes;
  let pieces: Uint8Array[] = [];
  for await (let chunk of stream) {
    while (chunk.length > 0) {
      const piece = chunk.subarray(0, missing);
      chunk = chunk.subarray(piece.length);
      missing -= piece.length;
      if (kind === 'data') yield { kind, bytes: piece };
      else pieces.push(piece);
      if (missing > 0) continue;

      const whole = Buffer.concat(pieces);
      pieces = [];
      if (kind === undefined && whole.readUInt32LE(1) > 0) {
        kind = kindNames.get(whole.readUInt8(0));
        missing = whole.readUInt32LE(1);
        if (!kind) throw new Error('The peer does not speak this protocol');
        continue;
      }
      if (kind !== undefined && kind !== 'data') yield { kind, json: JSON.parse(whole.toString()) };
      kind = undefined;
      missing = headerBytes;
    }
  }
}
