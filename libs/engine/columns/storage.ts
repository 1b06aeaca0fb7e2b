/** How wide a value is, and the narrowest integer that holds a range. */
import { arrayOf, type IntStorage, type Storage } from '#kernel';

export const bytesOf = (storage: Storage): number => arrayOf[storage].BYTES_PER_ELEMENT;
export const isSigned = (storage: Storage): boolean => storage[0] === 'i';
export const isFloat = (storage: Storage): storage is 'f32' | 'f64' => storage[0] === 'f';

export function intStorage(bytes: number, signed: boolean): IntStorage {
  return `${signed ? 'i' : 'u'}${bytes * 8}` as IntStorage;
}

// Signed first, because x86 compares signed lanes in one instruction.
const ranges = new Map(
  [1, 2, 4, 8].flatMap((bytes): [IntStorage, readonly [bigint, bigint]][] => {
    const half = 1n << BigInt(bytes * 8 - 1);
    return [
      [intStorage(bytes, true), [-half, half - 1n]],
      [intStorage(bytes, false), [0n, 2n * half - 1n]],
    ];
  }),
);

export const rangeOf = (storage: IntStorage) => ranges.get(storage) as readonly [min: bigint, max: bigint];

export function storageFor(min: number | bigint, max: number | bigint, bytesMin = 1): IntStorage | undefined {
  for (const [storage, [low, high]] of ranges) {
    if (low <= min && max <= high && bytesOf(storage) >= bytesMin) return storage;
  }
  return undefined;
}

/** Past 2^53 a double may have been rounded, so a bound moves outward by more than that. */
export const roundedDown = (value: number) => (Number.isSafeInteger(value) ? value : value - 4096);
export const roundedUp = (value: number) => (Number.isSafeInteger(value) ? value : value + 4096);
