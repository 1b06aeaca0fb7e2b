/**
 * A binary heap of the best records so far, with the worst at its root. A record is 64-bit words, and the one with the
 * lesser words is better. The heap starts full of records that any other beats, and has one to spare, for a candidate.
 */
import { described, eachRecord } from './records.ts';
import { get, i32, indexed, Locals, set } from './wat.ts';

export const wordOf = (record: string, offset: number) => `(i64.load offset=${offset} ${record})`;

export const spareRecord = (descriptor: string, stride: number) =>
  indexed(described('address', descriptor), described('capacity', descriptor), stride);

/** Defines `offer(heap, candidate)`, and the heap's merge. */
export function heapFunctions(stride: number, index: number): string {
  const offsets = Array.from({ length: stride / 8 }, (_, word) => 8 * word);
  const decide = (offset: number) => {
    const words = `${wordOf(get('$a'), offset)} ${wordOf(get('$b'), offset)}`;
    return `(if (i64.ne ${words}) (then (return (i64.lt_u ${words}))))`;
  };
  const precedes = new Locals().func('precedes', ['$a', '$b'], `${offsets.map(decide).join('\n')} ${i32(0)}`, 'i32');

  const locals = new Locals();
  const [hole, child] = [locals.add('i32'), locals.add('i32')];
  const at = (index: string) => indexed(described('address', get('$heap')), index, stride);
  const sibling = `(i32.add ${get(child)} ${i32(1)})`;
  const exists = (index: string) => `(i32.lt_u ${index} ${described('capacity', get('$heap'))})`;
  const fillHole = (from: string) =>
    offsets.map((offset) => `(i64.store offset=${offset} ${at(get(hole))} ${wordOf(from, offset)})`).join('\n');
  const replaceRoot = `
      (if (i32.eqz (call $precedes (local.get $candidate) ${at(i32(0))})) (then (return)))
      (block $placed (loop $down
        ${set(child, indexed(i32(1), get(hole), 2))}
        (br_if $placed (i32.eqz ${exists(get(child))}))
        (if ${exists(sibling)} (then ${set(child, `(i32.add ${get(child)} (call $precedes ${at(get(child))} ${at(sibling)}))`)}))
        (br_if $placed (i32.eqz (call $precedes (local.get $candidate) ${at(get(child))})))
        ${fillHole(at(get(child)))}
        ${set(hole, get(child))}
        (br $down)))
      ${fillHole(get('$candidate'))}`;
  const offer = locals.func('offer', ['$heap', '$candidate'], replaceRoot);

  const merging = new Locals();
  const offerEach = eachRecord(merging, get('$from'), stride, (record) => `(call $offer (local.get $into) ${record})`);
  return precedes + offer + merging.func(`merge${index}`, ['$into', '$from'], offerEach);
}
