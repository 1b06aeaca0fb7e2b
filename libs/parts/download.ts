/** Requests to the object store: a part's head in one, and blocks of its bundles in as few as keep the link busy. */
import { setMaxListeners } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import pLimit from 'p-limit';
import { eitherSignal, memoizeAsync, present, settleAll, unlessAborted } from '#common';
import type { ObjectStore } from '#vfs';
import { FileCopy } from './file-copy.ts';
import { bytesOf, damaged, decodeIndex, type PartIndex, type PartObject, type StoredFile } from './format.ts';
import type { Range } from './ranges.ts';
import { stamp } from './stamps.ts';

/** One connection to S3 moves this much in about the time of a round trip. */
const requestBytesMax = 4 << 20;
/** Reading over a gap this small is cheaper than another request. */
const gapBytesMax = 64 << 10;
const requestsAtOnceMax = 48;

export interface Want {
  readonly part: PartObject;
  readonly copy: FileCopy;
  /** Absent for the whole file. */
  readonly rows?: readonly Range[];
}

/** Its range is in the object. */
interface Block extends Range {
  readonly part: PartObject;
  readonly copy: FileCopy;
  readonly index: number;
}

export function isSound(contents: Buffer, { bytes, blockBytes, checksums }: StoredFile): boolean {
  const blockAt = (index: number) => contents.subarray(index * blockBytes, (index + 1) * blockBytes);
  return contents.length === bytes && checksums.every((checksum, index) => crc32(blockAt(index)) === checksum);
}

export interface Head {
  readonly index: PartIndex;
  /** What `decodeIndex` takes. */
  readonly encoded: Buffer;
  writeFiles(directory: string): void;
}

export async function readHead(store: ObjectStore, part: PartObject, signal?: AbortSignal): Promise<Head> {
  const body = await store.get(part.objectKey, { start: part.indexOffset, end: part.objectBytes }, signal);
  const head = Buffer.concat(await body.toArray());
  const index = decodeIndex(head, part);
  const writeFiles = (directory: string) => {
    for (const file of index.head) {
      const contents = head.subarray(file.offset - part.indexOffset).subarray(0, file.bytes);
      if (!isSound(contents, file)) throw damaged(part, `${file.name} does not match its checksum`);
      // For files this small, a trip through the thread pool takes longer than the write.
      writeFileSync(join(directory, file.name), contents);
    }
  };
  return { index, encoded: head.subarray(bytesOf(index.head)), writeFiles };
}

/** Makes the blocks present, and tells whether it had to fetch any. Nothing of its own is at work once it settles. */
export async function downloadBlocks(
  store: ObjectStore,
  wants: readonly Want[],
  signal?: AbortSignal,
): Promise<boolean> {
  const limit = pLimit(requestsAtOnceMax);
  const lacking = wants.filter(({ copy }) => !copy.isWhole);
  await settleAll(lacking.map(({ copy, rows }) => limit(() => copy.check(copy.lacking(rows)))));
  // Another statement's fetch can fail for reasons of its own. Then we get a turn.
  for (let round = 0; ; round++) {
    const blocks = blocksOf(lacking);
    if (blocks.length === 0) {
      for (const { copy } of lacking) if (copy.isWhole) stamp(copy.path, copy.stored);
      return round > 0;
    }
    const states = blocks.map(({ copy, index }) => copy.states[index]);
    const failure = new AbortController();
    const stop = signal ? eitherSignal(signal, failure.signal) : failure.signal;
    // Every request under way listens to it.
    setMaxListeners(0, stop);
    const requests = coalesce(blocks.filter((_, at) => states[at] === 'missing')).map((run) => {
      const done = limit(() => downloadRun(store, run, stop))
        .catch((error) => failure.abort(error))
        .then(() => {
          for (const { copy, index } of run) if (copy.states[index] === done) copy.states[index] = 'missing';
        });
      for (const { copy, index } of run) copy.states[index] = done;
      return done;
    });
    await Promise.all(requests);
    stop.throwIfAborted();
    await unlessAborted(Promise.all([...new Set(states)]), signal);
  }
}

/** Two scans of one statement can want the same block. */
function blocksOf(wants: readonly Want[]): Block[] {
  const blocks = new Map<string, Block>();
  for (const { part, copy, rows } of wants) {
    for (const index of copy.lacking(rows)) {
      const { start, end } = copy.rangeOf(index);
      const { offset } = copy.stored;
      blocks.set(`${copy.path} ${index}`, { part, copy, index, start: offset + start, end: offset + end });
    }
  }
  return [...blocks.values()];
}

function coalesce(blocks: readonly Block[]): Block[][] {
  const byPlace = (a: Block, b: Block) =>
    a.part.objectKey === b.part.objectKey ? a.start - b.start : a.part.objectKey < b.part.objectKey ? -1 : 1;
  const runs: Block[][] = [];
  for (const block of blocks.toSorted(byPlace)) {
    const run = runs.at(-1) ?? [];
    const [first, last] = [run[0], run.at(-1)];
    const isNear = last?.part.objectKey === block.part.objectKey && block.start - last.end <= gapBytesMax;
    if (first && isNear && block.end - first.start <= requestBytesMax) run.push(block);
    else runs.push([block]);
  }
  return runs;
}

async function downloadRun(store: ObjectStore, run: readonly Block[], signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const { part, start } = present(run[0]);
  const body = await store.get(part.objectKey, { start, end: present(run.at(-1)).end }, signal);
  const files = new Map<FileCopy, Promise<FileHandle>>();
  let position = start;
  let next = 0;
  let pieces: Buffer[] = [];
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      const end = position + chunk.length;
      for (let block = run[next]; block && block.start < end; block = run[++next]) {
        pieces.push(chunk.subarray(Math.max(0, block.start - position), block.end - position));
        if (block.end > end) break;
        const { copy, index } = block;
        const contents = Buffer.concat(pieces);
        pieces = [];
        if (crc32(contents) !== copy.stored.checksums[index]) {
          throw damaged(part, `${copy.stored.name} does not match its checksum`);
        }
        await writeAll(
          await memoizeAsync(files, copy, () => open(copy.path, 'r+')),
          contents,
          copy.rangeOf(index).start,
        );
        copy.states[index] = 'present';
      }
      position = end;
    }
  } finally {
    await Promise.allSettled([...files.values()].map(async (file) => (await file).close()));
  }
  if (next < run.length) throw damaged(part, 'it is cut short');
}

/** A disk that fills up takes a part of one write before it refuses the next. */
async function writeAll(file: FileHandle, contents: Buffer, position: number): Promise<void> {
  for (let at = 0; at < contents.length; ) {
    at += (await file.write(contents, at, contents.length - at, position + at)).bytesWritten;
  }
}

/** Downloads all of a part's files into `directory`, and checks each. */
export async function unpackPart(store: ObjectStore, part: PartObject, directory: string): Promise<PartIndex> {
  const { index, writeFiles } = await readHead(store, part);
  writeFiles(directory);
  const files = index.bundles.flatMap((bundle) => bundle.files);
  await downloadBlocks(
    store,
    files.map((file) => ({ part, copy: new FileCopy(directory, file, 'missing') })),
  );
  return index;
}
