/** Tables that stand for others: Distributed, Buffer, Merge, and materialized views with TO. */
import { createContext, Script } from 'node:vm';
import type { Snapshot, Table } from '#catalog';
import { QueryError } from '#common';
import { definitionOf } from '#parts';
import { type Expr, fromByteString, type TableName } from '#sql';
import { nameIn } from './name-arguments.ts';
import { isCube, isTemporaryDatabase, type Namespace, requireDatabase, requireTable } from './names.ts';
import { viewOf } from './stored-views.ts';

/** How many views, aliases or dictionaries may stand on each other. */
export const nestingMax = 32;

export function checkNesting(depth: number, { name }: Pick<Table, 'name'>): void {
  if (depth <= nestingMax) return;
  const message = `Table ${fromByteString(name)} refers to itself, or stands on more than ${nestingMax} others`;
  throw new QueryError('TOO_DEEP_RECURSION', message);
}

/** The one table that this one reads and writes, if it is such an alias. */
export function aliasTarget({ schema, database: own }: Table): TableName | undefined {
  const to = viewOf(schema)?.to;
  if (to) return to;
  const { engine } = definitionOf(schema);
  if (engine?.name !== 'Distributed' && engine?.name !== 'Buffer') return undefined;
  const [database, name] = engine.args.slice(engine.name === 'Distributed' ? 1 : 0);
  return { kind: 'table', database: nameIn(database, own) || own, name: nameIn(name, own) };
}

/** The table at the end of a chain of aliases. Any other table is returned as it is. */
export function resolveAlias(namespace: Namespace, table: Table): Table {
  for (let [current, depth] = [table, 0]; ; checkNesting(++depth, table)) {
    const target = aliasTarget(current);
    if (!target) return current;
    current = requireTable(namespace, target);
  }
}

const matchMsMax = 200;
const matching = new Script('names.map((name) => pattern.test(name))');
const matchContext = createContext();

/** A pattern can backtrack for ever, and only a script can be stopped. */
export function filterByName<T extends { readonly name: string }>(items: readonly T[], text: string): T[] {
  const source = fromByteString(text);
  try {
    const pattern = new RegExp(source.replace(/^\(\?i\)/, ''), source.startsWith('(?i)') ? 'is' : 's');
    if (/\[:\^?\w+:\]|\\[ApPQz]/.test(source))
      throw new Error('POSIX classes, \\A, \\p, \\Q and \\z are not supported');
    Object.assign(matchContext, { pattern, names: items.map(({ name }) => fromByteString(name)) });
    const matches: boolean[] = matching.runInContext(matchContext, { timeout: matchMsMax });
    return items.filter((_, index) => matches[index]);
  } catch (error) {
    throw new QueryError('CANNOT_COMPILE_REGEXP', `Cannot match names with ${source}: ${(error as Error).message}`);
  }
}

/** The tables that the arguments of `Merge` or `merge` match, by name. `current` is the database that they imply. */
export function mergedTables(snapshot: Snapshot, args: readonly Expr[], current: string): Table[] {
  const [database, pattern] = args.length > 1 ? args : [undefined, ...args];
  const databases =
    database?.kind === 'call' && database.name.toUpperCase() === 'REGEXP'
      ? filterByName([...snapshot.databases.values()], nameIn(database.args[0], current))
      : [requireDatabase(snapshot, (database && nameIn(database, current)) || current)];
  const tables = databases.flatMap(({ name, tables }) => (isTemporaryDatabase(name) ? [] : [...tables.values()]));
  const order = ({ database, name }: Table) => `${database}\0${name}`;
  return filterByName(tables, nameIn(pattern, current))
    .filter((table) => !table.isDetached && !isCube(table))
    .sort((a, b) => (order(a) < order(b) ? -1 : 1));
}
