/** Objects of gzipped JSON lines after a header with the format version. gzip brings a checksum. */
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { QueryError } from '#common';
import type { ObjectStore } from '#vfs';
import { decode, encode } from './format.ts';

const chunkBytes = 256 << 10;

/** Serialises a line at a time, so a large object neither blocks queries nor becomes one string. */
export function writeLines(store: ObjectStore, key: string, lines: Iterable<object>): Promise<void> {
  function* texts() {
    yield `${encode({})}\n`;
    for (const line of lines) yield `${JSON.stringify(line)}\n`;
  }
  const source = Readable.from(texts(), { objectMode: false });
  return pipeline(source, createGzip({ level: 1, chunkSize: chunkBytes }), (gzipped) => store.put(key, gzipped));
}

export async function readLines<Line>(store: ObjectStore, key: string): Promise<Line[]> {
  const what = `The catalog object ${key}`;
  const lines: Line[] = [];
  let hasHeader = false;
  const gunzip = createGunzip({ chunkSize: chunkBytes }).setEncoding('utf8');
  // A failure of either stream comes out of the loop below.
  pipeline(await store.get(key), gunzip).catch(() => {});
  try {
    let rest = '';
    for await (const chunk of gunzip as AsyncIterable<string>) {
      const texts = chunk.split('\n');
      texts[0] = rest + texts[0];
      rest = texts.pop() ?? '';
      for (const text of texts) {
        if (hasHeader) lines.push(JSON.parse(text));
        else decode(text, what);
        hasHeader = true;
      }
    }
  } catch (cause) {
    if (cause instanceof QueryError) throw cause;
    throw new QueryError('CORRUPTED_DATA', `${what} is damaged: ${cause}`, { cause });
  }
  if (!hasHeader) throw new QueryError('CORRUPTED_DATA', `${what} is empty`);
  return lines;
}
