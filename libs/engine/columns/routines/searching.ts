/** The routines that look for text in a dictionary's entries. */
import { areSame, entryBytes } from './interning.ts';
import { asLongAs, locals, params, step, times } from './notation.ts';

/** A needle is 32-bit words: its address, its length, and the places in it of the bytes that a search tests first. */
export const probes = 3;
export const needleBytes = 4 * (2 + probes);

/** Both take entries whose strings lie in one run of memory, and write only for those that have what they seek. */
export interface SearchRoutines {
  /** Writes 32 bits: where the needle first starts, counted from one. */
  positions(entry: number, count: number, to: number, needle: number): void;
  /**
   * Writes a byte of one if a string starts with the needle at `first`, ends with the one at `last`, and has those
   * between in their order. `needle` is zero, or one of those between. With `hasGaps`, all of that must lie within
   * well-formed UTF-8, since the kernel then uses a regular expression whose dot takes nothing else.
   */
  match(entry: number, count: number, to: number, needle: number, first: number, last: number, hasGaps: number): void;
}

const eachProbe = (code: (index: number) => string) => Array.from({ length: probes }, (_, index) => code(index));
const lengthOf = (needle: string) => `(i32.load offset=4 ${needle})`;
const endOf = (entry: string) => `(i32.add (i32.load ${entry}) (i32.load offset=4 ${entry}))`;

const candidates = (offset: number) =>
  eachProbe((index) => `(i8x16.eq (v128.load offset=${offset} (i32.add @from @place${index})) @byte${index})`).reduce(
    (all, next) => `(v128.and ${all} ${next})`,
  );

/** The first address from which the needle, which is not empty, lies before `end`. Zero if there is none. */
const search = `(func $search ${params('needle from end')} (result i32) ${locals('length bits at')}
  ${eachProbe((index) => `(local $place${index} i32) (local $byte${index} v128)`).join(' ')} ${locals('low high', 'v128')}
  (local.set $length ${lengthOf('@needle')})
  (if (i32.gt_u @length (i32.sub @end @from)) (then (return #0)))
  (local.set $end (i32.sub @end @length))
  ${eachProbe(
    (index) => `(local.set $place${index} (i32.load offset=${8 + 4 * index} @needle))
      (local.set $byte${index} (v128.load8_splat (i32.add (i32.load @needle) @place${index})))`,
  ).join(' ')}
  (loop $vectors
    (if (v128.any_true (v128.or (local.tee $low ${candidates(0)}) (local.tee $high ${candidates(16)}))) (then
      (local.set $bits (i32.or (i8x16.bitmask @low) (i32.shl (i8x16.bitmask @high) #16)))
      (loop $candidates
        (if (i32.gt_u (local.tee $at (i32.add @from (i32.ctz @bits))) @end) (then (return #0)))
        (if ${areSame('@at', '(i32.load @needle)', '@length')} (then (return @at)))
        (br_if $candidates (local.tee $bits (i32.and @bits (i32.sub @bits #1)))))))
    (br_if $vectors (i32.le_u (local.tee $from (i32.add @from #32)) @end)))
  #0)`;

const fits = `(func $fits ${params('first last from end')} (result i32) (local $length i32)
  (if (i32.gt_u (i32.add ${lengthOf('@first')} ${lengthOf('@last')}) (i32.sub @end @from)) (then (return #0)))
  (local.set $length ${lengthOf('@first')})
  (if (i32.eqz ${areSame('@from', '(i32.load @first)', '@length')}) (then (return #0)))
  ${step('from', '@length')}
  (local.set $end (i32.sub @end (local.tee $length ${lengthOf('@last')})))
  (if (i32.eqz ${areSame('@end', '(i32.load @last)', '@length')}) (then (return #0)))
  ${asLongAs(
    `(i32.lt_u (local.tee $first (i32.add @first #${needleBytes})) @last)`,
    `(if (i32.eqz (local.tee $from (call $search @first @from @end))) (then (return #0)))
    ${step('from', lengthOf('@first'))}`,
  )}
  #1)`;

/** Where the characters end. As the kernel's regular expressions do, it asks only for the right number of bytes. */
const textEnd = `(func $textEnd ${params('from end')} (result i32) ${locals('byte more at')}
  ${asLongAs(
    '(i32.lt_u @from @end)',
    `(local.set $byte (i32.load8_u @from))
    (if (i32.lt_u @byte #0x80)
      (then ${step('from', '(i32.ctz (i32.or (i8x16.bitmask (v128.load @from)) #0x10000))')})
      (else
        (local.set $more (i32.add (i32.add #1 (i32.ge_u @byte #0xe0)) (i32.ge_u @byte #0xf0)))
        (if (i32.or (i32.gt_u (i32.sub @byte #0xc2) #0x32) (i32.ge_u @more (i32.sub @end @from))) (then (return @from)))
        (local.set $at (i32.add @from #1))
        ${times('more', `(if (i32.ne (i32.and (i32.load8_u @at) #0xc0) #0x80) (then (return @from))) ${step('at', 1)}`)}
        (local.set $from @at)))`,
  )}
  @end)`;

const fitsInText = `(func $fitsInText ${params('first last from end')} (result i32) (local $stop i32)
  (loop $runs
    (local.set $stop (call $textEnd @from @end))
    (if (i32.or (i32.eq @stop @end) (i32.eqz ${lengthOf('@last')}))
      (then (if (call $fits @first @last @from @stop) (then (return #1)))))
    (br_if $runs (i32.and (i32.eqz ${lengthOf('@first')}) (i32.lt_u (local.tee $from (i32.add @stop #1)) @end))))
  #0)`;

/** One search goes through many strings, and `visit` sees only those in which a `hit` starts. */
const eachCandidate = (resultBytes: number, visit: string) => {
  const next = `${step('entry', entryBytes)} ${step('to', resultBytes)}`;
  return `${locals('lastEntry hit')}
    (local.set $lastEntry (i32.add @entry (i32.shl (i32.sub @count #1) #3)))
    ${asLongAs(
      '(i32.le_u @entry @lastEntry)',
      `(if @needle (then
        (if (i32.eqz (local.tee $hit (call $search @needle (i32.load @entry) ${endOf('@lastEntry')}))) (then (return)))
        ${asLongAs(`(i32.le_u ${endOf('@entry')} @hit)`, next)}))
      ${visit}
      ${next}`,
    )}`;
};

const whole = `(i32.load @entry) ${endOf('@entry')}`;

export const searchRoutines = `${search} ${fits} ${textEnd} ${fitsInText}
  (func (export "positions") ${params('entry count to needle')} ${eachCandidate(
    4,
    `(if (local.tee $hit (call $search @needle ${whole}))
      (then (i32.store @to (i32.add (i32.sub @hit (i32.load @entry)) #1))))`,
  )})
  (func (export "match") ${params('entry count to needle first last hasGaps')} ${eachCandidate(
    1,
    `(if (call $fits @first @last ${whole}) (then
      (i32.store8 @to (if (result i32) @hasGaps (then (call $fitsInText @first @last ${whole})) (else #1)))))`,
  )})`;
