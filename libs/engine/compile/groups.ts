/** GROUP BY: turns keys and aggregates into tables, and reads the finished records back as values. */
import { present } from '#common';
import type { Heap } from '../columns/heap.ts';
import type { GroupScan, Plan, Term } from '../plan/plan.ts';
import { evaluator } from '../result/evaluate.ts';
import { Accumulators } from './accumulators.ts';
import { Aggregation, hasTally } from './aggregation.ts';
import { Encoder } from './encoder.ts';
import { KeyedTable } from './keyed-table.ts';
import type { Lowering } from './lower.ts';
import type { Sink } from './operator.ts';
import { keyOf, type Output, pack, type Stored } from './ordinals.ts';
import { sieveOf } from './sieve.ts';
import { Totals } from './totals.ts';

/** JavaScript is quick enough for this many groups. */
const fewGroupsMax = 2048;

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
  const keys = terms.map((term, index) => (derived[index] ? undefined : keyOf(lowering, lowering.number(term))));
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
  const hasKeys = scan.keys.length > 0;
  const keys = keysOf(scan.keys, lowering);
  const accumulators = new Accumulators(ir, view, rows, scan.aggregates.some(hasTally));
  const aggregation = new Aggregation(lowering, accumulators, hasKeys);
  const aggregates = scan.aggregates.map((aggregate) => aggregation.add(aggregate));
  const { tallies } = accumulators;
  const groups =
    hasKeys || accumulators.all.some(({ op }) => op === 'follow')
      ? new KeyedTable(keys.words, accumulators.carryingCount, tallies, arrayBytesMax(expectedRows))
      : new Totals(accumulators.all, tallies);
  const { layout, table } = groups;
  const helpers = aggregation.helpers.map((helper) => helper(groups, arrayBytesMax(expectedRows)));

  /** Of the result that is being read. */
  let tableAddress = 0;
  const slot: Stored = {
    read: (record) => (record - tableAddress) / table.stride,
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
    operators: [groups, ...helpers, encoder, sieve].filter((operator) => operator !== undefined),
    groupsWanted: takesAnyGroups ? finish.offset + finish.limit : undefined,
    read(finished) {
      tableAddress = finished.table;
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
