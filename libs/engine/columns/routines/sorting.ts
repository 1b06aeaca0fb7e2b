/** The routines that put a dictionary's entries in the order of their bytes. No two entries are equal. */
import { entryAt } from './interning.ts';
import { asLongAs, firstBytes, locals, params, smaller, step, times } from './notation.ts';

/** A 64-bit key and a code, padded to a vector. */
export const sortRecordBytes = 16;

export interface SortRoutines {
  /** Fills `records` with the `count` codes from `code` on, in order. */
  sort(entries: number, code: number, count: number, records: number): void;
  /** Writes the codes of the records and of the `known` ones at `earlier` as one `order`. */
  merge(
    ...args: [entries: number, records: number, count: number, earlier: number, known: number, order: number]
  ): void;
  invert(order: number, count: number, ranks: number): void;
}

const keyBytes = 7;

/** The next seven bytes with the first on top, and below them how many there are, or eight if more follow. */
const key = `(i64.or (i64.extend_i32_u ${smaller('@rest', `#${keyBytes + 1}`)}) (i64x2.extract_lane 0 (i8x16.swizzle
  ${firstBytes('(i32.add (i32.load @entry) @depth)', '@rest')} (v128.const i8x16 16 6 5 4 3 2 1 0 0 0 0 0 0 0 0 0))))`;

const setKeys = `(func $setKeys ${params('entries from end depth')} ${locals('entry rest')}
  ${asLongAs(
    '(i32.lt_u @from @end)',
    `(local.set $rest (i32.sub (i32.load offset=4 (local.tee $entry ${entryAt('(i32.load offset=8 @from)')})) @depth))
    (i64.store @from ${key})
    ${step('from', sortRecordBytes)}`,
  )})`;

/** Moves the records that pass to the front of `from` to `end`, without a branch, and returns where they end. */
const partition = (name: string, test: string) => `
  (func $${name} ${params('from end')} (param $pivot i64) (result i32) (local $to i32) (local $record v128)
    (local.set $to @from)
    ${asLongAs(
      '(i32.lt_u @from @end)',
      `(local.set $record (v128.load @from))
      (v128.store @from (v128.load @to))
      (v128.store @to @record)
      ${step('to', `(i32.shl (i64.${test} (i64x2.extract_lane 0 @record) @pivot) #4)`)}
      ${step('from', sortRecordBytes)}`,
    )}
    @to)`;

/** Quicksort on the keys. The records that equal the pivot get their next keys. */
const sortRange = `(func $sortRange ${params('entries from end depth')} ${locals('equal above')} (local $pivot i64)
  ${asLongAs(
    `(i32.gt_u (i32.sub @end @from) #${sortRecordBytes})`,
    `(local.set $pivot (i64.load (i32.add @from (i32.and #-${sortRecordBytes}
      (i32.rem_u (i32.rotl (i32.mul (i32.xor @from (i32.rotl @end #13)) #0x9e3779b1) #17) (i32.sub @end @from))))))
    (local.set $above (call $equalFirst (local.tee $equal (call $lessFirst @from @end @pivot)) @end @pivot))
    (call $sortRange @entries @from @equal @depth)
    (call $sortRange @entries @above @end @depth)
    (if (i32.eq (i32.sub @above @equal) #${sortRecordBytes}) (then (return)))
    ${step('depth', keyBytes)}
    (call $setKeys @entries (local.tee $from @equal) (local.tee $end @above) @depth)`,
  )})`;

const precedes = `(func $precedes ${params('a b')} (result i32) ${locals('at shared')}
  (local.set $shared ${smaller('(i32.load offset=4 @a)', '(i32.load offset=4 @b)')})
  (if (result i32) (i32.lt_u (local.tee $at (call $mismatch (i32.load @a) (i32.load @b) @shared)) @shared)
    (then (i32.lt_u (i32.load8_u (i32.add (i32.load @a) @at)) (i32.load8_u (i32.add (i32.load @b) @at))))
    (else (i32.lt_u (i32.load offset=4 @a) (i32.load offset=4 @b)))))`;

const merge = `(func (export "merge") ${params('entries records count earlier known order')} ${locals('low high middle')}
  ${times(
    'count',
    `(local.set $low #0) (local.set $high @known)
    ${asLongAs(
      '(i32.lt_u @low @high)',
      `(local.set $middle (i32.shr_u (i32.add @low @high) #1))
      (if (call $precedes ${entryAt('(i32.load (i32.add @earlier (i32.shl @middle #2)))')} ${entryAt('(i32.load offset=8 @records)')})
        (then (local.set $low (i32.add @middle #1)))
        (else (local.set $high @middle)))`,
    )}
    (local.set $known (i32.sub @known @low))
    (call $copy @earlier @order (local.tee $low (i32.shl @low #2)))
    ${step('earlier', '@low')} ${step('order', '@low')}
    (i32.store @order (i32.load offset=8 @records))
    ${step('order', 4)} ${step('records', sortRecordBytes)}`,
  )}
  (call $copy @earlier @order (i32.shl @known #2)))`;

export const sortRoutines = `${setKeys} ${partition('lessFirst', 'lt_u')} ${partition('equalFirst', 'eq')}
  ${sortRange} ${precedes} ${merge}
  (func (export "sort") ${params('entries code count records')} (local $end i32)
    (local.set $end @records)
    ${times('count', `(i32.store offset=8 @end @code) ${step('code', 1)} ${step('end', sortRecordBytes)}`)}
    (call $setKeys @entries @records @end #0)
    (call $sortRange @entries @records @end #0))
  (func (export "invert") ${params('order count ranks')} (local $rank i32)
    ${times('count', `(i32.store (i32.add @ranks (i32.shl (i32.load @order) #2)) @rank) ${step('order', 4)} ${step('rank', 1)}`)})`;
