/** Makes texts ready to be searched for. */
import type { Run } from './heap-dictionary.ts';
import { needleBytes, probes } from './routines/searching.ts';
import type { Workspace } from './workspace.ts';

const sampleBytesMax = 8192;

/** Returns the address of the first. Each is first tested by the bytes that are rarest in the sample. */
export function writeNeedles(space: Workspace, texts: readonly string[], sample: Run): number {
  const { bytes, buffer } = space.memory.heap;
  const counts = new Uint32Array(256);
  for (const byte of bytes.subarray(sample.address, sample.address + Math.min(sample.bytes, sampleBytesMax)))
    counts[byte] = (counts[byte] as number) + 1;
  const words = texts.flatMap((text) => {
    const countAt = (place: number) => counts[text.charCodeAt(place)] as number;
    const places = Array.from(text, (_, place) => place).sort((a, b) => countAt(a) - countAt(b));
    return [space.addressOfText(text), text.length, ...Array.from({ length: probes }, (_, at) => places[at] ?? 0)];
  });
  const address = space.allocate(needleBytes * texts.length);
  new Uint32Array(buffer, address, words.length).set(words);
  return address;
}
