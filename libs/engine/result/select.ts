/** HAVING, ORDER BY and LIMIT over a scan's result. */
import type { Scalar } from '#kernel';
import type { Relation } from '../compile/operator.ts';
import type { Finish, SortKey } from '../plan/plan.ts';
import { evaluator, isTrue } from './evaluate.ts';

interface Entry {
  readonly record: number;
  readonly keys: readonly Scalar[];
}

/** NaN sorts between the values and NULL, whichever the direction. */
const placeOf = (value: Scalar) => (value === null ? 2 : Number(Number.isNaN(value)));

function compareKeys(a: Scalar, b: Scalar, { descending, nullsFirst }: SortKey): number {
  if (a !== null && b !== null) {
    if (a < b) return descending ? 1 : -1;
    if (a > b) return descending ? -1 : 1;
  }
  return nullsFirst ? placeOf(b) - placeOf(a) : placeOf(a) - placeOf(b);
}

function firstInOrder(
  records: Uint32Array,
  fields: Relation['fields'],
  order: readonly SortKey[],
  count: number,
): Uint32Array {
  const readers = order.map((key) => evaluator(key.term, fields));
  const compare = (a: Entry, b: Entry) => {
    for (let index = 0; index < order.length; index++) {
      const difference = compareKeys(a.keys[index] as Scalar, b.keys[index] as Scalar, order[index] as SortKey);
      if (difference !== 0) return difference;
    }
    return 0;
  };
  const [firstKey, firstReader] = [order[0] as SortKey, readers[0] as (typeof readers)[number]];
  const entries: Entry[] = [];
  let worst: Entry | undefined;
  const trim = () => {
    entries.sort(compare).splice(count);
    worst = entries.at(-1);
  };
  for (const record of records) {
    if (worst && compareKeys(firstReader(record), worst.keys[0] as Scalar, firstKey) > 0) continue;
    const entry = { record, keys: readers.map((reader) => reader(record)) };
    if (worst && compare(entry, worst) >= 0) continue;
    if (entries.push(entry) >= 2 * count + 64) trim();
  }
  trim();
  return new Uint32Array(entries.map((entry) => entry.record));
}

/** The records of the result in order, and how many there were before OFFSET and LIMIT. */
export function selectRecords(
  { records, fields }: Relation,
  { having, order }: NonNullable<Finish['selection']>,
  { offset, limit = Number.POSITIVE_INFINITY }: Finish,
): { records: Uint32Array; beforeLimit: number } {
  const condition = having && evaluator(having, fields);
  const kept = condition ? records.filter((record) => isTrue(condition(record))) : records;
  const ordered = order.length > 0 ? firstInOrder(kept, fields, order, offset + limit) : kept;
  return { records: ordered.subarray(offset, offset + limit), beforeLimit: kept.length };
}
