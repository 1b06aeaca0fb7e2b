import { present } from '#common';
import { decline } from '#planner';
import type { Finished } from '../compile/operator.ts';
import type { Frame } from './frame.ts';

/** The first frame has the result. */
export function finishedOf(frames: readonly Frame[]): Finished {
  const { heap, exports, address, job, first, results } = present(frames[0]);
  return {
    heap,
    exports,
    frame: address,
    constants: job.constants,
    table: first.descriptor.get('address'),
    records: results,
    descriptors: frames.map(({ tables }) => tables.map(({ descriptor }) => descriptor)),
    borrowing(bytes, use) {
      const block = heap.allocate(bytes) || decline('the engine has no memory to spare');
      try {
        return use(block);
      } finally {
        heap.free(block, bytes);
      }
    },
  };
}
