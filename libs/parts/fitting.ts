/**
 * Fits a part to its table's present schema without touching its object. The kernel knows columns by name, so in the
 * attached copy the files of a renamed column take its new name, and those of a dropped one a name that nothing has.
 */
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Part, TableSchema, Version } from '#catalog';
import { present } from '#common';
import type { KernelProcess } from '#kernel';
import { fromByteString, parseExpression, quoteIdentifier, quoteString, toByteString } from '#sql';
import { derivedOf, lacksColumn, lacksIndex, storedColumns } from './evolution.ts';
import { type PartIndex, pathOf, projectionOf } from './format.ts';
import { readStreams, streamsFile } from './layout.ts';
import { escapedName, namesIn, type TableScan } from './schema.ts';

/** A part's index, speaking of columns by their present names. */
export interface FittedIndex extends PartIndex {
  /** The stored columns that the part does not have. */
  readonly lacking: readonly string[];
  /** Absent if the files can be attached as they are. */
  readonly changes?: {
    readonly renames: ReadonlyMap<string, string>;
    readonly outdatedIndexes: readonly string[];
  };
}

/** The attached name of a stored file. Undefined if it is left out or written anew. */
export type FileNames = (stored: string) => string | undefined;

export interface Fitting {
  readonly nameOf: FileNames;
  /** Turns a folder that holds the part's files into one that can be attached. */
  apply(directory: string): void;
}

/** The kernel replaces a longer name of a stream by its hash. */
const streamLengthMax = 127;
const hashedStream = /^[\da-f]{32}\./;
const rewrittenFiles =
  /^(checksums\.txt|columns\.txt|columns_substreams\.txt|serialization\.json|statistics.*\.(packed|stats)|ttl\.txt)$/;

/** The kernel changes these without a word to the list of files, and so never lists them. */
const unlistedFiles = /^(columns|columns_substreams|default_compression_codec|metadata_version|txn_version|uuid)\.txt$/;

export const nestOf = (name: string) => /^([^.]+)\../s.exec(name)?.[1];

export function fitIndex(index: PartIndex, part: Part, schema: TableSchema): FittedIndex {
  const stored = storedColumns(schema);
  const live = new Map(schema.columns.flatMap((column) => (lacksColumn(part, column) ? [] : [[column.id, column]])));
  const written = new Set(index.columns.map(({ id }) => id));
  const lacking = stored.flatMap(({ id, name }) => (live.has(id) && written.has(id) ? [] : name));
  const outdatedIndexes = [...derivedOf(schema).keys()].filter((name) => lacksIndex(part, schema, name));
  const isSame = index.columns.every(
    ({ id, name, type }) => live.get(id)?.name === name && live.get(id)?.type === type,
  );
  if (isSame && outdatedIndexes.length === 0 && !index.head.some(({ name }) => projectionOf(name)))
    return { ...index, lacking };

  const liveNests = new Set(index.columns.flatMap(({ id, name }) => (live.has(id) ? nestOf(name) : undefined)));
  const renames = new Map(
    index.columns.map(({ id, name }) => {
      // The members of a Nested share their lengths, which must not outlive the last of them.
      const nest = nestOf(name);
      const prefix = nest === undefined ? '' : liveNests.has(nest) ? `${nest}.` : `_dropped_${nest}.`;
      return [name, live.get(id)?.name ?? `${prefix}_dropped_${id}`];
    }),
  );
  const renamed = (name: string) => renames.get(name) ?? name;
  const names = new Set(stored.map(({ name }) => name));
  return {
    ...index,
    bundles: index.bundles.map((bundle) =>
      typeof bundle.neededBy === 'string' ? bundle : { ...bundle, neededBy: bundle.neededBy.map(renamed) },
    ),
    columnSizes: index.columnSizes
      .map((size) => ({ ...size, name: renamed(size.name) }))
      .filter(({ name }) => names.has(name)),
    lacking,
    changes: { renames, outdatedIndexes },
  };
}

const lastFitted = new WeakMap<PartIndex, { readonly schemaVersion: Version; readonly index: FittedIndex }>();

/** The same for a cached index, which every query of its part asks about. */
export function fitCached(index: PartIndex, part: Part, { schema, schemaVersion }: TableScan): FittedIndex {
  if (lastFitted.get(index)?.schemaVersion !== schemaVersion) {
    lastFitted.set(index, { schemaVersion, index: fitIndex(index, part, schema) });
  }
  return present(lastFitted.get(index)).index;
}

function renamedStream(stream: string, from: string, to: string): string {
  if (stream.startsWith(escapedName(from))) return escapedName(to) + stream.slice(escapedName(from).length);
  return escapedName(nestOf(to) ?? to) + stream.slice(escapedName(present(nestOf(from))).length);
}

async function hashesOf(process: KernelProcess, names: readonly string[]): Promise<Map<string, string>> {
  const rows = await process.rows(
    `SELECT arrayJoin([${names.map(quoteString).join()}]) AS name, lower(hex(reverse(sipHash128(name))))`,
  );
  return new Map(rows.map(([name = '', hash = '']) => [name, hash]));
}

/** `head` is a folder that holds the files of the part's head. */
export async function planFitting(index: FittedIndex, head: string, process: KernelProcess): Promise<Fitting> {
  const { renames = new Map<string, string>(), outdatedIndexes = [] } = index.changes ?? {};
  const renamed = (name: string) => renames.get(name) ?? name;
  const columnStreams = readStreams(head);
  const streams = new Map(
    [...columnStreams].flatMap(([column, own]) => own.map((it) => [it, renamedStream(it, column, renamed(column))])),
  );
  const files = [...index.head, ...index.bundles.flatMap((bundle) => bundle.files)].map(({ name }) => name);
  const isCompact = files.some((name) => /^data\.c?mrk[34]$/.test(name));
  const outdated = outdatedIndexes.flatMap((name) =>
    ['', '.dct', '.pst'].map((it) => `skp_idx_${escapedName(name)}${it}`),
  );
  const mentioned = [...streams.keys(), ...streams.values(), ...outdated];
  const hasHashes =
    files.some((name) => hashedStream.test(name)) || mentioned.some((it) => it.length > streamLengthMax);
  const hashes = hasHashes ? await hashesOf(process, mentioned) : new Map<string, string>();

  const targets = new Map<string | undefined, string | null>();
  for (const [from, to] of isCompact ? [] : streams) {
    for (const key of [from, hashes.get(from)])
      targets.set(key, to.length > streamLengthMax ? present(hashes.get(to)) : to);
  }
  for (const name of outdated) for (const key of [name, hashes.get(name)]) targets.set(key, null);
  const nameOf = (stored: string) => {
    const folder = projectionOf(stored);
    if (folder) return outdatedIndexes.includes(folder) ? undefined : pathOf(stored);
    const [, stream, extension] = /^(.*)(\.(?:bin|c?mrk\d?|idx2?))$/s.exec(stored) ?? [];
    const target = stream === undefined ? undefined : targets.get(stream);
    if (target === null || rewrittenFiles.test(stored)) return undefined;
    return target === undefined ? stored : target + extension;
  };

  function apply(directory: string): void {
    const read = (name: string) => readFileSync(join(directory, name), 'latin1');
    const quoted = (text: string) => quoteIdentifier(renamed(present(namesIn(parseExpression(text))[0])));
    const contents = new Map([['columns.txt', read('columns.txt').replace(/^`(?:[^`\\]|\\.)*`/gm, quoted)]]);
    if (columnStreams.size > 0) {
      const text = read(streamsFile).replace(
        /(?<=substreams for column )`.*`(?=:$)|(?<=^\t).*/gm,
        (it) => streams.get(it) ?? quoted(it),
      );
      contents.set(streamsFile, text);
    }
    if (existsSync(join(directory, 'serialization.json'))) {
      const info: { columns: { name: string }[] } = JSON.parse(fromByteString(read('serialization.json')));
      for (const column of info.columns) column.name = fromByteString(renamed(toByteString(column.name)));
      contents.set('serialization.json', toByteString(JSON.stringify(info)));
    }
    // In two steps, since two columns can have swapped names.
    const moving = files.filter((name) => nameOf(name) !== name);
    for (const name of moving) renameSync(join(directory, name), join(directory, `${name}~`));
    for (const name of moving) {
      const [from, to] = [join(directory, `${name}~`), nameOf(name)];
      if (to === undefined) rmSync(from);
      else {
        mkdirSync(dirname(join(directory, to)), { recursive: true });
        renameSync(from, join(directory, to));
      }
    }
    for (const [name, text] of contents) writeFileSync(join(directory, name), text, 'latin1');
    writeFileSync(join(directory, 'checksums.txt'), listOfFiles(directory));
  }
  return { nameOf, apply };
}

/** The kernel compares only the sizes. The contents are guarded by our checksums, and by those inside each block. */
function listOfFiles(directory: string): string {
  const entries = readdirSync(directory)
    .filter((name) => !unlistedFiles.test(name))
    .map((name) => `${name}\n\tsize: ${statSync(join(directory, name)).size}\n\thash: 0 0\n\tcompressed: 0\n`);
  return `checksums format version: 2\n${entries.length} files:\n${entries.join('')}`;
}
