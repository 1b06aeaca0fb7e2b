/** Small inserts that one statement of the kernel loads together. */
import { writeFileSync } from 'node:fs';
import { groupBy, present } from '#common';
import { quotePath, settingsFrom } from '#kernel';
import type { SmallInsert } from '#planner';
import { expressionsInValues, insertStatement } from './load-data.ts';
import type { Inlet } from './staging-tables.ts';
import type { WholeRows } from './whole-rows.ts';

export interface Member {
  /** Its place in the group. */
  readonly index: number;
  readonly insert: SmallInsert;
  readonly rows: WholeRows;
}

export type Bundle = readonly Member[];

const rowsMax = {
  /** The rows of a bundle reach the views as one block. */
  plain: 50_000,
  /** After 66 patterns for a column of VALUES the kernel may stop making them, and convert by other rules. */
  withExpressions: 64,
};
/** Threads cost more than they save here, and would mix up the order by which rows are hashed. */
const oneThread = settingsFrom({ max_insert_threads: 1, input_format_parallel_parsing: 0 });

const rowsIn = (bundle: Bundle) => bundle.reduce((sum, { rows }) => sum + rows.count, 0);

/** Otherwise a value of VALUES that is no plain literal of its column's type fails the bundle. */
function readsExpressions(bundle: Bundle): boolean {
  if (bundle[0]?.rows.format !== 'Values') return false;
  return (
    bundle.length === 1 || (rowsIn(bundle) <= rowsMax.withExpressions && !bundle.some(({ rows }) => rows.isSensitive))
  );
}

function kinOf({ index, insert, rows }: Member): string | number {
  if (rows.hasExpressions && rows.isSensitive) return index;
  return JSON.stringify([
    rows.format,
    insert.database,
    insert.settings,
    rows.header,
    rows.defaults,
    rows.hasExpressions,
  ]);
}

export function bundlesOf(members: readonly Member[]): Bundle[] {
  return [...groupBy(members, kinOf).values()].flatMap((kin) => {
    const bundles: Member[][] = [];
    let room = 0;
    for (const member of kin) {
      if (member.rows.count > room) {
        bundles.push([]);
        room = member.rows.hasExpressions ? rowsMax.withExpressions : rowsMax.plain;
      }
      room -= member.rows.count;
      bundles.at(-1)?.push(member);
    }
    return bundles;
  });
}

/** What to try after a bundle of several inserts has failed. */
export function divided(bundle: Bundle): Bundle[] {
  const kinds = [...groupBy(bundle, ({ rows }) => rows.isSensitive).values()];
  const middle = bundle.length >> 1;
  return kinds.length > 1 ? kinds : [bundle.slice(0, middle), bundle.slice(middle)];
}

/** False if the kernel found other rows than were counted. `insert` has the settings that the statement runs with. */
export function loadBundle(staging: Inlet, bundle: Bundle, insert: SmallInsert, signal: AbortSignal): Promise<boolean> {
  const { header, defaults, format } = present(bundle[0]).rows;
  const settings = [
    ...defaults,
    ...insert.settings,
    ...oneThread,
    ...(readsExpressions(bundle) ? expressionsInValues : []),
  ];
  return staging.process.withScratchFile(async (path) => {
    writeFileSync(path, header + bundle.map(({ rows }) => rows.text).join(''), 'latin1');
    const sql = insertStatement(staging, insert.columns, quotePath(path), settings, format);
    const { rowsRead } = await staging.process.run(sql, { signal, database: insert.database });
    return rowsRead === rowsIn(bundle);
  });
}
