/** Turns what CREATE TABLE says into a schema. */
import type { TableSchema } from '#catalog';
import { present, QueryError } from '#common';
import { checkStandalone, kernelSettings } from '#planner';
import { mapDefinition, type Projection, type TableDefinition } from '#sql';
import type { Context } from '../context.ts';
import { maskNewColumn } from '../views/lookup-defaults.ts';
import { withCheckedEngine } from './engine.ts';
import { checkedSettings } from './table-settings.ts';
import { shapesTables, tryDefinition } from './trial.ts';

/** Snapshots and the compiled engine read the kernel's virtual columns of these names. */
const reservedColumns = ['_part', '_part_offset', '_part_uuid'];

export function refuseReserved(columns: readonly { readonly name: string }[]): void {
  const reserved = columns.find(({ name }) => reservedColumns.includes(name));
  if (reserved) throw new QueryError('BAD_ARGUMENTS', `The column name ${reserved.name} is reserved`);
}

/** The kernel makes a folder of the name as it is. */
export function checkProjectionName({ name }: Projection): void {
  if (!/^[\w -]+$/.test(name))
    throw new QueryError('BAD_ARGUMENTS', "A projection's name takes letters, digits, spaces, _ and -");
}

export async function tableSchema(name: string, given: TableDefinition, context: Context): Promise<TableSchema> {
  const { vocabulary } = context.kernel;
  const definition = await withCheckedEngine(
    { ...given, columns: given.columns.map((column) => maskNewColumn(column, context)) },
    context,
  );
  refuseReserved(definition.columns);
  definition.projections?.forEach(checkProjectionName);
  const isRegexp = (expr: TableDefinition['orderBy']) =>
    expr?.kind === 'call' &&
    expr.name === 'REGEXP' &&
    expr.args.every(({ kind }) => kind === 'literal') &&
    expr === definition.engine?.args[0];
  mapDefinition(definition, (expr) => (isRegexp(expr) ? expr : checkStandalone(expr, vocabulary)));
  const { own, ofQuery } = await checkedSettings(present(definition.engine), definition.settings, context);
  const settings = [...context.kernelSettings, ...kernelSettings(ofQuery, vocabulary)].filter(shapesTables);
  const tried = await tryDefinition({ name, definition: { ...definition, settings: own }, settings }, context);
  return { ...tried, columns: tried.columns.map((column, index) => ({ id: index + 1, ...column })) };
}
