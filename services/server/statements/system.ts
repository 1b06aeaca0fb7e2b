/** SYSTEM statements. */
import { holdsParts } from '#parts';
import { allTables, requireTable } from '#planner';
import type { Statement } from '#sql';
import { type Context, done, type Outcome } from '../context.ts';
import { setStopped } from '../writes/switches.ts';

export async function switchMerges(
  { only, stopped, table }: Statement & { kind: 'switchMerges' },
  context: Context,
): Promise<Outcome> {
  const tables = table
    ? [requireTable(context, table)]
    : allTables(context.snapshot).filter((it) => holdsParts(it.schema));
  for (const each of tables) await setStopped(context.catalog, only ? 'ttl-merges' : 'merges', each, stopped);
  return done;
}

export async function sync({ table }: Statement & { kind: 'sync' }, context: Context): Promise<Outcome> {
  if (table) requireTable(context, table);
  return done;
}

export async function dropResults({ results, signal }: Context): Promise<Outcome> {
  await results.drop(signal);
  return done;
}
