/** Small inserts that one statement of the kernel loads together. */
import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { groupBy, present } from '#common';
import { quotePath } from '#kernel';
import type { SmallInsert } from '#planner';
import { expressionsInValues, insertStatement, setting } from './load-data.ts';
import type { Inlet } from './staging-tables.ts';
import type { WholeRows } from './whole-rows.ts';

export interface Member {
  /** Its place in the group. */
  readonly index: number;
  readonly insert: SmallInsert;
  readonly rows: WholeRows;
}

export interface Bundle {
  readonly members: readonly Member[];
  /**
   * The kernel reads an expression in VALUES by the pattern of those before it in its file. So inserts that need
   * expressions get a file each, and in one file none are read.
   */
  readonly isOneFile: boolean;
}

/** The rows of a bundle reach the views as one block. */
const rowsMax = 50_000;
/** Threads cost more than they save here, and would mix up the order by which rows are hashed. */
const oneThread = [setting('max_insert_threads', 1), setting('input_format_parallel_parsing', 0)];
const filesInTurn = setting('max_threads', 1);

const isValues = ({ rows }: Member) => rows.format === 'Values';

export const alone = (member: Member): Bundle => ({ members: [member], isOneFile: !isValues(member) });

export function bundlesOf(members: readonly Member[]): Bundle[] {
  const kinOf = ({ insert, rows }: Member) =>
    JSON.stringify([rows.format, insert.database, insert.settings, rows.header, rows.defaults, rows.hasExpressions]);
  return [...groupBy(members, kinOf).values()].flatMap((kin) => {
    const lots: Member[][] = [];
    let room = 0;
    for (const member of kin) {
      if (member.rows.count > room) {
        lots.push([]);
        room = rowsMax;
      }
      room -= member.rows.count;
      lots.at(-1)?.push(member);
    }
    const first = present(kin[0]);
    return lots.map((lot) => ({
      members: lot,
      isOneFile: !isValues(first) || (lot.length > 1 && !first.rows.hasExpressions),
    }));
  });
}

/** What to try after a bundle of several inserts has failed. */
export function divided({ members, isOneFile }: Bundle): Bundle[] {
  if (isOneFile && members.some(isValues)) return [{ members, isOneFile: false }];
  const middle = members.length >> 1;
  return [members.slice(0, middle), members.slice(middle)].map((half) => ({ members: half, isOneFile }));
}

/** False if the kernel found other rows than were counted. `insert` has the settings that the statement runs with. */
export async function loadBundle(
  staging: Inlet,
  { members, isOneFile }: Bundle,
  insert: SmallInsert,
  signal: AbortSignal,
): Promise<boolean> {
  const { header, defaults, format } = present(members[0]).rows;
  const texts = members.map(({ rows }) => rows.text);
  const files = (isOneFile ? [header + texts.join('')] : texts).map((text) => ({
    text,
    ...staging.process.scratchFile(),
  }));
  try {
    for (const { path, text } of files) writeFileSync(path, text, 'latin1');
    const settings = [...defaults, ...insert.settings, ...oneThread, ...(isOneFile ? [] : expressionsInValues)];
    if (files.length > 1) settings.push(filesInTurn);
    const source = quotePath(listed(files.map(({ path }) => path)));
    const sql = insertStatement(staging, insert.columns, source, settings, format);
    const { rowsRead } = await staging.process.run(sql, { signal, database: insert.database });
    return rowsRead === members.reduce((sum, { rows }) => sum + rows.count, 0);
  } finally {
    for (const { remove } of files) remove();
  }
}

/** A glob for these files of one folder, in this order. */
function listed(paths: readonly string[]): string {
  const [first = '', second] = paths;
  return second ? join(dirname(first), `{${paths.map((path) => basename(path)).join()}}`) : first;
}
