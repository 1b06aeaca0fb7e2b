/**
 * CityHash128 of version 1.0.2, ClickHouse's checksum. Later versions differ, and JavaScript has no fast 64-bit
 * integers, so it is written here as WebAssembly text.
 */
import loadWabt from 'wabt';

type Term = string | number;

const term = (value: Term) =>
  typeof value === 'number' ? `(i64.const ${value})` : value.startsWith('(') ? value : `(local.get $${value})`;
const operator =
  (name: string) =>
  (...terms: Term[]) =>
    terms.map(term).reduce((left, right) => `(i64.${name} ${left} ${right})`);
const [add, sub, mul] = [operator('add'), operator('sub'), operator('mul')];
const [xor, rotate, shift] = [operator('xor'), operator('rotr'), operator('shr_u')];
const set = (name: string, value: Term) => `(local.set $${name} ${term(value)})`;
const holds = (comparison: string, left: Term, right: Term) => operator(comparison)(left, right);
const load = (size: '' | '8_u' | '32_u', ...address: Term[]) => `(i64.load${size} (i32.wrap_i64 ${add(...address)}))`;
const word = (...address: Term[]) => load('', ...address);
const mix = (value: Term) => xor(value, shift(value, 47));
const pair = (low: Term, high: Term) => `(call $pair ${term(low)} ${term(high)})`;
const choose = (condition: string, yes: Term, no: Term) =>
  `(if (result i64) ${condition} (then ${term(yes)}) (else ${term(no)}))`;

const k0 = '(i64.const 0xc3a5c85c97cb3127)';
const k1 = '(i64.const 0xb492b66fbe98f273)';
const k2 = '(i64.const 0x9ae16a3b2f90404f)';
const k3 = '(i64.const 0xc949d7c7509e6557)';
const pairFactor = '(i64.const 0x9ddfea08eb382d69)';

/** Hashes the 32 bytes at `at` into the locals `state`0 and `state`1. */
const absorb = (state: string, at: Term, first: Term, second: Term) => `
  ${set('a', add(first, word(at)))}
  ${set('b', rotate(add(second, 'a', word(at, 24)), 21))}
  ${set('c', add('a', word(at, 8), word(at, 16)))}
  ${set(`${state}0`, add('c', word(at, 24)))}
  ${set(`${state}1`, add('b', rotate('c', 44), 'a'))}`;

const round = `
  ${set('d', mul(rotate(add('x', 'y', 'v0', word('at', 16)), 37), k1))}
  ${set('y', xor(mul(rotate(add('y', 'v1', word('at', 48)), 42), k1), 'v0'))}
  ${set('x', rotate(xor('z', 'w0'), 33))}
  ${set('z', xor('d', 'w1'))}
  ${absorb('v', 'at', mul('v1', k1), add('z', 'w0'))}
  ${absorb('w', add('at', 32), add('x', 'w1'), 'y')}
  ${set('at', add('at', 64))}`;

const finish = (low: Term, high: Term) =>
  `(i64.store (i32.const 0) ${term(low)}) (i64.store (i32.const 8) ${term(high)}) (return)`;

const lastWord = word('at', 'size', -8);
const oneToThreeBytes = mul(
  mix(
    xor(
      mul(add(load('8_u', 'at'), mul(load('8_u', 'at', shift('size', 1)), 256)), k2),
      mul(add('size', mul(load('8_u', 'at', 'size', -1), 4)), k3),
    ),
  ),
  k2,
);
const upTo16Bytes = choose(
  holds('gt_u', 'size', 8),
  xor(pair(word('at'), rotate(add(lastWord, 'size'), 'size')), lastWord),
  choose(
    holds('ge_u', 'size', 4),
    pair(add('size', mul(load('32_u', 'at'), 8)), load('32_u', 'at', 'size', -4)),
    choose(holds('gt_u', 'size', 0), oneToThreeBytes, k2),
  ),
);

const short = `
  (if ${holds('le_u', 'size', 16)}
    (then
      ${set('x', mul(mix(mul('x', k1)), k1))}
      ${set('c', add(mul('y', k1), upTo16Bytes))}
      ${set('d', mix(add('x', choose(holds('ge_u', 'size', 8), word('at'), 'c'))))})
    (else
      ${set('c', pair(add(lastWord, k1), 'x'))}
      ${set('d', pair(add('y', 'size'), add('c', word('at', 'size', -16))))}
      ${set('x', add('x', 'd'))}
      (loop $next
        ${set('x', mul(xor('x', mul(mix(mul(word('at'), k1)), k1)), k1))}
        ${set('y', xor('y', 'x'))}
        ${set('c', mul(xor('c', mul(mix(mul(word('at', 8), k1)), k1)), k1))}
        ${set('d', xor('d', 'c'))}
        ${set('at', add('at', 16))}
        ${set('size', sub('size', 16))}
        (br_if $next ${holds('gt_s', 'size', 16)}))))
  ${set('x', pair('x', 'c'))}
  ${set('y', pair('d', 'y'))}
  ${finish(xor('x', 'y'), pair('y', 'x'))}`;

const long = `
  ${set('z', mul('size', k1))}
  ${set('v0', add(mul(rotate(xor('y', k1), 49), k1), word('at')))}
  ${set('v1', add(mul(rotate('v0', 42), k1), word('at', 8)))}
  ${set('w0', add(mul(rotate(add('y', 'z'), 35), k1), 'x'))}
  ${set('w1', mul(rotate(add('x', word('at', 88)), 53), k1))}
  (loop $next ${round} ${round}
    ${set('size', sub('size', 128))}
    (br_if $next ${holds('ge_u', 'size', 128)}))
  ${set('y', add('y', mul(rotate('w0', 37), k0), 'z'))}
  ${set('x', add('x', mul(rotate(add('v0', 'z'), 49), k0)))}
  (loop $tail
    (if ${holds('gt_s', 'size', 0)}
      (then
        ${set('size', sub('size', 32))}
        ${set('y', add(mul(rotate(sub('y', 'x'), 42), k0), 'v1'))}
        ${set('w0', add('w0', word('at', 'size', 16)))}
        ${set('x', add(mul(rotate('x', 49), k0), 'w0'))}
        ${set('w0', add('w0', 'v0'))}
        ${absorb('v', add('at', 'size'), 'v0', 'v1')}
        (br $tail))))
  ${set('x', pair('x', 'v0'))}
  ${set('y', pair('y', 'w0'))}
  ${finish(add(pair(add('x', 'v1'), 'w1'), 'y'), pair(add('x', 'w1'), add('y', 'v1')))}`;

/** The input starts at address 0, and the hash replaces its first 16 bytes. */
const text = `(module
  (memory (export "memory") 1)
  (func $pair (param $x i64) (param $y i64) (result i64)
    ${set('x', mul(xor('x', 'y'), pairFactor))}
    ${set('y', mul(xor('y', mix('x')), pairFactor))}
    ${mul(mix('y'), pairFactor)})
  (func (export "hash") (param $size i64)
    ${['at', 'a', 'b', 'c', 'd', 'x', 'y', 'z', 'v0', 'v1', 'w0', 'w1'].map((name) => `(local $${name} i64)`).join(' ')}
    (if ${holds('ge_u', 'size', 16)}
      (then
        ${set('x', xor(word(0), k3))} ${set('y', word(8))}
        ${set('at', 16)} ${set('size', sub('size', 16))})
      (else
        ${set('x', xor(word(0), mul('size', k0)))} ${set('y', xor(lastWord, k1))}
        ${set('size', 0)}))
    (if ${holds('lt_u', 'size', 128)} (then ${short}))
    ${long}))`;

/** Hashes the pieces as one input, which must have at least 8 bytes. */
export type CityHash = (...pieces: Uint8Array[]) => Buffer;

const pageBytes = 1 << 16;
const keptBytesMax = 16 << 20;

async function compile(): Promise<CityHash> {
  const parsed = (await loadWabt()).parseWat('city-hash.wat', text);
  const module = new WebAssembly.Module(parsed.toBinary({}).buffer as Uint8Array<ArrayBuffer>);
  parsed.destroy();
  const start = () =>
    new WebAssembly.Instance(module).exports as { memory: WebAssembly.Memory; hash(size: bigint): void };
  const kept = start();
  return (...pieces) => {
    const size = pieces.reduce((sum, piece) => sum + piece.length, 0);
    // A memory never shrinks.
    const { memory, hash } = size > keptBytesMax ? start() : kept;
    if (size > memory.buffer.byteLength) memory.grow(Math.ceil((size - memory.buffer.byteLength) / pageBytes));
    const heap = new Uint8Array(memory.buffer);
    let offset = 0;
    for (const piece of pieces) {
      heap.set(piece, offset);
      offset += piece.length;
    }
    hash(BigInt(size));
    return Buffer.from(heap.subarray(0, 16));
  };
}

let compiled: Promise<CityHash> | undefined;

export function loadCityHash(): Promise<CityHash> {
  compiled ??= compile();
  return compiled;
}
