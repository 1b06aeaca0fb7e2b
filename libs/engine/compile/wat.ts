/** Small helpers for writing WebAssembly text. */
import type { Storage } from '#kernel';
import { bytesOf, isFloat, isSigned } from '../columns/storage.ts';

export type ValueType = 'i32' | 'i64' | 'f64' | 'v128';

export const get = (local: string) => `(local.get ${local})`;
export const set = (local: string, value: string) => `(local.set ${local} ${value})`;
export const i32 = (value: number) => `(i32.const ${value})`;
export const advance = (local: string, by: number) => set(local, `(i32.add ${get(local)} ${i32(by)})`);
export const indexed = (base: string, index: string, bytes: number) =>
  `(i32.add ${base} (i32.mul ${index} ${i32(bytes)}))`;

/** Loads a value and extends it to `type`. A 64-bit value read as i32 gives its low half. */
export function load(type: ValueType, storage: Storage, address: string, offset = 0): string {
  const bits = 8 * bytesOf(storage);
  if (storage === 'f32') return `(f64.promote_f32 (f32.load offset=${offset} ${address}))`;
  const isWhole = isFloat(storage) || bits >= Number(type.slice(1));
  return `(${type}.load${isWhole ? '' : `${bits}_${isSigned(storage) ? 's' : 'u'}`} offset=${offset} ${address})`;
}

/** Runs `body` while `local`, which it advances by `step`, is below `end`. */
export function whileBelow(local: string, end: string, step: number, body: string): string {
  return `(if (i32.lt_u ${get(local)} ${end}) (then (loop
    ${body}
    ${advance(local, step)}
    (br_if 0 (i32.lt_u ${get(local)} ${end})))))`;
}

/** The local variables of one function. */
export class Locals {
  readonly #declarations: string[] = [];

  add(type: ValueType): string {
    const name = `$v${this.#declarations.length}`;
    this.#declarations.push(`(local ${name} ${type})`);
    return name;
  }

  /** Call once the body is written. A parameter without a type is an i32. */
  func(name: string, parameters: readonly (string | [string, ValueType])[], body: string, result?: ValueType): string {
    const signature = parameters
      .map((it) => `(param ${typeof it === 'string' ? `${it} i32` : it.join(' ')})`)
      .join(' ');
    return `(func $${name} (export "${name}") ${signature} ${result ? `(result ${result})` : ''}
      ${this.#declarations.join(' ')}
      ${body})`;
  }
}
