/** Commits the parts of inserts, also if an ALTER or a RENAME has come between. */
import type { Block, Change, NewPart, Snapshot, Table, Version } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, holdsParts, needsRewrite } from '#parts';
import { findTableById, viewsFedBy, wholeNumber } from '#planner';
import type { Storage } from '../context.ts';
import { metrics } from '../metrics.ts';
import {
  commit,
  currentTable,
  Duplicate,
  discard,
  type Keep,
  Overtaken,
  sameTable,
  sizeOf,
  untilFirst,
  withUploads,
} from './commit.ts';
import { knownBlocks } from './deduplication.ts';
import { untilUnlocked } from './locks.ts';
import { forEachPart, Rewriter } from './rewrite.ts';

export interface Append {
  /** As it was when the parts were written. */
  readonly table: Table;
  readonly parts: readonly NewPart[];
  readonly tokens: readonly string[];
  readonly blocks?: { readonly blocks: readonly Block[]; readonly countMax: number; readonly sinceMs: number };
  /** Left out if its table has been dropped. */
  readonly isOptional?: boolean;
  readonly views?: {
    /** The ids of the materialized views that have had these rows. */
    readonly fed: readonly string[];
    feed(view: Table, rows: Append, snapshot: Snapshot): Promise<NewPart[]>;
  };
}

type Committer = Storage & { readonly signal?: AbortSignal };

/**
 * The views with a table of their own that were made while the rows were on their way. A new view with TO is not fed,
 * since it may replace one that has given its target these rows already.
 */
function unfedViews({ table, parts, views }: Append, snapshot: Snapshot): Table[] {
  return views && parts.length > 0
    ? viewsFedBy(snapshot, table).filter(({ id, schema }) => holdsParts(schema) && !views.fed.includes(id))
    : [];
}

function isLeftOut({ table, isOptional }: Append, snapshot: Snapshot): boolean {
  if (!isOptional) return false;
  const current = findTableById(snapshot, table);
  return !current || current.isDetached === true;
}

function changesOf(append: Append, snapshot: Snapshot): Change[] {
  const { table, parts, tokens, blocks } = append;
  if (isLeftOut(append, snapshot)) throw new Overtaken();
  const current = sameTable(table, snapshot);
  if (parts.length === 0 && tokens.length === 0) return [];
  if (unfedViews(append, snapshot).length > 0) throw new Overtaken();
  const partsMax = wholeNumber(definitionOf(current.schema).settings, 'max_parts_in_total');
  if (partsMax !== undefined && current.parts.length >= partsMax) {
    throw new QueryError(
      'TOO_MANY_PARTS',
      `The table has ${current.parts.length} parts, and max_parts_in_total is ${partsMax}`,
    );
  }
  const { id: tableId, schemaVersion } = current;
  const deduplication = tokens.length > 0 && { deduplicationTokens: tokens };
  const added: Change = { kind: 'changeParts', tableId, schemaVersion, add: parts, remove: [], ...deduplication };
  if (!blocks) return [added];
  const seen = knownBlocks(current, blocks).map(([, hash]) => hash);
  if (seen.length > 0) throw new Duplicate([], seen);
  return [added, { kind: 'noteBlocks', tableId, schemaVersion, ...blocks }];
}

/** The same rows, for the table as it is now. */
async function caughtUp(storage: Committer, append: Append, keep: Keep): Promise<Append> {
  const { catalog, warehouses, signal = new AbortController().signal } = storage;
  const from = append.table;
  await untilUnlocked(catalog, 'committing', from, signal);
  const target = currentTable(from, catalog.latest());
  if (target.schemaVersion === from.schemaVersion) return append;
  const rewriter = new Rewriter(
    storage,
    { warehouse: warehouses.choose('write', undefined), client: from.id, signal },
    keep,
  );
  const outdated = append.parts.filter((part) => needsRewrite(part, from.schema, target.schema));
  const parts = await forEachPart(append.parts, async (part) =>
    outdated.includes(part) ? rewriter.convert(part, from, target, 'id') : part,
  );
  await discard(storage, outdated);
  return { ...append, table: target, parts: parts.flat() };
}

/** The append, and one for each view that it has yet to feed. */
async function withLateViews(append: Append, snapshot: Snapshot, keep: Keep): Promise<Append[]> {
  const late = unfedViews(append, snapshot);
  if (late.length === 0) return [append];
  const { fed, feed } = present(append.views);
  const appends: Append[] = [{ ...append, views: { fed: [...fed, ...late.map(({ id }) => id)], feed } }];
  for (const view of late) {
    const parts = keep(await feed(view, append, snapshot));
    appends.push({ table: view, parts, tokens: [], isOptional: true, views: { fed: [], feed } });
  }
  return appends;
}

/** All or none. The parts are deleted unless they were, or may have been, committed. */
export function commitAppends(storage: Committer, given: readonly Append[]): Promise<Version | undefined> {
  const { catalog } = storage;
  let appends = given;
  return withUploads(storage, async (keep) => {
    keep(appends.flatMap(({ parts }) => parts));
    const version = await untilFirst(async () => {
      const current: Append[] = [];
      for (const append of appends) {
        if (isLeftOut(append, catalog.latest())) await discard(storage, append.parts);
        else current.push(...(await withLateViews(await caughtUp(storage, append, keep), catalog.latest(), keep)));
      }
      appends = current;
      return commit(storage, (snapshot) => appends.flatMap((append) => changesOf(append, snapshot)));
    });
    metrics.insertedRows.inc(sizeOf(appends.flatMap(({ parts }) => parts)).rows);
    return version;
  });
}
