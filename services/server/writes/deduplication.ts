/** Block deduplication: a table with a window drops an insert whose rows it was given a short while ago. */
import { createHash } from 'node:crypto';
import type { Block, NewPart, Table } from '#catalog';
import { QueryError } from '#common';
import { definitionOf, engineOf, isStored, storedColumns } from '#parts';
import { findSetting, isOn, type ResultColumn, wholeNumber } from '#planner';
import { fromByteString, type Query, type Setting } from '#sql';
import type { Append } from './append.ts';
import type { InsertPlan } from './insert-plan.ts';

function windowOf({ schema }: Table): { countMax: number; sinceMs: number } | undefined {
  const { settings } = definitionOf(schema);
  const isReplicated = engineOf(schema)?.isReplicated;
  const countMax = isReplicated
    ? (wholeNumber(settings, 'replicated_deduplication_window') ?? 10_000)
    : (wholeNumber(settings, 'non_replicated_deduplication_window') ?? 0);
  const seconds = wholeNumber(settings, 'replicated_deduplication_window_seconds') ?? 3600;
  return countMax > 0 ? { countMax, sinceMs: isReplicated ? Date.now() - 1000 * seconds : 0 } : undefined;
}

function choice<const Choice extends string>(settings: readonly Setting[], name: string, choices: readonly Choice[]) {
  const text = findSetting(settings, name);
  const found = choices.find((it) => it === text);
  if (text === undefined || found) return found;
  throw new QueryError('BAD_ARGUMENTS', `Setting ${name} takes ${choices.join(', ')}, not '${fromByteString(text)}'`);
}

/** Only this makes ClickHouse sure that a query gives its rows in the same order each time. */
function isOrderedByAll(query: Query): boolean {
  const [only, other] = (query.kind === 'select' && query.orderBy) || [];
  return !other && only?.expr.kind === 'identifier' && !only.quoted && only.expr.path.join('.') === 'ALL';
}

function isAsked(query: Query | undefined, settings: readonly Setting[]): boolean {
  const general = isOn(settings, 'insert_deduplicate', true);
  if (!query) {
    const mode = choice(settings, 'deduplicate_insert', ['enable', 'disable', 'backward_compatible_choice']);
    if (mode !== 'backward_compatible_choice') return mode === undefined ? general : mode === 'enable';
    return isOn(settings, 'async_insert', true) ? isOn(settings, 'async_insert_deduplicate', false) : general;
  }
  const modes = ['disable', 'force_enable', 'enable_when_possible', 'enable_even_for_bad_queries'] as const;
  const mode = choice(settings, 'deduplicate_insert_select', modes) ?? 'enable_when_possible';
  const isStable = isOrderedByAll(query);
  if (mode !== 'force_enable') return general && mode !== 'disable' && (isStable || mode !== 'enable_when_possible');
  if (isStable) return true;
  throw new QueryError('BAD_ARGUMENTS', 'To be deduplicated, INSERT SELECT needs ORDER BY ALL or a token');
}

/** The tables of the plan that would notice a repeat. `query` is that of an INSERT SELECT. */
export function deduplicatingTables(plan: InsertPlan, query: Query | undefined, settings: readonly Setting[]): Table[] {
  const reachesViews = isOn(settings, 'deduplicate_blocks_in_dependent_materialized_views', true);
  const tables = (reachesViews ? plan.tables : [plan.main]).filter(windowOf);
  return tables.length > 0 && isAsked(query, settings) ? tables : [];
}

/** Those that the insert gives, since defaults can differ in a retry. A view sees no EPHEMERAL, only what it led to. */
export function hashedColumns({ schema }: Pick<Table, 'schema'>, listed: readonly string[]): ResultColumn[] {
  const isVisible = definitionOf(schema).columns.every((column) => isStored(column) || !listed.includes(column.name));
  return storedColumns(schema)
    .filter(({ name }) => !isVisible || listed.includes(name))
    .map(({ name, type }) => ({ name, type }));
}

/** An insert, as far as telling it from others goes. */
export interface Fingerprint {
  /** Of its rows. */
  readonly hash: string;
  readonly columns: readonly string[];
  /** The tables that compare it with recent inserts. */
  readonly deduplicating: readonly Table[];
}

/** Each partition remembers by itself, so one that was dropped takes the rows again. */
function blockOf({ main }: InsertPlan, { hash, columns }: Fingerprint, partitionId: string): Block {
  const digest = createHash('sha256').update(JSON.stringify([main.id, columns, hash, partitionId]));
  return [partitionId, digest.digest('base64url').slice(0, 22)];
}

/** What `table` must remember of inserts that wrote these parts together. */
export function blocksOf(
  plan: InsertPlan,
  table: Table,
  parts: readonly NewPart[],
  inserts: readonly Fingerprint[],
): Append['blocks'] {
  const partitions = [...new Set(parts.map(({ partitionId }) => partitionId))];
  const blocks = inserts
    .filter(({ hash, deduplicating }) => hash !== '' && deduplicating.some(({ id }) => id === table.id))
    .flatMap((insert) => partitions.map((partitionId) => blockOf(plan, insert, partitionId)));
  const window = windowOf(table);
  return window && blocks.length > 0 ? { ...window, blocks } : undefined;
}

/** Those of the blocks that the table still remembers. */
export function knownBlocks({ recentBlocks = [] }: Table, given: Append['blocks']): Block[] {
  if (!given) return [];
  const hashes = new Set(given.blocks.map(([, hash]) => hash));
  return recentBlocks.flatMap(([partitionId, hash, timeMs]) =>
    timeMs >= given.sinceMs && hashes.has(hash) ? [[partitionId, hash] as const] : [],
  );
}

/** Of the appends of one insert, what is no repeat. A table with no window follows the insert's own table. */
export function withoutRepeats(
  plan: InsertPlan,
  appends: readonly Append[],
  current: (table: Table) => Table,
): Append[] {
  const fresh = appends.map((append): Append => {
    const { table, parts, blocks } = append;
    const known = new Set(knownBlocks(current(table), blocks).map(([partitionId]) => partitionId));
    if (!blocks || known.size === 0) return append;
    return {
      ...append,
      parts: parts.filter(({ partitionId }) => !known.has(partitionId)),
      blocks: { ...blocks, blocks: blocks.blocks.filter(([partitionId]) => !known.has(partitionId)) },
    };
  });
  const isRepeat = fresh.some((append, index) => append.table.id === plan.main.id && append !== appends[index]);
  return isRepeat ? fresh.filter(({ blocks }) => blocks) : fresh;
}
