/** Where the rows of an insert go: through aliases to their table, and through materialized views to theirs. */
import type { Snapshot, Table } from '#catalog';
import { present, QueryError } from '#common';
import {
  definitionOf,
  engineOf,
  holdsParts,
  isStored,
  localDatabase,
  type Reading,
  type TableScan,
  tableScan,
} from '#parts';
import {
  aliasTarget,
  checkNesting,
  type Flow,
  type FlowView,
  type Fragment,
  findTable,
  findTableById,
  firstSource,
  isOn,
  mapDeep,
  markAs,
  requireTable,
  resolveAlias,
  resultSettings,
  viewOf,
  viewsFedBy,
} from '#planner';
import { fromByteString, identifier, printExpr, type Query } from '#sql';
import type { Context } from '../context.ts';
import { plan } from '../statements/plan.ts';
import { withBoundDefaults } from '../views/lookup-defaults.ts';

export interface InsertPlan {
  readonly snapshot: Snapshot;
  /** All that get rows. The statement's own go to the first. */
  readonly tables: readonly Table[];
  /** The table that the statement names, or that its alias stands for. */
  readonly main: Table;
  /** Their queries are not bound yet. */
  readonly views: readonly FlowView[];
}

const fullName = ({ database, name }: Table) => `${database}.${name}`;

function requireWritable(table: Table): void {
  const { kind } = table.schema;
  const engine =
    kind === 'view' ? 'View' : kind === 'dictionary' ? 'Dictionary' : definitionOf(table.schema).engine?.name;
  if (engineOf(table.schema)?.family === 'null' || holdsParts(table.schema) || aliasTarget(table)) return;
  throw new QueryError('NOT_IMPLEMENTED', `Method write is not supported by storage ${engine}`);
}

/** Whether rows would come out of the alias just as they went in. */
function addsNothing(alias: Table, target: Table): boolean {
  const signature = ({ schema }: Table) =>
    JSON.stringify(
      definitionOf(schema).columns.map(({ name, type, default: origin }) => [
        name,
        type,
        origin?.kind,
        origin?.expr && printExpr(origin.expr),
      ]),
    );
  if (viewOf(alias.schema)?.to) return true;
  return definitionOf(alias.schema).constraints.length === 0 && signature(alias) === signature(target);
}

/** What an alias passes on: the columns that it shares with its table. */
function passedOn(alias: Table, target: Table): Query {
  const { columns: taken } = definitionOf(target.schema);
  const isTaken = (name: string) =>
    taken.some((it) => it.name === name && ['DEFAULT', 'EPHEMERAL'].includes(it.default?.kind ?? 'DEFAULT'));
  const columns = definitionOf(alias.schema).columns.filter((it) => isStored(it) && isTaken(it.name));
  if (columns.length === 0) {
    const message = `Tables ${fullName(alias)} and ${fullName(target)} have no column in common`;
    throw new QueryError('THERE_IS_NO_COLUMN', fromByteString(message));
  }
  const source = { kind: 'table', database: alias.database, name: alias.name } as const;
  return { kind: 'select', columns: columns.map(({ name }) => identifier(name)), from: { source } };
}

/** As in ClickHouse, every mention of the source table in the query stands for the inserted rows. */
export function overInsertedRows(query: Query): Query {
  const fed = firstSource(query);
  return mapDeep(query, {
    table: (table) => {
      const { source } = table;
      const isFed =
        source.kind === 'table' &&
        fed?.kind === 'table' &&
        source.database === fed.database &&
        source.name === fed.name;
      return isFed ? { ...table, source: markAs('inserted', source) } : table;
    },
  });
}

export function planInsert(named: Table, snapshot: Snapshot, { settings }: Pick<Context, 'settings'>): InsertPlan {
  const namespace = { snapshot, database: named.database };
  const tables: Table[] = [];
  const views: FlowView[] = [];
  const path = new Set<Table>();

  /** Returns the table's place in `tables`. */
  function reach(table: Table): number {
    checkNesting(path.has(table) ? Infinity : path.size, table);
    if (tables.includes(table)) return tables.indexOf(table);
    requireWritable(table);
    const readers = viewsFedBy(snapshot, table);
    const targetName = aliasTarget(table);
    const target = targetName && requireTable(namespace, targetName);
    path.add(table);
    const isSkipped = target && readers.length === 0 && addsNothing(table, target);
    const from = isSkipped ? reach(target) : tables.push(table) - 1;
    const link = (name: string, to: Table, query: Query) =>
      views.push({ name, from, to: reach(to), query: overInsertedRows(query) });
    if (target && !isSkipped) {
      if (isOn(settings, 'materialized_views_ignore_errors', false)) {
        const message = `materialized_views_ignore_errors is not supported for an insert through ${fullName(table)}`;
        throw new QueryError('NOT_IMPLEMENTED', fromByteString(message));
      }
      link(`${fullName(table)} into ${fullName(target)}`, target, passedOn(table, target));
    }
    for (const reader of readers) {
      const { to, query } = present(viewOf(reader.schema));
      const isLeftOut =
        to && !findTable(namespace, to) && isOn(settings, 'ignore_materialized_views_with_dropped_target_table', false);
      if (!isLeftOut) link(fullName(reader), to ? requireTable(namespace, to) : reader, query);
    }
    path.delete(table);
    return from;
  }

  reach(named);
  return { snapshot, tables, main: resolveAlias(namespace, named), views };
}

/** One statement sees one set of a table's parts, so a table that several of its queries read is read whole. */
function joinScans(scans: readonly TableScan[], snapshot: Snapshot): TableScan[] {
  const byTable = new Map<string, TableScan>();
  for (const scan of scans) {
    const earlier = byTable.get(localDatabase(scan));
    const whole = earlier && findTableById(snapshot, { ...scan, database: '' });
    if (earlier && (!whole || earlier.dataVersion !== scan.dataVersion)) {
      const message = `An insert cannot read an earlier snapshot of ${scan.name}, which its materialized views read too`;
      throw new QueryError('NOT_IMPLEMENTED', fromByteString(message));
    }
    byTable.set(localDatabase(scan), whole ? { ...scan, parts: whole.parts, isComplete: true } : scan);
  }
  return [...byTable.values()];
}

/** The first table of a plan, and what becomes of its rows. */
export interface Outlet {
  readonly table: TableScan;
  readonly flow: Flow;
}

/** Binds the plan's views and defaults. `source` is the query of an INSERT SELECT. */
export async function outletOf(
  { snapshot, tables, views }: InsertPlan,
  context: Context,
  source?: Fragment,
): Promise<Outlet> {
  const ofViews = {
    ...context,
    snapshot,
    temporaryDatabase: undefined,
    settings: context.settings.filter(({ name }) => !resultSettings.test(name)),
  };
  const bound = tables.map((table) => withBoundDefaults(tableScan(table, []), ofViews));
  const fragments = await Promise.all(views.map(async ({ query }) => (await plan(query, ofViews)).fragment));
  const all = source ? [source, ...fragments] : fragments;
  const [first = { kind: 'select', columns: [] }, ...others] = all.map(({ query }) => query);
  const reading: Reading = {
    query: { kind: 'setOperation', first, rest: others.map((query) => ({ operator: 'UNION', query })) },
    tables: joinScans(
      all.flatMap((fragment) => fragment.tables),
      snapshot,
    ),
    lookups: [...all, ...bound].flatMap(({ lookups = [] }) => lookups),
  };
  const [table, ...targets] = bound.map((it) => it.table);
  const flow = {
    tables: targets,
    views: views.map((view, index) => ({ ...view, query: present(fragments[index]).query })),
    reading: views.length > 0 || bound.some(({ lookups }) => lookups.length > 0) ? reading : undefined,
  };
  return { table: present(table), flow };
}
