/** SET and USE. Without a session they are checked, and end with their request. */
import { QueryError } from '#common';
import {
  findSetting,
  isSystemDatabase,
  isTemporaryDatabase,
  kernelSettings,
  requireDatabase,
  tableFiltersOf,
} from '#planner';
import { fromByteString, printSettings, type Setting, type Statement } from '#sql';
import { requireWarehouse } from '../compute/warehouses.ts';
import { type Context, done, type Outcome } from '../context.ts';
import type { Session } from '../sessions.ts';
import { momentOf } from '../snapshots.ts';
import { changed } from '../statement-settings.ts';

const parameterPrefix = 'param_';

function parameterText({ name, value }: Setting): string {
  if (value === undefined) throw new QueryError('BAD_ARGUMENTS', `${fromByteString(name)} has no default`);
  if (value.kind === 'literal' && value.type === 'string') return value.value;
  return printSettings([{ name: 'p', value }]).slice('p = '.length);
}

export async function set(
  { changes }: Statement & { kind: 'set' },
  session: Session | undefined,
  { catalog, kernel, settings: inForce, signal }: Context,
): Promise<Outcome> {
  const { vocabulary } = kernel;
  const parameters = changes.filter(({ name }) => name.startsWith(parameterPrefix));
  const settings = changes.filter(({ name }) => !name.startsWith(parameterPrefix));
  // A bad value must fail now, or it would fail every later statement, among them the SET that corrects it.
  const checked = changed(inForce, settings, vocabulary).filter((setting) => !inForce.includes(setting));
  tableFiltersOf(checked);
  momentOf(checked);
  const warehouse = findSetting(checked, 'warehouse');
  if (warehouse) requireWarehouse(catalog.latest(), warehouse);
  const forKernel = kernelSettings(checked, vocabulary);
  if (forKernel.length > 0)
    await (await kernel.process()).run(`DESCRIBE (SELECT 1 SETTINGS ${printSettings(forKernel)})`, { signal });
  session?.keep(
    changed(session.settings, settings, vocabulary),
    parameters.map((parameter) => [parameter.name.slice(parameterPrefix.length), parameterText(parameter)]),
  );
  return done;
}

export function use(database: string, session: Session | undefined, { snapshot }: Context): Outcome {
  if (isTemporaryDatabase(database))
    throw new QueryError('UNKNOWN_DATABASE', `Database ${fromByteString(database)} does not exist`);
  if (!isSystemDatabase(database)) requireDatabase(snapshot, database);
  if (session) session.database = database;
  return done;
}
