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

const hashesAhead = 64;
/** A smaller dictionary stays in the processor's cache. */
const cachedSlotsMax = 1 << 14;
/** After its words comes room for two more for each hash. */
export const internStateBytes = 4 * (internWords.length + 2 * hashesAhead);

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

/** Given its `hash`, leaves the string's `code`, or else -1 and the empty `slot` that it belongs in. */
const probe = `
  (local.set $index @hash)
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

/** Sets `address` and `length` for the string at `from`, and `wanted` to all its bytes. */
const nextString = (ifCutShort: string) => `
  (local.set $address @from) (local.set $length #0) (local.set $shift #0) (local.set $wanted #8)
  (loop $digits
    (if (i32.ge_u @address @fromEnd) (then ${ifCutShort}))
    (local.set $length (i32.or @length (i32.shl (i32.and (local.tee $byte (i32.load8_u @address)) #127) @shift)))
    ${step('address', 1)} ${step('shift', 7)}
    (br_if $digits (i32.ge_u @byte #128)))
  (local.set $wanted (i32.add (i32.sub @address @from) @length))
  (if (i32.gt_u @wanted (i32.sub @fromEnd @from)) (then ${ifCutShort}))`;

const eachHash = (body: string) =>
  `(local.set $at @hashes) ${asLongAs('(i32.lt_u @at @end)', `${body} ${step('at', 4)}`)}`;
const noted = `offset=${4 * hashesAhead} @at`;

/**
 * Hashes the next strings that are not empty, and returns the end of the hashes. In a large dictionary each string
 * would wait for its slot, its entry and its bytes in turn. Reading them here has many such waits overlap.
 */
const lookAhead = `(func $lookAhead ${params('from fromEnd count seed slots mask entries hashes')} (result i32)
  ${locals('address length shift byte wanted at end slot')}
  (local.set $end @hashes)
  (block $stopped ${times(
    'count',
    `${nextString('(br $stopped)')}
    (if @length (then
      (i32.store @end (call $hash @address @length @seed))
      (br_if $stopped (i32.eq (local.tee $end (i32.add @end #4)) (i32.add @hashes #${4 * hashesAhead})))))
    ${step('from', '@wanted')}`,
  )})
  (if (i32.lt_u @mask #${cachedSlotsMax}) (then (return @end)))
  ${eachHash(`(i32.store ${noted} (i32.load offset=4 ${slotAt('(i32.load @at)')}))`)}
  ${eachHash(`(i32.store ${noted} (i32.load ${entryAt(`(i32.sub (local.tee $slot (i32.load ${noted})) (i32.ne @slot #0))`)}))`)}
  ${eachHash(`(i32.store ${noted} (i32.add (i32.load8_u (local.tee $slot (i32.load ${noted}))) (i32.load8_u offset=63 @slot)))`)}
  @end)`;

/** The code of the empty string, which fills many columns, is remembered in `empty`. */
const nextHash = `
  (if @length
    (then
      (if (i32.eq @hashAt @hashEnd) (then (local.set $hashEnd (call $lookAhead @from @fromEnd @count @seed @slots @mask @entries
        (local.tee $hashAt (i32.add @state #${4 * internWords.length}))))))
      (local.set $hash (i32.load @hashAt))
      ${step('hashAt', 4)})
    (else (if (i32.lt_s @empty #0) (then (local.set $hash (call $hash @address #0 @seed))))))`;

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
  ${locals(internWords.join(' '))} ${locals('stop address length shift byte hashAt hashEnd empty')} ${probeLocals}
  ${internWords.map((word, at) => `(local.set $${word} (i32.load offset=${4 * at} @state))`).join(' ')}
  (local.set $empty #-1)
  (block $stopped ${times(
    'count',
    `${nextString(stop('needsInput'))}
    ${nextHash}
    (block $coded
      (local.set $code #0)
      (br_if $coded (i32.load8_u @nulls))
      (br_if $coded (i32.and (i32.eqz @length) (i32.ge_s (local.tee $code @empty) #0)))
      ${probe}
      (if (i32.lt_s @code #0) (then ${addEntry}))
      (local.set $empty (select @empty @code @length)))
    (i32.store @codes @code)
    ${step('codes', 4)} ${step('from', '@wanted')} ${step('nulls', '(i32.ne @nulls #0)')}`,
  )})
  ${internWords.map((word, at) => `(i32.store offset=${4 * at} @state @${word})`).join(' ')}
  @stop)`;

export const internRoutines = `${hash} ${mismatch} ${lookAhead} ${intern}
  (func (export "find") ${params('entries slots mask seed address length')} (result i32) ${probeLocals}
    (local.set $hash (call $hash @address @length @seed)) ${probe} @code)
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
