/** GROUP BY: turns keys and aggregates into tables, and reads the finished records back as values. */
import { memoize, present } from '#common';
import type { Heap } from '../columns/heap.ts';
import type { GroupScan, Plan, Term } from '../plan/plan.ts';
import { evaluator } from '../result/evaluate.ts';
import type { Exports } from '../runtime/job.ts';
import { Accumulators } from './accumulators.ts';
import { Aggregation, hasTally, type Ranker } from './aggregation.ts';
import { distinctOperator } from './distinct.ts';
import { Encoder } from './encoder.ts';
import { isAlways, type Node } from './ir.ts';
import { KeyedTable } from './keyed-table.ts';
import type { Lowering } from './lower.ts';
import type { Operator, Sink } from './operator.ts';
import { type Digit, keyOf, type Output, ordinalOf, pack, type Stored } from './ordinals.ts';
import { sieveOf } from './sieve.ts';
import { Totals } from './totals.ts';
import { ValueList, valueBytes } from './value-lists.ts';

/** JavaScript is quick enough for this many groups. */
const fewGroupsMax = 2048;
/** A quantile of this many values is worth remembering, as it may be read to sort by and again to show. */
const manyValues = 256;

/** An array must be cleared, merged and searched, which costs more than hashing if most of it stays empty. */
function arrayBytesMax(rows: number): number {
  return Math.min(128 << 20, Math.max(1 << 16, 4 * rows));
}

/** Integer arithmetic on other keys tells no groups apart. This is the same over their fields. */
function overOtherKeys(term: Term, keys: readonly Term[]): Term | undefined {
  if (term.kind === 'constant') return term;
  if (term.kind === 'input') {
    const index = keys.findIndex((key) => key.kind === 'input' && key.sql === term.sql);
    return index < 0 ? undefined : { kind: 'field', type: term.type, index };
  }
  if (term.kind !== 'call' || term.type.family !== 'integer' || !['plus', 'minus', 'multiply'].includes(term.name))
    return undefined;
  const args = term.args.flatMap((argument) => overOtherKeys(argument, keys) ?? []);
  return args.length === term.args.length ? { ...term, args } : undefined;
}

/** The words that tell groups apart, and the keys again from those words as a record has them. */
function keysOf(terms: readonly Term[], lowering: Lowering) {
  const derived = terms.map((term) => (term.kind === 'call' ? overOtherKeys(term, terms) : undefined));
  const keys = terms.map((term, index) => {
    if (derived[index]) return undefined;
    const value = lowering.number(term);
    return keyOf(lowering, ordinalOf(lowering, value), value.isNull, false);
  });
  const { words, unpack } = pack(
    lowering,
    keys.flatMap((key) => key?.nodes ?? []),
  );
  const outputs = (stored: readonly Stored[]): Output[] => {
    const digits = unpack(stored);
    const own = keys.map((key) => key?.output(digits.splice(0, key.nodes.length)));
    const readers = own.map((output) => output?.read ?? (() => null));
    return derived.map((term, index) =>
      term ? { read: evaluator(term, readers), value: () => lowering.number(term) } : present(own[index]),
    );
  };
  return { words, outputs };
}

/** It can take `rows`, and is laid out for `expectedRows`. */
export function groupSink(
  { scan, finish }: Plan & { readonly scan: GroupScan },
  lowering: Lowering,
  { view }: Heap,
  rows: number,
  expectedRows: number,
): Sink {
  const { ir } = lowering;
  /** Of the result that is being read. */
  let result = { table: 0, exports: {} as Exports, quantiles: new Map<string, Digit>() };
  const ranker: Ranker = (tally, end, count, rank) => {
    const { digit } = aggregation.tallies[tally] as { digit: Node };
    const bytes = valueBytes(digit);
    const select = () => {
      const at = end - bytes * (count - rank);
      present(result.exports[`select${1 + tally}`])(end - bytes * count, end, at);
      return bytes === 4 ? view.getUint32(at, true) : view.getBigUint64(at, true);
    };
    return count < manyValues ? select() : memoize(result.quantiles, `${end} ${rank}`, select);
  };

  const hasKeys = scan.keys.length > 0;
  const keys = keysOf(scan.keys, lowering);
  const accumulators = new Accumulators(ir, view, rows, scan.aggregates.some(hasTally));
  const aggregation = new Aggregation(lowering, accumulators, hasKeys, ranker);
  const aggregates = scan.aggregates.map((aggregate) => aggregation.add(aggregate));
  const { tallies } = aggregation;
  const groups =
    hasKeys || accumulators.all.some(({ op }) => op === 'follow')
      ? new KeyedTable(keys.words, accumulators.carryingCount, tallies.length, arrayBytesMax(expectedRows))
      : new Totals(accumulators.all, tallies.length);
  const { layout, table } = groups;
  const counters = tallies.map((it, index): Operator => {
    const tally = present(layout.tallies[index]);
    if (it.kind === 'distinct')
      return distinctOperator(
        lowering,
        it.value,
        { groups, tally, skipsZero: it.skipsZero },
        arrayBytesMax(expectedRows),
      );
    const flag = isAlways(it.counts, true) ? undefined : ir.select(it.counts, ir.integer(1n), ir.integer(0n));
    return new ValueList(it.digit, flag, { groups, tally, count: it.count(layout).node });
  });

  const slot: Stored = {
    read: (record) => (record - result.table) / table.stride,
    node: ir.recordIndex(table.stride, table.capacity || 1),
  };
  const words = layout.words.map((word, index) => accumulators.stored(word, [0n, present(keys.words[index]).max]));
  const outputs = [...keys.outputs(groups.isArray ? [slot] : words), ...aggregates.map((it) => it(layout))];
  const fields = outputs.map(({ read }) => read);
  lowering.fields = outputs.map(({ value }) => value);
  const mayBeMany = (groups.isArray ? table.capacity : rows) > fewGroupsMax;
  const sieve = mayBeMany ? sieveOf(lowering, finish) : undefined;
  const mayBeLarge = mayBeMany && !(sieve && (finish.limit ?? rows) <= fewGroupsMax);
  const fieldTerms = finish.fieldTypes.map((type, index): Term => ({ kind: 'field', type, index }));
  const encoder = mayBeLarge ? new Encoder(lowering, [...fieldTerms, ...(finish.columns ?? [])]) : undefined;
  const takesAnyGroups = finish.limit && !finish.sql.having && finish.sql.orderBy.length === 0;

  return {
    // The runtime expects the sieve last.
    operators: [groups, ...counters, encoder, sieve].filter((operator) => operator !== undefined),
    groupsWanted: takesAnyGroups ? finish.offset + finish.limit : undefined,
    read(finished) {
      result = { table: finished.table, exports: finished.exports, quantiles: new Map() };
      // Without keys there is one row even when no row matched.
      const relation = { fields, records: hasKeys ? finished.records : Uint32Array.of(finished.table) };
      if (!mayBeMany) return relation;
      return {
        ...relation,
        ...sieve?.relationOf(finished),
        encode: (term, records) => encoder?.encode(term, records, finished),
      };
    },
  };
}
