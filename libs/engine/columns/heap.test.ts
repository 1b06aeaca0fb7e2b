import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Heap, zeroBytes } from './heap.ts';

test('allocations never overlap, and freeing them all leaves one gap', () => {
  const step = fc.record({ bytes: fc.nat(40_000), free: fc.option(fc.nat(), { freq: 2 }) });
  const heap = Heap.create(1 << 18);
  const whole = heap.bytesFree;
  const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
    const live = [];
    for (const { bytes, free } of steps) {
      if (free !== null && live.length > 0) heap.free(...live.splice(free % live.length, 1)[0]);
      const address = heap.allocate(bytes);
      if (address === 0) continue;
      expect(address).toBeGreaterThanOrEqual(zeroBytes);
      expect(address + bytes).toBeLessThanOrEqual(heap.buffer.byteLength);
      expect(live.filter(([start, length]) => start < address + bytes && address < start + length)).toEqual([]);
      live.push([address, bytes]);
    }
    for (const allocation of live) heap.free(...allocation);
    expect(heap.allocate(whole)).toBe(zeroBytes);
    heap.free(zeroBytes, whole);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
