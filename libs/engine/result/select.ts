/** HAVING, ORDER BY and LIMIT over a scan's result. */
import type { Scalar } from '#kernel';
import type { Records, Relation } from '../compile/operator.ts';
import type { Reader } from '../compile/ordinals.ts';
import type { Argument } from '../plan/parameters.ts';
import type { Finish, SortKey } from '../plan/plan.ts';
import { evaluator, isTrue } from './evaluate.ts';

interface Entry {
  readonly record: number;
  /** Of its sort keys. The others are read only to break a tie. */
  readonly first: Scalar;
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
  records: Records,
  fields: Relation['fields'],
  order: readonly SortKey[],
  count: number,
): number[] {
  const readers = order.map((key) => evaluator(key.term, fields));
  const [firstKey, firstReader] = [order[0] as SortKey, readers[0] as Reader<Scalar>];
  const compare = (a: Entry, b: Entry) => {
    let difference = compareKeys(a.first, b.first, firstKey);
    for (let index = 1; difference === 0 && index < order.length; index++) {
      const read = readers[index] as Reader<Scalar>;
      difference = compareKeys(read(a.record), read(b.record), order[index] as SortKey);
    }
    return difference;
  };
  const entries: Entry[] = [];
  let worst: Entry | undefined;
  // An array's groups come in the order of their key, which is often the one asked for.
  let isSorted = true;
  const trim = () => {
    if (!isSorted) entries.sort(compare);
    if (entries.length > count) entries.length = count;
    worst = entries.at(-1);
  };
  for (let index = 0; index < records.length; index++) {
    const record = records[index] as number;
    const entry = { record, first: firstReader(record) };
    if (worst && compare(entry, worst) >= 0) continue;
    isSorted &&= entries.length === 0 || compare(entries[entries.length - 1] as Entry, entry) <= 0;
    if (entries.push(entry) >= 2 * count + 16) trim();
  }
  trim();
  return entries.map((entry) => entry.record);
}

/** The records of the result in order, and how many there were before OFFSET and LIMIT. */
export function selectRecords(
  { records, fields, sifted, skipped = 0 }: Relation,
  { having, order }: NonNullable<Finish['selection']>,
  { offset: whole, limit = Number.POSITIVE_INFINITY }: Finish,
  values: readonly Argument[],
): { records: Records; beforeLimit: number } {
  const offset = whole - skipped;
  const condition = sifted === undefined && having && evaluator(having, fields, values);
  const kept = condition ? records.filter((record) => isTrue(condition(record))) : records;
  const ordered = order.length > 0 ? firstInOrder(kept, fields, order, offset + limit) : kept;
  const isWhole = offset === 0 && limit >= ordered.length;
  return { records: isWhole ? ordered : ordered.slice(offset, offset + limit), beforeLimit: sifted ?? kept.length };
}
