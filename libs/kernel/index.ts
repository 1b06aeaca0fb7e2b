export { internalPrefix, withoutInternalNames } from './errors.ts';
export { Kernel, type KernelOptions } from './kernel.ts';
export { decodeNative, encodeNative, encodeParcels, type NativeColumn, type OutputColumn, scalarAt } from './native.ts';
export type { KernelProcess, RunOptions } from './process.ts';
export type { KernelResult } from './protocol.ts';
export { streamQuery } from './results.ts';
export { settingsFrom } from './settings.ts';
export { outputClause, quotePath, streamInput } from './streams.ts';
export {
  arrayOf,
  fullTypeName,
  type IntStorage,
  type NumericArray,
  type Scalar,
  type ScalarType,
  type Storage,
  scalarType,
} from './types.ts';
export { enumMembers, fixedBytes, isHeldReversed, uuidText, uuidValue, withoutPadding } from './values.ts';
export type { FormatInfo, FunctionInfo, Vocabulary } from './vocabulary.ts';
