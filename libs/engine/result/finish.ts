/** Turns a scan's result into the answer: here if it is small and plain, else by a query that the kernel runs on it. */
import { present } from '#common';
import { encodeNative, encodeParcels, type OutputColumn, type ScalarType, scalarType } from '#kernel';
import { anyFieldType, Declined, type ReadStatistics, withConstants } from '#planner';
import { type Expr, integerLiteral, type Select, type TableFunction } from '#sql';
import { isParcelFormat } from '#wire';
import type { Records, Relation } from '../compile/operator.ts';
import { type Finish, fieldName, fieldStructure, type Plan, type Term } from '../plan/plan.ts';
import type { BoundPlan } from '../plan/plans.ts';
import { evaluator } from './evaluate.ts';
import { selectRecords } from './select.ts';
import { textWriter } from './text.ts';

export interface OutputOptions {
  readonly format: string;
  readonly isPartial?: boolean;
  /** A larger result is refused with `TooManyValues`. */
  readonly valuesMax?: number;
  readonly quotesWideIntegers: boolean;
  readonly startedMs: number;
}

export type Answer =
  | { readonly kind: 'written'; readonly body: Uint8Array; readonly statistics: ReadStatistics }
  | {
      readonly kind: 'unfinished';
      /** The scan's result, as blocks of the Native format. */
      readonly data: readonly Uint8Array[];
      readonly structure: string;
      /** Whether the rows are already in the order of the answer. */
      readonly isOrdered: boolean;
      query(source: TableFunction): Select;
      readonly statistics: ReadStatistics;
    };

export class TooManyValues extends Declined {}

/** Past this many values, the kernel sorts and writes faster than we do, and off this thread. */
const writtenValuesMax = 20_000;
const encodedRowsMin = 256;
const blockRows = 65_536;

function columnOf(name: string, type: ScalarType, term: Term, relation: Relation, records: Records): OutputColumn {
  const read = evaluator(term, relation.fields);
  const isWorthIt =
    records.length >= encodedRowsMin && term.type.name === type.name && term.type.nullable === type.nullable;
  return {
    name,
    type,
    valueAt: (row) => read(records[row] as number),
    plain: isWorthIt ? () => relation.encode?.(term, records) : undefined,
  };
}

function writeNative(
  { header }: Plan,
  terms: readonly Term[],
  relation: Relation,
  records: Records,
  { format, isPartial }: OutputOptions,
  beforeLimit: number | undefined,
): Uint8Array | undefined {
  const columns = header.flatMap(({ name, type: typeName }, index) => {
    const type = scalarType(typeName);
    const isWritable = type && type.name !== 'Nothing' && (isPartial || isParcelFormat(format) || !type.lowCardinality);
    return isWritable ? columnOf(name, type, present(terms[index]), relation, records) : [];
  });
  if (columns.length < header.length) return undefined;
  if (isParcelFormat(format)) return encodeParcels(columns, records.length, beforeLimit);
  return records.length > 0 ? encodeNative(columns, records.length) : new Uint8Array();
}

/** In several blocks if they are many, which the kernel can then sort and write side by side. */
function fieldBlocks({ fieldTypes }: Finish, relation: Relation, all: Records): Uint8Array[] {
  return Array.from({ length: Math.ceil(all.length / blockRows) || 1 }, (_, block) => {
    const records = all.slice(block * blockRows, (block + 1) * blockRows);
    const columns = fieldTypes.map((type, index) =>
      columnOf(fieldName(index), type, { kind: 'field', type, index }, relation, records),
    );
    return encodeNative(columns, records.length);
  });
}

function havingOf({ plan, constants }: BoundPlan): Expr | undefined {
  const swaps = new Map(plan.lifted.map((constant, index) => [constant, present(constants[index])]));
  return withConstants({ kind: 'select', columns: [], having: plan.finish.sql.having }, swaps).having;
}

export function finish(
  bound: BoundPlan,
  relation: Relation,
  statistics: ReadStatistics,
  options: OutputOptions,
): Answer {
  const { plan, values } = bound;
  const { finish: steps, header } = plan;
  const { fields } = relation;
  const offset = steps.offset - (relation.skipped ?? 0);
  const rowsMax = Math.min(relation.records.length, offset + (steps.limit ?? Number.POSITIVE_INFINITY));
  const isSmall = rowsMax * header.length <= writtenValuesMax;
  const needsSort = steps.sql.orderBy.length > 0;
  const selected =
    steps.selection && (isSmall || !needsSort) ? selectRecords(relation, steps.selection, steps, values) : undefined;
  if ((selected ?? relation).records.length * fields.length > (options.valuesMax ?? Number.POSITIVE_INFINITY)) {
    throw new TooManyValues('its result is large');
  }

  if (selected && steps.columns && (options.format === 'Native' || isParcelFormat(options.format))) {
    const body = writeNative(
      plan,
      steps.columns,
      relation,
      selected.records,
      options,
      steps.limit === undefined ? undefined : selected.beforeLimit,
    );
    if (body) return { kind: 'written', body, statistics };
  }
  if (selected && steps.columns && selected.records.length * header.length <= writtenValuesMax) {
    const columns = steps.columns.map((term) => evaluator(term, fields));
    const body = textWriter(
      options.format,
      header,
      options.quotesWideIntegers,
    )({
      records: selected.records,
      columns,
      beforeLimit: steps.limit === undefined ? undefined : selected.beforeLimit,
      statistics,
      elapsedSeconds: (performance.now() - options.startedMs) / 1000,
    });
    if (body) return { kind: 'written', body, statistics };
  }

  const { sql, limit } = steps;
  const isOrdered = selected !== undefined && (needsSort || plan.scan.kind === 'topRows');
  const query = (source: TableFunction): Select => ({
    kind: 'select',
    columns: sql.columns.map((expr, index) => ({ kind: 'alias', expr, name: present(header[index]).name })),
    from: { source },
    settings: [anyFieldType],
    ...(limit !== undefined && { limit: integerLiteral(limit) }),
    ...(!selected && {
      where: havingOf(bound),
      orderBy: needsSort ? sql.orderBy : undefined,
      offset: offset > 0 ? integerLiteral(offset) : undefined,
    }),
  });
  return {
    kind: 'unfinished',
    data: fieldBlocks(steps, relation, (selected ?? relation).records),
    structure: fieldStructure(steps.fieldTypes),
    isOrdered,
    query,
    statistics,
  };
}
