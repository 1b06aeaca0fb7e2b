/** The system tables that describe stored rows. */
import type { Part, Table } from '#catalog';
import { present } from '#common';
import { engineOf, isStored, keyElements, namesIn, partName, rangeTerms } from '#parts';
import { quoteIdentifier } from '#sql';
import { ColumnFacts } from './column-facts.ts';
import { engineName, type StoredRelation, storedRelations, writtenOf } from './relations.ts';
import { ofRelation } from './schema-tables.ts';
import { type Reading, seconds, systemTable, unknown } from './table.ts';

/** To the client, only a MergeTree has parts. */
function partsIn(pick: (table: Table) => readonly Part[]) {
  return (reading: Reading) =>
    storedRelations(reading)
      .filter(({ table }) => engineOf(table.schema)?.family === 'mergeTree')
      .flatMap((relation) => pick(relation.table).map((part) => ({ relation, part })));
}

interface PartRow {
  readonly relation: StoredRelation;
  readonly part: Part;
}

const nameOf = ({ part }: PartRow) => partName(part);

/** A part's name is its partition, its first and last block, its level, and perhaps the mutation that wrote it. */
function nameNumber(index: 0 | 1 | 2 | 3) {
  return ({ part }: PartRow) => {
    const numbers = (part.name?.slice(part.partitionId.length + 1) ?? '0_0_0').split('_');
    return Number(numbers[index] ?? numbers[0]);
  };
}

/** An end of the range of the date or time that the partition key reads, in its own units. 0 if it reads none. */
function partitionBound({ relation, part }: PartRow, family: 'date' | 'dateTime', end: 0 | 1): number {
  const key = keyElements(writtenOf(relation).definition.partitionBy).flatMap(namesIn);
  const names = key.map(quoteIdentifier);
  const term = rangeTerms(relation.table.schema).find(({ sql, type }) => type.family === family && names.includes(sql));
  const bound = term && part.ranges[term.id]?.bounds?.[end];
  return term && bound ? Math.max(0, Math.floor(Number(bound) / 10 ** term.type.scale)) : 0;
}

const asDate = (days: number) => new Date(days * 86_400_000).toISOString().slice(0, 10);

export const partTables = {
  parts: systemTable<PartRow>(
    partsIn(({ parts }) => parts),
    {
      'partition String': ({ part }) => part.partition,
      'name String': nameOf,
      'part_type String': ({ part }) => part.statistics?.type ?? 'Unknown',
      'active UInt8': () => 1,
      'marks UInt64': ({ part }) => part.statistics?.marks ?? 0,
      'rows UInt64': ({ part }) => part.rows,
      'bytes_on_disk UInt64': ({ part }) => part.objectBytes,
      'data_compressed_bytes UInt64': ({ part }) => part.statistics?.compressedBytes ?? 0,
      'data_uncompressed_bytes UInt64': ({ part }) => part.statistics?.uncompressedBytes ?? 0,
      'marks_bytes Nullable(UInt64)': unknown,
      'modification_time DateTime': ({ part }) => seconds(part.statistics?.createdMs) ?? 0,
      'min_date Date': (row) => asDate(partitionBound(row, 'date', 0)),
      'max_date Date': (row) => asDate(partitionBound(row, 'date', 1)),
      'min_time DateTime': (row) => partitionBound(row, 'dateTime', 0),
      'max_time DateTime': (row) => partitionBound(row, 'dateTime', 1),
      'partition_id String': ({ part }) => part.partitionId,
      'min_block_number Int64': nameNumber(0),
      'max_block_number Int64': nameNumber(1),
      'level UInt32': nameNumber(2),
      'data_version UInt64': nameNumber(3),
      'primary_key_bytes_in_memory Nullable(UInt64)': unknown,
      ...ofRelation,
      'engine String': ({ relation }) => engineName(relation),
      'disk_name String': () => 'default',
      'path String': ({ part }) => part.objectKey,
      'has_lightweight_delete UInt8': () => 0,
      'bytes UInt64': 'bytes_on_disk',
      'part_name String': 'name',
    },
  ),

  parts_columns: systemTable(
    (reading) =>
      partsIn(({ parts }) => parts)(reading).flatMap((row) => {
        const { columns } = writtenOf(row.relation).definition;
        const isKept = ({ position }: ColumnFacts) => isStored(present(columns[position - 1]));
        return ColumnFacts.of(row.relation)
          .filter(isKept)
          .map((column) => ({ ...row, column }));
      }),
    {
      'partition String': ({ part }) => part.partition,
      'name String': nameOf,
      'part_type String': ({ part }) => part.statistics?.type ?? 'Unknown',
      'active UInt8': () => 1,
      'rows UInt64': ({ part }) => part.rows,
      'bytes_on_disk UInt64': ({ part }) => part.objectBytes,
      'partition_id String': ({ part }) => part.partitionId,
      ...ofRelation,
      'column String': ({ column }) => column.name,
      'type String': ({ column }) => column.type,
      'column_position UInt64': ({ column }) => column.position,
      'default_kind String': ({ column }) => column.defaultKind,
      'default_expression String': ({ column }) => column.defaultExpression,
      'column_bytes_on_disk Nullable(UInt64)': unknown,
      'column_data_compressed_bytes Nullable(UInt64)': unknown,
      'column_data_uncompressed_bytes Nullable(UInt64)': unknown,
      'part_name String': 'name',
    },
  ),

  detached_parts: systemTable<PartRow>(
    partsIn(({ detachedParts = [] }) => detachedParts),
    {
      ...ofRelation,
      'partition_id Nullable(String)': ({ part }) => part.partitionId,
      'name String': nameOf,
      'bytes_on_disk UInt64': ({ part }) => part.objectBytes,
      'modification_time DateTime': ({ part }) => seconds(part.statistics?.createdMs) ?? 0,
      'disk String': () => 'default',
      'path String': ({ part }) => part.objectKey,
      'reason Nullable(String)': () => '',
      'min_block_number Nullable(Int64)': nameNumber(0),
      'max_block_number Nullable(Int64)': nameNumber(1),
      'level Nullable(UInt32)': nameNumber(2),
    },
  ),

  // A mutation commits whole or not at all, so only finished ones are ever listed.
  mutations: systemTable(
    (reading) =>
      storedRelations(reading).flatMap((relation) =>
        (relation.table.mutations ?? []).map((mutation) => ({ relation, ...mutation })),
      ),
    {
      ...ofRelation,
      'mutation_id String': ({ block }) => `mutation_${block}.txt`,
      'command String': ({ command }) => command,
      'create_time DateTime': ({ timeMs }) => seconds(timeMs),
      'parts_to_do_names Array(String)': () => [],
      'parts_to_do Int64': () => 0,
      'is_done UInt8': () => 1,
      'is_killed UInt8': () => 0,
      'latest_failed_part String': () => '',
      'latest_fail_time DateTime': () => 0,
      'latest_fail_reason String': () => '',
      'latest_fail_error_code_name String': () => '',
    },
  ),
};
