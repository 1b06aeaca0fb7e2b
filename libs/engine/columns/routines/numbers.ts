/** Routines over runs of numbers. JavaScript copies and converts shared memory many times slower. */
import { arrayOf, type Storage } from '#kernel';
import { load } from '../../compile/wat.ts';
import { bytesOf, intStorage, isFloat, isSigned } from '../storage.ts';
import { asLongAs, locals, step, times } from './notation.ts';

const storages = Object.keys(arrayOf) as Storage[];
const indexStorages = storages.filter((storage) => !isFloat(storage) && bytesOf(storage) <= 4);

export interface NumberRoutines {
  copy(from: number, to: number, bytes: number): void;
  clear(address: number, bytes: number): void;
  /** The smallest and largest of at least one value. NaN if a value is. */
  [name: `range_${string}`]: (from: number, count: number) => [min: number, max: number];
  /** From a storage to a number of bytes, which must hold each integer. */
  [name: `convert_${string}`]: (from: number, to: number, count: number) => void;
  /** Writes each value, of that many bytes, at its 32-bit place in `to`, unless that is negative. */
  [name: `scatter_${string}`]: (from: number, to: number, count: number, places: number) => void;
  /** Writes the entry of `table` for each index. The name has the storage of an index, and the bytes of an entry. */
  [name: `translate_${string}`]: (from: number, to: number, count: number, table: number) => void;
}

/** Goes through all the whole vectors, and leaves the rest to the scalar loop. */
function rangeOfVectors(storage: Storage, better: (bound: 'min' | 'max') => string): string {
  const [lanes, sign] = [16 / bytesOf(storage), isSigned(storage) ? 's' : 'u'];
  const shape = `i${8 * bytesOf(storage)}x${lanes}`;
  const hasVector = `(i32.ge_u @count #${lanes})`;
  const join = (local: string, bound: string) =>
    `(local.set $${local} (${shape}.${bound}_${sign} @${local} (v128.load @from)))`;
  const fold = (local: string, bound: 'min' | 'max') =>
    Array.from({ length: lanes }, (_, lane) => {
      const value = `(${shape}.extract_lane${lanes > 4 ? `_${sign}` : ''} ${lane} @${local})`;
      return `(local.set $value (i64.extend_i32_${sign} ${value})) ${better(bound)}`;
    }).join(' ');
  return `(if ${hasVector} (then
    (local.set $lows (local.tee $highs (v128.load @from)))
    ${asLongAs(hasVector, `${join('lows', 'min')} ${join('highs', 'max')} ${step('from', 16)} ${step('count', -lanes)}`)}
    ${fold('lows', 'min')} ${fold('highs', 'max')}))`;
}

function range(storage: Storage): string {
  const type = isFloat(storage) ? 'f64' : 'i64';
  const sign = storage === 'u64' ? 'u' : 's';
  const better = (bound: 'min' | 'max') =>
    isFloat(storage)
      ? `(local.set $${bound} (f64.${bound} @${bound} @value))`
      : `(if (i64.${bound === 'min' ? 'lt' : 'gt'}_${sign} @value @${bound}) (then (local.set $${bound} @value)))`;
  const double = (value: string) => (isFloat(storage) ? value : `(f64.convert_i64_${sign} ${value})`);
  return `(func (export "range_${storage}") (param $from i32) (param $count i32) (result f64 f64)
    (local $min ${type}) (local $max ${type}) (local $value ${type}) ${locals('lows highs', 'v128')}
    (local.set $min (local.tee $max ${load(type, storage, '@from')}))
    ${indexStorages.includes(storage) ? rangeOfVectors(storage, better) : ''}
    ${times('count', `(local.set $value ${load(type, storage, '@from')}) ${better('min')} ${better('max')} ${step('from', bytesOf(storage))}`)}
    ${double('@min')} ${double('@max')})`;
}

function convert(storage: Storage, bytes: number): string {
  const store = `(i64.store${bytes < 8 ? 8 * bytes : ''} @to ${load('i64', storage, '@from')})`;
  return `(func (export "convert_${storage}_${bytes}") (param $from i32) (param $to i32) (param $count i32)
    ${times('count', `${store} ${step('from', bytesOf(storage))} ${step('to', bytes)}`)})`;
}

function translate(storage: Storage, bytes: number): string {
  const entry = load(
    'i64',
    intStorage(bytes, false),
    `(i32.add @table (i32.mul ${load('i32', storage, '@from')} #${bytes}))`,
  );
  const store = `(i64.store${bytes < 8 ? 8 * bytes : ''} @to ${entry})`;
  return `(func (export "translate_${storage}_${bytes}") (param $from i32) (param $to i32) (param $count i32) (param $table i32)
    ${times('count', `${store} ${step('from', bytesOf(storage))} ${step('to', bytes)}`)})`;
}

function scatter(bytes: number): string {
  const value = load('i64', intStorage(bytes, false), '@from');
  const store = `(i64.store${bytes < 8 ? 8 * bytes : ''} (i32.add @to (i32.mul (i32.load @places) #${bytes})) ${value})`;
  return `(func (export "scatter_${bytes}") (param $from i32) (param $to i32) (param $count i32) (param $places i32)
    ${times('count', `(if (i32.ge_s (i32.load @places) #0) (then ${store})) ${step('from', bytes)} ${step('places', 4)}`)})`;
}

export const numberRoutines = `
  ${[1, 2, 4, 8].map(scatter).join('\n')}
  (func $copy (export "copy") (param $from i32) (param $to i32) (param $bytes i32) (local $vectors i32)
    (local.set $vectors (i32.shr_u @bytes #4))
    ${times('vectors', `(v128.store @to (v128.load @from)) ${step('from', 16)} ${step('to', 16)}`)}
    (local.set $bytes (i32.and @bytes #15))
    ${times('bytes', `(i32.store8 @to (i32.load8_u @from)) ${step('from', 1)} ${step('to', 1)}`)})
  (func (export "clear") (param $address i32) (param $bytes i32) (memory.fill @address #0 @bytes))
  ${storages.map(range).join('\n')}
  ${storages.flatMap((storage) => (isFloat(storage) ? [] : [1, 2, 4, 8].map((bytes) => convert(storage, bytes)))).join('\n')}
  ${indexStorages.flatMap((storage) => [1, 2, 4, 8].map((bytes) => translate(storage, bytes))).join('\n')}`;
