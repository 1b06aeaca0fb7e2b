/** The routines that fill a dictionary. An entry is a string's address and length, and a slot its hash and code. */
import { asLongAs, firstBytes, locals, params, step, times } from './notation.ts';

export const entryBytes = 8;
export const slotBytes = 8;

/** The 32-bit words that `intern` works on, and leaves ready for its next call. */
export const internWords = [
  ...['entries', 'size', 'capacity', 'slots', 'mask', 'seed', 'free', 'freeEnd', 'longest'],
  ...['from', 'fromEnd', 'count', 'codes', 'nulls', 'wanted'],
] as const;
export type InternWord = (typeof internWords)[number];

/** Why `intern` returned. For the last two, `wanted` is the size of the next string, as far as it is known. */
export const internStops = { done: 0, needsEntries: 1, needsBytes: 2, needsInput: 3 } as const;

export interface InternRoutines {
  /** Codes `count` strings that each start with their length. One whose flag in `nulls` is set gets zero. */
  intern(state: number): number;
  /** The code, or -1. Another thread may be adding entries meanwhile. */
  find(entries: number, slots: number, mask: number, seed: number, address: number, length: number): number;
  rehash(from: number, count: number, slots: number, mask: number): void;
  /** Writes 32 bits for each entry. */
  lengths(entry: number, count: number, to: number): void;
}

export const entryAt = (code: string) => `(i32.add @entries (i32.shl ${code} #3))`;
const slotAt = (index: string) => `(i32.add @slots (i32.shl (i32.and ${index} @mask) #3))`;

const mixed = (local: string, word: string) => `
  (local.set $${local} (i64.mul (i64.xor @${local} ${word}) (i64.const 0x9e3779b97f4a7c15)))
  (local.set $${local} (i64.xor @${local} (i64.shr_u @${local} (i64.const 32))))`;

const hash = `(func $hash ${params('address length seed')} (result i32) ${locals('a b', 'i64')} (local $tail v128)
  (local.set $a (i64.extend_i32_u @seed))
  (local.set $b (i64.mul (i64.extend_i32_u (i32.add @seed @length)) (i64.const 0xc2b2ae3d27d4eb4f)))
  ${asLongAs(
    '(i32.gt_u @length #16)',
    `${mixed('a', '(i64.load @address)')} ${mixed('b', '(i64.load offset=8 @address)')}
    ${step('address', 16)} ${step('length', -16)}`,
  )}
  (local.set $tail ${firstBytes('@address', '@length')})
  ${mixed('a', '(i64x2.extract_lane 0 @tail)')}
  ${mixed('b', '(i64x2.extract_lane 1 @tail)')}
  ${mixed('a', '(i64.rotl @b (i64.const 23))')}
  (i32.wrap_i64 @a))`;

/** The place of the first byte that differs. It is `length` or more if none does. */
const mismatch = `(func $mismatch ${params('a b length')} (result i32) ${locals('at bits')}
  ${asLongAs(
    '(i32.lt_u @at @length)',
    `(if (local.tee $bits (i8x16.bitmask (i8x16.ne (v128.load (i32.add @a @at)) (v128.load (i32.add @b @at)))))
      (then (return (i32.add @at (i32.ctz @bits)))))
    ${step('at', 16)}`,
  )}
  @length)`;

export const areSame = (a: string, b: string, length: string) =>
  `(i32.ge_u (call $mismatch ${a} ${b} ${length}) ${length})`;

/** Leaves the string's `code`, or else -1 and the empty `slot` that it belongs in. */
const probe = `
  (local.set $index (local.tee $hash (call $hash @address @length @seed)))
  (block $found (loop $next
    (local.set $word (i64.atomic.load (local.tee $slot ${slotAt('@index')})))
    (local.set $code (i32.sub (i32.wrap_i64 (i64.shr_u @word (i64.const 32))) #1))
    (br_if $found (i64.eqz @word))
    (if (i32.eq (i32.wrap_i64 @word) @hash) (then
      (if (i32.eq (i32.load offset=4 ${entryAt('@code')}) @length) (then
        (br_if $found ${areSame('@address', `(i32.load ${entryAt('@code')})`, '@length')})))))
    ${step('index', 1)}
    (br $next)))`;
const probeLocals = `${locals('hash index slot code')} (local $word i64)`;

const stop = (reason: keyof typeof internStops) => `(local.set $stop #${internStops[reason]}) (br $stopped)`;

const nextString = `
  (local.set $address @from) (local.set $length #0) (local.set $shift #0) (local.set $wanted #8)
  (loop $digits
    (if (i32.ge_u @address @fromEnd) (then ${stop('needsInput')}))
    (local.set $length (i32.or @length (i32.shl (i32.and (local.tee $byte (i32.load8_u @address)) #127) @shift)))
    ${step('address', 1)} ${step('shift', 7)}
    (br_if $digits (i32.ge_u @byte #128)))
  (local.set $wanted (i32.add (i32.sub @address @from) @length))
  (if (i32.gt_u @wanted (i32.sub @fromEnd @from)) (then ${stop('needsInput')}))`;

/** A string is kept with its length before it, so that a run of entries is a Native column. */
const addEntry = `
  (if (i32.eq @size @capacity) (then ${stop('needsEntries')}))
  (if (i32.gt_u @wanted (i32.sub @freeEnd @free)) (then ${stop('needsBytes')}))
  (local.set $index #0)
  (loop $bytes
    (v128.store (i32.add @free @index) (v128.load (i32.add @from @index)))
    (br_if $bytes (i32.lt_u (local.tee $index (i32.add @index #16)) @wanted)))
  ${step('free', '@wanted')}
  (i32.store ${entryAt('@size')} (i32.sub @free @length))
  (i32.store offset=4 ${entryAt('@size')} @length)
  (if (i32.gt_u @length @longest) (then (local.set $longest @length)))
  (local.set $code @size)
  ${step('size', 1)}
  (i64.atomic.store @slot (i64.or (i64.shl (i64.extend_i32_u @size) (i64.const 32)) (i64.extend_i32_u @hash)))`;

const intern = `(func (export "intern") (param $state i32) (result i32)
  ${locals(internWords.join(' '))} ${locals('stop address length shift byte')} ${probeLocals}
  ${internWords.map((word, at) => `(local.set $${word} (i32.load offset=${4 * at} @state))`).join(' ')}
  (block $stopped ${times(
    'count',
    `${nextString}
    (local.set $code #0)
    (if (i32.eqz (i32.load8_u @nulls)) (then ${probe} (if (i32.lt_s @code #0) (then ${addEntry}))))
    (i32.store @codes @code)
    ${step('codes', 4)} ${step('from', '@wanted')} ${step('nulls', '(i32.ne @nulls #0)')}`,
  )})
  ${internWords.map((word, at) => `(i32.store offset=${4 * at} @state @${word})`).join(' ')}
  @stop)`;

export const internRoutines = `${hash} ${mismatch} ${intern}
  (func (export "find") ${params('entries slots mask seed address length')} (result i32) ${probeLocals} ${probe} @code)
  (func (export "rehash") ${params('from count slots mask')} (local $index i32) (local $word i64)
    (memory.fill @slots #0 (i32.shl (i32.add @mask #1) #3))
    ${times(
      'count',
      `(if (i64.ne (local.tee $word (i64.load @from)) (i64.const 0)) (then
        (local.set $index (i32.wrap_i64 @word))
        ${asLongAs(`(i32.load offset=4 ${slotAt('@index')})`, step('index', 1))}
        (i64.store ${slotAt('@index')} @word)))
      ${step('from', slotBytes)}`,
    )})
  (func (export "lengths") ${params('entry count to')}
    ${times('count', `(i32.store @to (i32.load offset=4 @entry)) ${step('entry', entryBytes)} ${step('to', 4)}`)})`;
