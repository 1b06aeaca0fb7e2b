export { packPart, unpackPart } from './format.ts';
export { LocalTable } from './local-table.ts';
export { type Mount, type MountOptions, Mounts } from './mounts.ts';
export {
  definitionOf,
  keyElements,
  localDatabase,
  localName,
  namesIn,
  type RangeTerm,
  rangeTerms,
  scannedSlices,
  scratchDatabase,
  type TableScan,
  tableScan,
} from './schema.ts';
export { Schemas } from './schemas.ts';
export { type Slice, sliceRowsMax, slicesOf } from './slices.ts';
