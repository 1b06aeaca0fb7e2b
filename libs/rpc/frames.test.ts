import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader, frameHeader, jsonFrame } from './frames.ts';

test('frames read back the same however the network cuts them', async () => {
  const property = fc.asyncProperty(
    fc.array(fc.uint8Array()),
    fc.string({ unit: 'binary' }),
    fc.integer({ min: 1, max: 20 }),
    async (pieces, text, size) => {
      const wire = Buffer.concat([
        jsonFrame('value', text),
        ...pieces.flatMap((piece) => [frameHeader('data', piece.length), piece]),
        jsonFrame('end', null),
      ]);
      const chunks = Array.from({ length: Math.ceil(wire.length / size) }, (_, index) =>
        wire.subarray(index * size, (index + 1) * size),
      );
      const [reader, frames] = [new FrameReader(), []];
      for (const chunk of chunks) reader.read(chunk, frames);
      expect([frames[0], frames.at(-1)]).toEqual([
        { kind: 'value', json: text },
        { kind: 'end', json: null },
      ]);
      expect(Buffer.concat(frames.slice(1, -1).map((frame) => frame.bytes))).toEqual(Buffer.concat(pieces));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});
