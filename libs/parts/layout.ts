/** Sorts the files of a MergeTree part into those that attaching it reads, and bundles that can come later. */
// For files this small, a trip through the thread pool takes longer than the call.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Column } from '#catalog';
import { memoize, present } from '#common';
import { parseExpression } from '#sql';
import { type Bundle, bytesOf, type ColumnSize, pathOf, projectionOf } from './format.ts';
import { namesIn } from './schema.ts';

/** Up to this size, a second round trip costs more than the columns that nobody wants. */
const wholeBytesMax = 1 << 20;

/** These keep their structure at the start of their streams, or spread rows over them unevenly. */
const irregularTypes = /JSON|Object|Dynamic|Variant|Geometry/;
const irregularStreams = /\.(dict|sparse\.idx)$/;

export interface LocalFile {
  readonly name: string;
  readonly bytes: number;
  /** The file of its marks, if it can be read in ranges. */
  readonly marks?: string;
}

export interface Layout {
  readonly bundles: readonly { readonly neededBy: Bundle['neededBy']; readonly files: readonly LocalFile[] }[];
  readonly head: readonly LocalFile[];
  readonly columnSizes: readonly ColumnSize[];
}

const streamOf = (name: string) => /^(.*)\.(?:bin|c?mrk\d?)$/s.exec(name)?.[1];

export const streamsFile = 'columns_substreams.txt';

/** The streams of each column, in the part's order. */
export function readStreams(directory: string): Map<string, string[]> {
  const streams = new Map<string, string[]>();
  let current: string[] = [];
  const path = join(directory, streamsFile);
  for (const line of existsSync(path) ? readFileSync(path, 'latin1').split('\n') : []) {
    const quoted = /^\d+ substreams for column (`.*`):$/s.exec(line)?.[1];
    if (quoted) current = memoize(streams, present(namesIn(parseExpression(quoted))[0]), () => []);
    else if (line.startsWith('\t')) current.push(line.slice(1));
  }
  return streams;
}

/** A merge leaves out a column that has expired, or that none of its inputs had. */
export function columnsWritten(directory: string, columns: readonly Column[]): Column[] {
  const listed = readFileSync(join(directory, 'columns.txt'), 'latin1').match(/^`(?:[^`\\]|\\.)*`/gm) ?? [];
  const names = new Set(listed.flatMap((quoted) => namesIn(parseExpression(quoted))));
  return columns.flatMap(({ id, name, type }) => (names.has(name) ? { id, name, type } : []));
}

export function layOut(directory: string, columns: readonly Column[]): Layout {
  const paths = readdirSync(directory, { recursive: true, encoding: 'utf8' }).filter(
    (path) => !/\.proj$|^uuid\.txt$/.test(path),
  );
  const names = paths.map((path) => path.replace('/', ':')).sort();
  const files = names.map((name) => ({ name, bytes: statSync(join(directory, pathOf(name))).size }));
  const isWide = names.includes(streamsFile) && !names.some((name) => /^data\.c?mrk[34]$/.test(name));
  const streams = isWide ? readStreams(directory) : new Map<string, string[]>();
  const dataBytes = new Map(
    files.flatMap(({ name, bytes }) => (name.endsWith('.bin') && !projectionOf(name) ? [[streamOf(name), bytes]] : [])),
  );

  // The columns of a Nested share their lengths, which the kernel counts for the first.
  const owners = new Map<string | undefined, string[]>();
  for (const [column, own] of streams) for (const stream of own) memoize(owners, stream, () => []).push(column);
  // A long name is replaced by its hash, so such a file may belong to any column that seems to lack one.
  const lacking = [...streams].flatMap(([column, own]) => (own.every((stream) => dataBytes.has(stream)) ? [] : column));
  const unownedBytes = bytesOf([...dataBytes].flatMap(([stream, bytes]) => (owners.has(stream) ? [] : { bytes })));
  const columnSizes = [...streams].map(([name, own]) => {
    const counted = own.filter((stream) => owners.get(stream)?.[0] === name);
    const bytesMin = bytesOf(counted.map((stream) => ({ bytes: dataBytes.get(stream) ?? 0 })));
    return { name, bytesMin, bytesMax: bytesMin + (lacking.includes(name) ? unownedBytes : 0) };
  });
  columnSizes.sort((a, b) => a.bytesMin - b.bytesMin);
  if (bytesOf(files) <= wholeBytesMax) return { bundles: [], head: files, columnSizes };

  const [firstColumn] = streams.keys();
  function neededBy(name: string): Bundle['neededBy'] | undefined {
    if (projectionOf(name)) return name.endsWith('.bin') ? 'projections' : undefined;
    const known = owners.get(streamOf(name));
    if (name.endsWith('.bin')) return known ?? (lacking.length > 0 ? lacking : 'all');
    // The sizes of the granules are read from the first column's marks.
    if (known) return known[0] === firstColumn ? undefined : known;
    return /^skp_idx_.*\.idx2?$/.test(name) ? 'indexes' : undefined;
  }
  const regular = new Set(columns.flatMap(({ name, type }) => (irregularTypes.test(type) ? [] : name)));
  function withMarks(file: LocalFile): LocalFile {
    const stream = file.name.endsWith('.bin') ? present(streamOf(file.name)) : undefined;
    const isRegular =
      stream && !irregularStreams.test(stream) && owners.get(stream)?.every((name) => regular.has(name));
    return isRegular && names.includes(`${stream}.cmrk2`) ? { ...file, marks: `${stream}.cmrk2` } : file;
  }

  const head: LocalFile[] = [];
  const bundles = new Map<string, { neededBy: Bundle['neededBy']; files: LocalFile[] }>();
  // Small files first, so that one request fetches all the marks of a column.
  for (const file of files.toSorted((a, b) => a.bytes - b.bytes)) {
    const need = neededBy(file.name);
    if (need) memoize(bundles, JSON.stringify(need), () => ({ neededBy: need, files: [] })).files.push(withMarks(file));
    else head.push(file);
  }
  // Columns that are declared together tend to be read together.
  const place = (need: Bundle['neededBy']) => columns.findIndex(({ name }) => name === need[0]);
  return { bundles: [...bundles.values()].sort((a, b) => place(a.neededBy) - place(b.neededBy)), head, columnSizes };
}
