/** What PARTITION and PART name. */
import type { Part, Table } from '#catalog';
import { present, QueryError } from '#common';
import { definitionOf, keyElements, partName, permissive, scratchDatabase } from '#parts';
import { checkStandalone } from '#planner';
import { call, type Expr, fromByteString, type PartitionName, printExpr, printSettings, stringLiteral } from '#sql';
import type { Context } from '../context.ts';

/** The kernel takes a larger number for a time in seconds. */
const daysMax = 65_535;

async function idOfValue(value: Expr, { schema }: Table, { kernel, database }: Context): Promise<string> {
  const types = schema.partitionTypes ?? [];
  const values = keyElements(checkStandalone(value, kernel.vocabulary));
  if (values.length !== keyElements(definitionOf(schema).partitionBy).length) {
    throw new QueryError(
      'INVALID_PARTITION_VALUE',
      `The partition key has ${types.length} elements, and ${values.length} were given`,
    );
  }
  if (values.length === 0) return 'all';
  // A plain CAST would wrap a number that is too large around, to another partition.
  const typed = values.map((it, index) => {
    const type = present(types[index]);
    if (/Date(32)?\b/.test(type) && it.kind === 'literal' && it.type === 'integer' && Number(it.value) > daysMax) {
      throw new QueryError('ARGUMENT_OUT_OF_BOUND', `${it.value} is no date. Write '2027-01-31', or ID '${it.value}'`);
    }
    return call(/^(Nullable\()?U?Int/.test(type) ? 'accurateCast' : 'CAST', it, stringLiteral(type));
  });
  const process = await kernel.process();
  async function ask(sql: string): Promise<string> {
    const [[id] = [], another] = await process.rows(sql, { database });
    if (id === undefined || another) throw new QueryError('BAD_ARGUMENTS', 'A partition must be named by one value');
    return id;
  }
  if (!types.some((type) => type.includes('Nullable')))
    return ask(`SELECT ${printExpr(call('partitionId', ...typed))}`);
  // For these the function gives other ids than parts have, so a part is made.
  const scratch = scratchDatabase('trial');
  return ask(
    `CREATE DATABASE ${scratch} ENGINE = Memory;
     CREATE TABLE ${scratch}.t (${types.map((type, at) => `k${at} ${type}`)}) ENGINE = MergeTree PARTITION BY (${typed.map((_, at) => `k${at}`)}) ORDER BY ()
     SETTINGS allow_nullable_key = 1, allow_floating_point_partition_key = 1, ${printSettings(permissive)};
     INSERT INTO ${scratch}.t SELECT ${typed.map(printExpr)};
     SELECT _partition_id FROM ${scratch}.t`,
  ).finally(() => process.run(`DROP DATABASE IF EXISTS ${scratch}`).catch(() => undefined));
}

/** Undefined for all of them. */
export async function partitionIdOf(
  name: PartitionName | undefined,
  table: Table,
  context: Context,
): Promise<string | undefined> {
  if (name === undefined || name === 'ALL') return undefined;
  if ('part' in name) throw new QueryError('BAD_ARGUMENTS', 'This statement takes a partition, and not a part');
  return 'id' in name ? name.id : idOfValue(name.value, table, context);
}

/** Picks what the name stands for from any list of the table's parts. */
export async function partPicker(
  name: PartitionName | undefined,
  table: Table,
  context: Context,
): Promise<(parts: readonly Part[]) => readonly Part[]> {
  if (typeof name !== 'object' || !('part' in name)) {
    const id = await partitionIdOf(name, table, context);
    return (parts) => (id === undefined ? parts : parts.filter(({ partitionId }) => partitionId === id));
  }
  return (parts) => {
    const found = parts.filter((part) => partName(part) === name.part);
    if (found.length > 0) return found;
    const message = `There is no part ${fromByteString(name.part)}. Take its name from system.parts or system.detached_parts`;
    throw new QueryError('NO_SUCH_DATA_PART', message);
  };
}

export async function partsNamed(
  name: PartitionName | undefined,
  table: Table,
  context: Context,
): Promise<readonly Part[]> {
  return (await partPicker(name, table, context))(table.parts);
}
