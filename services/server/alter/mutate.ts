/** Mutations write the parts that they change again, and swap them all in one commit. */
import type { Change, NewPart, Part, Table, Version } from '#catalog';
import { present, QueryError } from '#common';
import { expiriesOf, holdsParts, tableScan } from '#parts';
import type { Fragment } from '#planner';
import { columnsOf, isPure, markAs, visitDeep } from '#planner';
import { call, type Expr, identifier, type MutationCommand, mapChildren, mapCommand, type Select } from '#sql';
import type { Context } from '../context.ts';
import { atOneTime } from '../schema/altered-schema.ts';
import { plan } from '../statements/plan.ts';
import { commit, discard, type Keep, sameTable, withUploads } from '../writes/commit.ts';
import { requireInputs, writeMerged } from '../writes/merge.ts';
import { canPatch, forEachPart, Rewriter } from '../writes/rewrite.ts';
import { write, writeWarehouse } from '../writes/write.ts';
import { mutationQuery } from './mutation-query.ts';
import { partPicker } from './partition-names.ts';

/** Holds the parts that are being changed, while the table's own name still means all of it to a subquery. */
const workDatabase = '_cubehouse_mutation';

type Successors = Map<Part, readonly NewPart[]>;

/** Whether the expressions need nothing but the columns of a row: no other table, no set and no dictionary. */
function areRowWise(exprs: readonly Expr[], { schema }: Table, { kernel }: Context): boolean {
  let hasSubquery = false;
  visitDeep({ kind: 'select', columns: exprs }, { expr: ({ kind }) => (hasSubquery ||= kind === 'subquery') });
  const isColumn = (name: string) => schema.columns.some((column) => column.name === name);
  return !hasSubquery && exprs.every((expr) => isPure(expr, kernel.vocabulary) && [...columnsOf(expr)].every(isColumn));
}

/** The rows are read from another database than the table's own. */
function unqualified(expr: Expr, table: Table): Expr {
  if (expr.kind !== 'identifier') return mapChildren(expr, (child) => unqualified(child, table));
  const [database, name, ...rest] = expr.path;
  return database === table.database && name === table.name && rest.length > 0 ? identifier(name, ...rest) : expr;
}

/** Plans a SELECT from some of the table's parts. */
async function over(
  parts: readonly Part[],
  select: Omit<Select, 'kind' | 'from'>,
  table: Table,
  context: Context,
): Promise<Fragment> {
  const { name } = table;
  // Parts that are attached already can be read where they are, unless the query may also read the whole table.
  const id = areRowWise([...(select.groupBy ? [] : select.columns), select.where ?? []].flat(), table, context)
    ? table.id
    : `${table.id}m`;
  // A negative version is never taken for a whole state of the table.
  const tables = new Map([
    [name, { ...table, id, database: workDatabase, dataVersion: -1, rowsVersion: undefined, parts }],
  ]);
  const databases = new Map(context.snapshot.databases).set(workDatabase, {
    id: workDatabase,
    name: workDatabase,
    tables,
  });
  const settings = context.settings.filter((setting) => !['additional_table_filters', 'final'].includes(setting.name));
  const query: Select = {
    kind: 'select',
    ...select,
    from: { source: markAs('stored', { kind: 'table', database: workDatabase, name }) },
  };
  const scope = { ...context, settings, snapshot: { ...context.snapshot, databases } };
  const { fragment } = await plan(query, scope);
  return { ...fragment, tables: fragment.tables.map((scan) => (scan.id === id ? tableScan(scan, scan.parts) : scan)) };
}

async function countMatches(
  parts: readonly Part[],
  where: Expr,
  table: Table,
  context: Context,
): Promise<Record<string, number>> {
  const keys = [identifier('_part_uuid')];
  const select = { columns: [...keys, call('count')], where, groupBy: { kind: 'keys', keys } } as const;
  const source = await over(parts, select, table, context);
  const job = { ...context, warehouse: writeWarehouse(context), table: tableScan(table, []) };
  return write(context, job, (worker) => worker.countMatches(source, context.signal));
}

/** What stands in place of each of the parts that the command changes. */
async function apply(
  command: MutationCommand,
  parts: readonly Part[],
  table: Table,
  keep: Keep,
  context: Context,
): Promise<Successors> {
  const job = { ...context, warehouse: writeWarehouse(context) };
  const successorsOf = async (changed: readonly Part[], work: (part: Part) => Promise<NewPart[]>) =>
    new Map(await forEachPart(changed, async (part) => [part, await work(part)] as const));
  if (command.kind === 'materializeTtl') {
    if (expiriesOf(table.schema).length === 0)
      throw new QueryError('INCORRECT_QUERY', 'The table has no TTL to materialize');
    return successorsOf(parts, (part) => writeMerged(context, { ...job, table, parts: [part] }, true).then(keep));
  }

  const { matches, affects, values, keeps } = mutationQuery(command, table.schema);
  const counts = matches && (await countMatches(parts, matches, table, context));
  const changed = parts.filter((part) => affects(part) && (!counts || counts[part.id]));
  // Without their backfills, so that a column which is left out gets its present default.
  const columns = table.schema.columns.map((column) => ({ ...column, backfill: undefined }));
  const target = { ...table, schema: { ...table.schema, columns } };
  const rewriter = new Rewriter(context, job, keep);
  const rewriteAll = async (inputs: readonly Part[]) => {
    const source = await over(inputs, { columns: [...values.values()], where: keeps }, table, context);
    return rewriter.rewrite({ target, columns: [...values.keys()], source });
  };
  // A mistake in an assignment shows also when no row matches.
  if (changed.length === 0 && command.kind === 'update') await rewriteAll([]);
  const assignments =
    'assignments' in command
      ? command.assignments.map(({ column }) => ({ column, expr: present(values.get(column)) }))
      : [];
  // The kernel patches a part in the background, where the statement's settings do not reach.
  const isSimple =
    context.kernelSettings.length === 0 &&
    areRowWise(
      assignments.map(({ expr }) => expr),
      table,
      context,
    );
  return successorsOf(changed, async (part) => {
    if (keeps && counts?.[part.id] === part.rows) return [];
    const isPatched =
      isSimple &&
      canPatch(
        part,
        table,
        assignments.map(({ column }) => column),
      );
    return (await (isPatched ? rewriter.patch(part, table, assignments) : rewriteAll([part]))).map((written) => ({
      ...written,
      isFolded: part.isFolded,
    }));
  });
}

/** `text` is what `system.mutations` shows. */
export function mutate(
  commands: readonly MutationCommand[],
  text: string,
  table: Table,
  context: Context,
): Promise<Version | undefined> {
  if (!holdsParts(table.schema))
    throw new QueryError('NOT_IMPLEMENTED', 'Only a table that holds its own rows supports mutations');
  const nowMs = Date.now();
  return withUploads(context, async (keep) => {
    const current = new Map(table.parts.map((part): [Part, readonly Part[]] => [part, [part]]));
    const superseded: Part[] = [];
    for (const command of commands) {
      const parts = (await partPicker(command.partition, table, context))([...current.values()].flat());
      const successors = await apply(
        mapCommand(command, (expr) => unqualified(atOneTime(expr, nowMs), table)),
        parts,
        table,
        keep,
        context,
      );
      superseded.push(...[...successors.keys()].filter((part) => !current.has(part)));
      const advance = (part: Part) => successors.get(part)?.map((it) => ({ ...it, version: part.version })) ?? part;
      for (const [original, own] of current) current.set(original, own.flatMap(advance));
    }
    await discard(context, superseded);
    const guard = { tableId: table.id, schemaVersion: table.schemaVersion };
    const swaps = [...current].flatMap(([original, add]): Change[] =>
      add[0] === original ? [] : [{ kind: 'changeParts', ...guard, add, remove: [original.id] }],
    );
    return commit(context, (snapshot) => {
      // Were a part without a match merged or changed meanwhile, it might have one now.
      requireInputs(sameTable(table, snapshot), table.parts);
      return [{ kind: 'noteMutation', ...guard, command: text }, ...swaps];
    });
  });
}
