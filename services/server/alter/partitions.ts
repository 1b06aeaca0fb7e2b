/** Commands that move whole parts. Each is one commit, and most touch no object. */
import { randomUUID } from 'node:crypto';
import type { Change, Part, Snapshot, Table, Version } from '#catalog';
import { QueryError } from '#common';
import { engineOf } from '#parts';
import { isOn, requireTable } from '#planner';
import type { PartitionCommand, PartitionName } from '#sql';
import type { Context } from '../context.ts';
import { commit, sameTable, withUploads } from '../writes/commit.ts';
import { requireInputs } from '../writes/merge.ts';
import { copyParts } from './copy.ts';
import { partitionIdOf, partPicker } from './partition-names.ts';

const guardOf = ({ id: tableId, schemaVersion }: Table) => ({ tableId, schemaVersion });
const idsOf = (parts: readonly Part[]) => parts.map(({ id }) => id);
const isPart = (name: PartitionName) => typeof name === 'object' && 'part' in name;

/** Rows that have left can be inserted again. */
const forgetting = (table: Table, parts: readonly Part[]): Change[] =>
  [...new Set(parts.map((part) => part.partitionId))].map((partitionId) => ({
    kind: 'forgetInserts',
    ...guardOf(table),
    partitionId,
  }));

async function withinTable(
  { kind, partition }: PartitionCommand,
  table: Table,
  context: Context,
): Promise<Version | undefined> {
  const guard = guardOf(table);
  if (kind === 'dropPartition' && !isPart(partition)) {
    const partitionId = await partitionIdOf(partition, table, context);
    return commit(context, (snapshot) => [{ kind: 'dropParts', ...guardOf(sameTable(table, snapshot)), partitionId }]);
  }
  const pick = await partPicker(partition, table, context);
  return commit(context, (snapshot): Change[] => {
    const { parts, detachedParts = [] } = sameTable(table, snapshot);
    const isActive = kind === 'dropPartition' || kind === 'detachPartition';
    const [source, destination] = isActive
      ? (['changeParts', 'changeDetached'] as const)
      : (['changeDetached', 'changeParts'] as const);
    const moving = pick(isActive ? parts : detachedParts);
    if (moving.length === 0) return [];
    const removal = [
      { kind: source, ...guard, add: [], remove: idsOf(moving) },
      ...(isActive ? forgetting(table, moving) : []),
    ];
    // Under new ids, so that no merge which began before takes them for its neighbouring inputs.
    const add = moving.map((part) => ({ ...part, id: randomUUID() }));
    return kind === 'dropPartition' || kind === 'dropDetached'
      ? removal
      : [...removal, { kind: destination, ...guard, add, remove: [] }];
  });
}

async function betweenTables(
  { kind, partition }: PartitionCommand,
  from: Table,
  target: Table,
  context: Context,
): Promise<Version | undefined> {
  if (from.id === target.id && kind !== 'attachFrom') return undefined;
  const partitionId = await partitionIdOf(partition, target, context);
  if (partitionId === undefined && kind === 'replaceFrom')
    throw new QueryError('SUPPORT_IS_DISABLED', 'REPLACE PARTITION takes one partition, and not ALL');
  const parts = from.parts.filter((part) => (partitionId ?? part.partitionId) === part.partitionId);
  if (
    parts.length === 0 &&
    kind === 'replaceFrom' &&
    !isOn(context.settings, 'allow_replace_partition_from_empty_source', false)
  ) {
    throw new QueryError(
      'BAD_ARGUMENTS',
      'The source has no rows in that partition. To empty it, use DROP PARTITION or set allow_replace_partition_from_empty_source',
    );
  }
  return withUploads(context, async (keep) => {
    const copies = await copyParts({ from, parts, target }, keep, context);
    return commit(context, (snapshot: Snapshot): Change[] => {
      sameTable(target, snapshot);
      requireInputs(sameTable(from, snapshot), parts);
      return [
        ...(kind === 'replaceFrom' ? [{ kind: 'dropParts', ...guardOf(target), partitionId } as const] : []),
        ...copies,
        ...(kind === 'moveTo'
          ? [
              { kind: 'changeParts', ...guardOf(from), add: [], remove: idsOf(parts) } as const,
              ...forgetting(from, parts),
            ]
          : []),
      ];
    });
  });
}

export function changePartition(
  command: PartitionCommand,
  table: Table,
  context: Context,
): Promise<Version | undefined> {
  if (engineOf(table.schema)?.family !== 'mergeTree') {
    throw new QueryError('NOT_IMPLEMENTED', 'Only a table of the MergeTree family has partitions');
  }
  if (!('table' in command)) return withinTable(command, table, context);
  const other = requireTable(context, command.table);
  return command.kind === 'moveTo'
    ? betweenTables(command, table, other, context)
    : betweenTables(command, other, table, context);
}
