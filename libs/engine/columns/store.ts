/** Makes vectors: finds the ranges of values, and copies them into the storage that these allow. */
import { present } from '#common';
import { arrayOf, type NumericArray, type Storage } from '#kernel';
import { bytesOf, roundedDown, roundedUp } from './storage.ts';
import { blockRows, stripeRows, stripeZone, type Vector, valuesOf, vectorBytes } from './vector.ts';
import { type Memory, Workspace } from './workspace.ts';

type Values = Pick<Vector, 'address' | 'storage' | 'rows'>;

const storageByArray = new Map<unknown, Storage>(
  Object.entries(arrayOf).map(([storage, Type]) => [Type, storage as Storage]),
);

export const storageOf = (values: NumericArray) => present(storageByArray.get(values.constructor));

function zonesOf({ routines }: Memory, { address, storage, rows }: Values): Float64Array {
  const zones = new Float64Array(2 * Math.ceil(stripeZone(rows, rows)));
  const range = present(routines.here[`range_${storage}`]);
  const isWide = storage === 'i64' || storage === 'u64';
  for (let start = 0; start < rows; start += stripeRows) {
    let [min, max] = range(address + start * bytesOf(storage), Math.min(stripeRows, rows - start));
    if (isWide) [min, max] = [roundedDown(min), roundedUp(max)];
    zones.set([min, max], 2 * stripeZone(rows, start));
    const at = 2 * Math.floor(start / blockRows);
    const isFirst = start % blockRows === 0;
    zones[at] = isFirst ? min : Math.min(min, zones[at] as number);
    zones[at + 1] = isFirst ? max : Math.max(max, zones[at + 1] as number);
  }
  return zones;
}

/** The values must fit the target's storage. */
export function copyValues({ routines }: Memory, source: Values, target: Omit<Values, 'rows'>): void {
  const bytes = bytesOf(target.storage);
  if (bytesOf(source.storage) === bytes) routines.here.copy(source.address, target.address, source.rows * bytes);
  else present(routines.here[`convert_${source.storage}_${bytes}`])(source.address, target.address, source.rows);
}

/** A copy in another storage. */
export function restoreVector(memory: Memory, source: Vector, storage: Storage): Vector {
  const { rows } = source;
  const vector = { ...source, address: memory.allocate(vectorBytes({ rows, storage })), storage };
  copyValues(memory, source, vector);
  const values = valuesOf(memory.heap, vector);
  values.fill(values[rows - 1] as never, rows);
  return vector;
}

/** `values` must not be empty. */
export function storeVector(
  memory: Memory,
  values: NumericArray,
  chooseStorage: (min: number, max: number) => Storage,
): Vector {
  return Workspace.use(memory, (space) => {
    const source = { address: space.addressOf(values), storage: storageOf(values), rows: values.length };
    const zones = zonesOf(memory, source);
    const ofBlocks = zones.subarray(0, 2 * stripeZone(values.length, 0));
    const [min, max] = [Math.min(...ofBlocks), Math.max(...ofBlocks)];
    return restoreVector(memory, { ...source, min, max, zones }, chooseStorage(min, max));
  });
}
