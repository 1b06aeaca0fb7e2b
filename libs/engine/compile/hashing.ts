/** Finds records by the hash of their key, with linear probing: in a thread's table, and within a partition. */
import { present } from '#common';
import { directoryEntryBytes, partitionBitsMax } from '../runtime/job.ts';
import type { ScanCode } from './operator.ts';
import { describe, described, type RecordLayout, read, write } from './records.ts';
import { advance, get, i32, indexed, Locals, set, whileBelow } from './wat.ts';

/** 2^64 over the golden ratio. */
const multiplier = '(i64.const 0x9e3779b97f4a7c15)';

/** Code that finds records in one table within one function. */
export interface Cursor {
  readonly open: string;
  /** In a scan, comes before the row loop. */
  before?(rows: string): string;
  /** Sets `record` to the address of the key's record, which it claims if the key is new. */
  find(key: readonly string[]): string;
  readonly record: string;
  readonly close: string;
}

/** The locals of a search for one key among the slots that a descriptor tells of. */
function probing({ words }: RecordLayout, locals: Locals, descriptor: string) {
  const [slots, lastSlot, slot] = [locals.add('i32'), locals.add('i32'), locals.add('i32')];
  const [seed, shift, hash] = [locals.add('i64'), locals.add('i64'), locals.add('i64')];
  const held = words.map((word) => ({ word, local: locals.add(word.type) }));
  const mixed = held
    .map(({ word, local }) => (word.type === 'i32' ? `(i64.extend_i32_u ${get(local)})` : get(local)))
    .reduce((all, word) => `(i64.rotl (i64.mul (i64.xor ${all} ${word}) ${multiplier}) (i64.const 32))`, get(seed));
  return {
    open: `${set(slots, described('address', descriptor))}
      ${set(lastSlot, `(i32.sub ${described('capacity', descriptor)} ${i32(1)})`)}
      ${set(shift, `(i64.clz (i64.extend_i32_u ${get(lastSlot)}))`)}
      ${set(seed, `(i64.extend_i32_u ${described('seed', descriptor)})`)}`,
    hold: (key: readonly string[]) => `${held.map(({ local }, index) => set(local, present(key[index]))).join(' ')}
      ${set(hash, `(i64.mul ${mixed} ${multiplier})`)}`,
    hash: get(hash),
    isKeyOf: (record: string) =>
      held
        .map(({ word, local }) => `(${word.type}.eq ${read(word, record)} ${get(local)})`)
        .reduce((all, next) => `(i32.and ${all} ${next})`),
    writeKey: (record: string) => held.map(({ word, local }) => write(word, record, get(local))).join(' '),
    /** Runs `body` for slot after slot, from the one that the top of `bits` picks, until it leaves by `$found`. */
    probe: (bits: string, stride: number, body: (slot: string) => string) => `
      ${set(slot, `(i32.wrap_i64 (i64.shr_u ${bits} ${get(shift)}))`)}
      (block $found (loop $probe
        ${body(indexed(get(slots), get(slot), stride))}
        ${set(slot, `(i32.and (i32.add ${get(slot)} ${i32(1)}) ${get(lastSlot)})`)}
        (br $probe)))`,
  };
}

/**
 * Sets the local `record` to zeroed bytes at the end of a partition, whose entry in the directory is at `entry`.
 * Zeroing a new chunk also brings it into the cache, much faster than scattered writes would.
 */
export const append = (descriptor: string, partition: string, entry: string, record: string, stride: number) => `
  (if (i32.eq (local.tee ${record} (i32.load ${entry})) (i32.load offset=4 ${entry})) (then
    ${set(record, `(call $extend ${descriptor} ${partition})`)}
    (memory.fill ${get(record)} ${i32(0)} (i32.sub (i32.load offset=4 ${entry}) ${get(record)}))))
  (i32.store ${entry} (i32.add ${get(record)} ${i32(stride)}))`;

/**
 * For a scan. Rows with equal keys often follow each other, and no branch can foresee where such a run ends. So each
 * run of a batch first gets one record, without a branch, and only those records are hashed.
 */
export function runCursor({ words, stride }: RecordLayout, { vector, index, descriptor, reserve }: ScanCode): Cursor {
  const { locals } = vector;
  const [records, record, isFirst] = [reserve(stride), locals.add('i32'), locals.add('i32')];
  const held = words.map((word) => ({ word, last: locals.add(word.type), next: locals.add(word.type) }));
  const find = (key: readonly string[]) => {
    const isNew = held
      .map(({ word, last, next }, at) => `(${word.type}.ne (local.tee ${next} ${key[at]}) ${get(last)})`)
      .reduce((any, differs) => `(i32.or ${any} ${differs})`, get(isFirst));
    const hold = held.map(({ word, last, next }) => set(last, get(next)) + write(word, get(record), get(next)));
    return set(record, indexed(get(record), isNew, stride)) + set(isFirst, i32(0)) + hold.join(' ');
  };
  return {
    open: set(record, indexed(records, i32(-1), stride)) + set(isFirst, i32(1)),
    before: (rows) => `(memory.fill ${records} ${i32(0)} (i32.mul ${rows} ${i32(stride)}))`,
    find,
    record: get(record),
    close: `(call $take${index} ${descriptor} ${records} ${indexed(get(record), i32(1), stride)})`,
  };
}

/** For records that go to the partitions of a table's keys. With a shift of zero, there is only one. */
export function partitioning(layout: RecordLayout, locals: Locals, descriptor: string) {
  const search = probing(layout, locals, descriptor);
  const shift = locals.add('i64');
  return {
    open: search.open + set(shift, `(i64.extend_i32_u ${described('partitionShift', descriptor)})`),
    choose: (partition: string, key: readonly string[]) => `(if (i32.wrap_i64 ${get(shift)}) (then
      ${search.hold(key)} ${set(partition, `(i32.wrap_i64 (i64.shr_u ${search.hash} ${get(shift)}))`)}))`,
  };
}

/** While the table is bypassed, each find gives a new record in the key's partition. */
export function hashCursor(layout: RecordLayout, locals: Locals, descriptor: string): Cursor {
  const { stride, count } = layout;
  const search = probing(layout, locals, descriptor);
  const fields = ['size', 'finds', 'partitionShift', 'directory'] as const;
  const [size, finds, shift, directory] = fields.map(() => locals.add('i32')) as [string, string, string, string];
  const [record, partition] = [locals.add('i32'), locals.add('i32')];
  const inPartition = `
    ${set(partition, `(i32.wrap_i64 (i64.shr_u ${search.hash} (i64.extend_i32_u ${get(shift)})))`)}
    ${append(descriptor, get(partition), indexed(get(directory), get(partition), directoryEntryBytes), record, stride)}
    ${search.writeKey(get(record))}`;
  // The top bits pick the slot, so tables of any size keep one order, and a spill fills one partition after another.
  const inTable = search.probe(
    search.hash,
    stride,
    (slot) => `${set(record, slot)}
      (if (i32.eqz ${read(count, get(record))}) (then ${search.writeKey(get(record))} ${advance(size, 1)} (br $found)))
      (br_if $found ${search.isKeyOf(get(record))})`,
  );
  const loads = [size, finds, shift, directory].map((local, at) =>
    set(local, described(present(fields[at]), descriptor)),
  );
  return {
    open: search.open + loads.join(' '),
    find: (key) =>
      `${search.hold(key)} ${advance(finds, 1)} (if ${get(shift)} (then ${inPartition}) (else ${inTable}))`,
    record: get(record),
    close: describe('size', descriptor, get(size)) + describe('finds', descriptor, get(finds)),
  };
}

const belowPartition = (hash: string) => `(i64.shl ${hash} (i64.const ${partitionBitsMax}))`;

/** Finds the records of keys that `combine` has met. */
export function combinedCursor(layout: RecordLayout, locals: Locals, slots: string): Cursor {
  const search = probing(layout, locals, slots);
  const record = locals.add('i32');
  const visit = (slot: string) => `${set(record, `(i32.load ${slot})`)} (br_if $found ${search.isKeyOf(get(record))})`;
  const find = (key: readonly string[]) => search.hold(key) + search.probe(belowPartition(search.hash), 4, visit);
  return { open: search.open, find, record: get(record), close: '' };
}

/**
 * Defines `combine{index}(slots, record, end, list)`, for a run of one partition. A slot holds the address of the
 * first record with its key, which is listed, and to which later ones are added. It returns the list's new end.
 */
export function combineFunction(layout: RecordLayout, index: number): string {
  const locals = new Locals();
  const search = probing(layout, locals, get('$slots'));
  const [first, record] = [locals.add('i32'), get('$record')];
  const visit = (slot: string) => `
    (if (i32.eqz (local.tee ${first} (i32.load ${slot}))) (then
      (i32.store ${slot} ${record})
      (i32.store (local.get $list) ${record})
      ${advance('$list', 4)}
      (br $found)))
    (if ${search.isKeyOf(get(first))} (then ${layout.addRecord(locals, get(first), record)} (br $found)))`;
  const step = search.hold(layout.keyOf(record)) + search.probe(belowPartition(search.hash), 4, visit);
  const body = search.open + whileBelow('$record', get('$end'), layout.stride, step) + get('$list');
  return locals.func(`combine${index}`, ['$slots', '$record', '$end', '$list'], body, 'i32');
}
