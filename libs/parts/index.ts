export { attachCached } from './attach-cached.ts';
export { scalarColumns } from './computed-results.ts';
export { unpackPart } from './download.ts';
export { asMergeTree, type EngineInfo, engineInfo, engineOf, holdsParts } from './engines.ts';
export {
  derivedName,
  derivedOf,
  isBlank,
  isLossless,
  lacksColumn,
  lacksIndex,
  needsRewrite,
  predates,
  storedColumns,
} from './evolution.ts';
export { fitIndex, nestOf, planFitting } from './fitting.ts';
export { columnsWritten } from './layout.ts';
export { isLocalSetting, type LocalPurpose, permissive } from './local-definition.ts';
export { LocalTable } from './local-table.ts';
export { behindMask, callsLookup, lookupFunctions, maskLookups } from './lookup-defaults.ts';
export { type Lookup, lookupRows, mountReading, type Reading } from './lookups.ts';
export type { Mount } from './mounting.ts';
export { type MountOptions, Mounts } from './mounts.ts';
export { packPart } from './pack.ts';
export { partName } from './part-names.ts';
export {
  type ComputedRows,
  columnsNamed,
  definitionOf,
  escapedName,
  expiriesOf,
  isStored,
  keyColumns,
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
