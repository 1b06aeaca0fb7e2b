export { allowedFormat, kernelSystemTables, refusal, tableEngines, tableSettings } from './allow-lists.ts';
export { type BoundQuery, bindQuery, selectAllFrom } from './bind.ts';
export { checkStandalone, isKernelDatabase } from './check-call.ts';
export { isClockCall } from './clock.ts';
export { type Constant, Constants, isPlainMember, listItems } from './constants.ts';
export { guardedQuery } from './decimal-sums.ts';
export { visitDeep } from './deep.ts';
export { anyFieldType, Describer, type ResultColumn, type TypeOf } from './describe.ts';
export type * from './fragments.ts';
export { meaningfulSetting } from './meaning.ts';
export {
  allTables,
  displayName,
  findTable,
  findTableById,
  isTemporaryDatabase,
  type Namespace,
  requireDatabase,
  requireTable,
} from './names.ts';
export * from './outcomes.ts';
export {
  type AggregateCall,
  callsIn,
  distinct,
  outlineOf,
  type PlainAggregate,
  plainAggregate,
  substitution,
} from './outline.ts';
export { pruneParts } from './prune.ts';
export { columnsOf, Declined, decline, isPure, isPureCall, orReason, Resolver, unlessDeclined } from './resolve.ts';
export {
  findSetting,
  isOn,
  kernelSettings,
  settingText,
  statementSettings,
  wholeNumber,
} from './settings.ts';
export { type Split, splitQuery, tableToShare } from './split.ts';
export { createStatement, databaseEngine, inlineTable, isSystemTable } from './system-tables.ts';
