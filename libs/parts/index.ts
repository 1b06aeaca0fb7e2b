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
  scratchDatabase,
  type TableScan,
  tableScan,
} from './schema.ts';
