/** Shorthand for routines that are written by hand: `@name` reads a local, and `#7` is a 32-bit constant. */

export const expand = (text: string) =>
  text.replace(/@(\w+)/g, '(local.get $$$1)').replace(/#(-?\w+)/g, '(i32.const $1)');

export const step = (local: string, by: number | string) =>
  `(local.set $${local} (i32.add @${local} ${typeof by === 'number' ? `#${by}` : by}))`;

/** Counts the local down to zero. */
export const times = (local: string, body: string) =>
  `(if @${local} (then (loop ${body} (br_if 0 (local.tee $${local} (i32.sub @${local} #1))))))`;

export const asLongAs = (condition: string, body: string) => `(loop (if ${condition} (then ${body} (br 1))))`;

const declared = (kind: string, type: string, names: string) =>
  names
    .split(' ')
    .map((name) => `(${kind} $${name} ${type})`)
    .join(' ');

export const params = (names: string) => declared('param', 'i32', names);
export const locals = (names: string, type = 'i32') => declared('local', type, names);

export const smaller = (a: string, b: string) => `(select ${a} ${b} (i32.lt_u ${a} ${b}))`;

/** The first `count` of sixteen bytes, and zeros. Whatever a routine reads has `overreadBytes` after it. */
export const firstBytes = (address: string, count: string) => `(v128.and (v128.load ${address})
  (i8x16.lt_s (v128.const i8x16 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15) (i8x16.splat ${smaller(count, '#16')})))`;

export const overreadBytes = 64;
