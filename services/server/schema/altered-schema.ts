/** The schema that ALTER's commands make of a table's. */
import type { Column, Table, TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import {
  columnsNamed,
  definitionOf,
  derivedName,
  derivedOf,
  engineOf,
  expiriesOf,
  isLocalSetting,
  isLossless,
  isStored,
  namesIn,
  nestOf,
  permissive,
} from '#parts';
import { atTime, checkStandalone, columnsOf, isPure, mayReadClock } from '#planner';
import {
  asOperators,
  type ColumnDefinition,
  call,
  type Expr,
  identifier,
  integerLiteral,
  mapChildren,
  mapCommand,
  printExpr,
  printSchemaCommand,
  printSettings,
  type SchemaCommand,
  type Setting,
  stringLiteral,
} from '#sql';
import type { Context } from '../context.ts';
import { refuseIfViewsRead } from '../views/dependents.ts';
import { maskCommand } from '../views/lookup-defaults.ts';
import { checkProjectionName, refuseReserved } from './table-schema.ts';
import { checkedSettings } from './table-settings.ts';
import { shapesTables, tryDefinition, withoutMoves } from './trial.ts';

const aboutColumns = /Column$|^(removeProperty|modifyComment|addConstraint|modifySettings|resetSettings)$/;

export const atOneTime = (expr: Expr, nowMs: number): Expr =>
  expr.kind === 'subquery'
    ? expr
    : atTime(
        mapChildren(expr, (child) => atOneTime(child, nowMs)),
        nowMs,
      );

/** What the kernel is shown of a command, if anything. */
function forKernel(command: SchemaCommand, { schema }: Table): SchemaCommand[] {
  if (command.kind === 'modifySettings' || command.kind === 'resetSettings') {
    const isMergeTree = engineOf(schema)?.family === 'mergeTree';
    if (command.kind === 'resetSettings') {
      const names = command.names.filter((name) => isLocalSetting({ name }));
      return isMergeTree && names.length > 0 ? [{ ...command, names }] : [];
    }
    const settings = command.settings.filter(isLocalSetting);
    return isMergeTree && settings.length > 0 ? [{ ...command, settings }] : [];
  }
  const { ttl } = definitionOf(schema);
  const hasOnlyMoves = withoutMoves(ttl)?.length === 0;
  if (command.kind === 'remove' && command.clause === 'TTL' && hasOnlyMoves) return [];
  if (command.kind !== 'modifyTtl') return [command];
  const kept = present(withoutMoves(command.ttl));
  if (kept.length > 0) return [{ ...command, ttl: kept }];
  return ttl && !hasOnlyMoves ? [{ kind: 'remove', clause: 'TTL' }] : [];
}

async function settingsAfter(
  commands: readonly SchemaCommand[],
  { schema }: Table,
  context: Context,
): Promise<Setting[]> {
  const { engine, settings } = definitionOf(schema);
  const byName = new Map(settings.map((setting) => [setting.name, setting]));
  for (const command of commands) {
    if (command.kind !== 'modifySettings' && command.kind !== 'resetSettings') continue;
    const changes = 'names' in command ? command.names.map((name) => ({ name, value: undefined })) : command.settings;
    const [stray] = (await checkedSettings(present(engine), changes, context)).ofQuery;
    if (stray) throw new QueryError('UNKNOWN_SETTING', `${stray.name} is a setting of queries, and not of tables`);
    for (const setting of changes) {
      if (setting.value) byName.set(setting.name, setting);
      else byName.delete(setting.name);
    }
  }
  return [...byName.values()];
}

/** By their final names, the columns that the commands neither drop nor replace. */
function survivors(schema: TableSchema, commands: readonly SchemaCommand[]): Map<string, Column> {
  const columns = new Map(schema.columns.map((column) => [column.name, column]));
  for (const command of commands) {
    if (command.kind === 'drop' && command.element === 'COLUMN') {
      const members = [...columns.keys()].filter((name) => nestOf(name) === command.name);
      for (const name of columns.has(command.name) ? [command.name] : members) columns.delete(name);
    }
    const renamed = command.kind === 'renameColumn' && columns.get(command.name);
    if (renamed && columns.delete(command.name)) columns.set(command.to, renamed);
  }
  return columns;
}

/** What the rows that exist now show for a column that is new to them. */
function backfillOf(column: ColumnDefinition, after: TableSchema, { kernel }: Context): Column['backfill'] {
  const given = column.default?.expr;
  if (!isStored(column)) return undefined;
  // A value that expires takes the present default, so that cannot be frozen.
  if (!given) return column.ttl ? 'default' : {};
  const expr = atOneTime(given, Date.now());
  if (!column.ttl && columnsOf(expr).size === 0 && isPure(expr, kernel.vocabulary)) {
    return { constant: printExpr(call('CAST', expr, stringLiteral(present(column.type)))) };
  }
  const inputs = columnsNamed(after, namesIn(given));
  const isSteady = ({ default: origin }: ColumnDefinition) =>
    origin?.kind !== 'EPHEMERAL' && (origin?.kind !== 'ALIAS' || isPure(present(origin.expr), kernel.vocabulary));
  const read = definitionOf(after).columns.filter(({ name }) => inputs.has(name));
  const readsClock = namesIn(given).some((name) => mayReadClock(identifier(name)));
  return isPure(given, kernel.vocabulary) && !readsClock && read.every(isSteady) ? 'default' : 'rewritten';
}

export async function alteredSchema(
  table: Table,
  given: readonly SchemaCommand[],
  context: Context,
): Promise<TableSchema> {
  const commands = given.map((command) => maskCommand(command, table.schema));
  refuseIfViewsRead(table, commands, context.catalog.latest());
  const before = table.schema;
  const definition = definitionOf(before);
  for (const command of commands) {
    mapCommand(command, (expr) => checkStandalone(expr, context.kernel.vocabulary));
    const isGeneral =
      aboutColumns.test(command.kind) || (command.kind === 'drop' && /COLUMN|CONSTRAINT/.test(command.element));
    if (command.kind === 'addProjection') checkProjectionName(command.projection);
    const hasTtl = 'column' in command && command.column.ttl;
    if (before.kind || ((!isGeneral || hasTtl) && engineOf(before)?.family !== 'mergeTree')) {
      const what = before.kind ? 'A view or a dictionary' : `Engine ${definition.engine?.name}`;
      throw new QueryError('NOT_IMPLEMENTED', `${what} does not support ${printSchemaCommand(command)}`);
    }
  }
  const shown = commands
    .flatMap((command) => forKernel(command, table))
    .map((it) => `(${printSchemaCommand(mapCommand(it, asOperators))})`);
  const running = [...context.kernelSettings.filter(shapesTables), { name: 'alter_sync', value: integerLiteral(0) }];
  const lastTtl = commands.findLast((it) => it.kind === 'modifyTtl' || (it.kind === 'remove' && it.clause === 'TTL'));
  const alteration = {
    sql: shown.length > 0 ? `${shown.join(', ')} SETTINGS ${printSettings(running)}` : undefined,
    settings: await settingsAfter(commands, table, context),
    ttl: !lastTtl ? definition.ttl : lastTtl.kind === 'modifyTtl' ? lastTtl.ttl : undefined,
  };
  const tried = await tryDefinition({ name: table.name, definition, settings: permissive, alteration }, context);
  refuseReserved(tried.columns);
  return withIds(
    { ...tried, columns: tried.columns.map((column) => ({ id: 0, ...column })) },
    before,
    commands,
    context,
  );
}

/** Whatever keeps its id keeps its data. */
function withIds(
  after: TableSchema,
  before: TableSchema,
  commands: readonly SchemaCommand[],
  context: Context,
): TableSchema {
  let lastId = Math.max(before.lastId ?? 0, ...before.columns.map(({ id }) => id));
  const kept = survivors(before, commands);
  const changedInputs = new Set(
    commands.flatMap((it) => (it.kind === 'modifyColumn' && it.column.default?.kind === 'ALIAS' ? it.column.name : [])),
  );
  const columns = after.columns.map(({ name, type }, index): Column => {
    const definition = present(definitionOf(after).columns[index]);
    const old = kept.get(name);
    const wasStored = old && isStored(present(definitionOf(before).columns[before.columns.indexOf(old)]));
    if (!old || wasStored !== isStored(definition)) {
      changedInputs.add(name);
      return { id: ++lastId, name, type, backfill: backfillOf(definition, after, context) };
    }
    if (old.type !== type) changedInputs.add(name);
    const { backfill } = old;
    if (typeof backfill === 'object' && definition.ttl)
      return { ...old, name, type, backfill: backfillOf(definition, after, context) };
    if (typeof backfill === 'object' && backfill.constant !== undefined && !isLossless(old.type, type)) {
      return { ...old, name, type, backfill: 'rewritten' };
    }
    const follows = backfill === 'default' && backfillOf(definition, after, context) !== 'default';
    return { ...old, name, type, backfill: follows ? 'rewritten' : backfill };
  });

  const stamp = ++lastId;
  const [had, has] = [derivedOf(before), derivedOf(after)];
  const dropped = commands.flatMap((it) =>
    it.kind === 'drop' && it.element !== 'COLUMN' ? derivedName(it.element, it.name) : [],
  );
  const indexIds = [...has].flatMap(([name, inputs]) => {
    // A projection's files name their columns, and an index's do not.
    const isSame = name.endsWith('.proj') ? `${had.get(name)}` === `${inputs}` : had.has(name);
    const isKept = isSame && !dropped.includes(name) && !inputs.some((input) => changedInputs.has(input));
    const id = isKept ? Object.entries(before.indexIds ?? {}).find(([known]) => known === name)?.[1] : stamp;
    return id === undefined ? [] : [[name, id] as const];
  });
  const setsTtl = commands.some((it) => it.kind === 'modifyTtl' || ('column' in it && it.column.ttl));
  const ttlId = setsTtl && expiriesOf(after).length > 0 ? stamp : before.ttlId;
  return { ...after, columns, lastId, indexIds: Object.fromEntries(indexIds), ttlId };
}
