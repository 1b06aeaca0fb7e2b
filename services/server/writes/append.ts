/** Commits the parts of inserts, also if an ALTER or a RENAME has come between. */
import type { Block, Change, NewPart, Snapshot, Table, Version } from '#catalog';
import { needsRewrite } from '#parts';
import type { Storage } from '../context.ts';
import { metrics } from '../metrics.ts';
import { commit, currentTable, Duplicate, discard, sameTable, sizeOf, untilFirst, withUploads } from './commit.ts';
import { untilUnlocked } from './locks.ts';
import { convert, forEachPart } from './rewrite.ts';

export interface Append {
  /** As it was when the parts were written. */
  readonly table: Table;
  readonly parts: readonly NewPart[];
  readonly tokens: readonly string[];
  readonly blocks?: { readonly blocks: readonly Block[]; readonly countMax: number; readonly sinceMs: number };
}

type Committer = Storage & { readonly signal?: AbortSignal };

function changesOf({ table, parts, tokens, blocks }: Append, snapshot: Snapshot): Change[] {
  const { id: tableId, schemaVersion, recentBlocks = [] } = sameTable(table, snapshot);
  if (parts.length === 0) return [];
  const deduplication = tokens.length > 0 && { deduplicationTokens: tokens };
  const added: Change = { kind: 'changeParts', tableId, schemaVersion, add: parts, remove: [], ...deduplication };
  if (!blocks) return [added];
  const hashes = new Set(blocks.blocks.map(([, hash]) => hash));
  const seen = recentBlocks.flatMap(([, hash, timeMs]) => (timeMs >= blocks.sinceMs && hashes.has(hash) ? hash : []));
  if (seen.length > 0) throw new Duplicate([], seen);
  return [added, { kind: 'noteBlocks', tableId, schemaVersion, ...blocks }];
}

/** The same rows, for the table as it is now. */
async function caughtUp(storage: Committer, append: Append, keep: (parts: NewPart[]) => NewPart[]): Promise<Append> {
  const { catalog, warehouses, signal = new AbortController().signal } = storage;
  const from = append.table;
  await untilUnlocked(catalog, 'committing', from, signal);
  const target = currentTable(from, catalog.latest());
  if (target.schemaVersion === from.schemaVersion) return append;
  const job = { warehouse: warehouses.choose('write', undefined), client: from.id, signal };
  const outdated = append.parts.filter((part) => needsRewrite(part, from.schema, target.schema));
  const parts = await forEachPart(append.parts, async (part) =>
    outdated.includes(part) ? keep(await convert(storage, job, part, { from, target, key: 'id' })) : part,
  );
  await discard(storage, outdated);
  return { ...append, table: target, parts: parts.flat() };
}

/** All or none. The parts are deleted unless they were, or may have been, committed. */
export function commitAppends(storage: Committer, given: readonly Append[]): Promise<Version | undefined> {
  const appends = [...given];
  return withUploads(storage, async (keep) => {
    keep(appends.flatMap(({ parts }) => parts));
    const version = await untilFirst(async () => {
      for (const [index, append] of appends.entries()) appends[index] = await caughtUp(storage, append, keep);
      return commit(storage, (snapshot) => appends.flatMap((append) => changesOf(append, snapshot)));
    });
    metrics.insertedRows.inc(sizeOf(appends.flatMap(({ parts }) => parts)).rows);
    return version;
  });
}
