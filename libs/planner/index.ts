export { aliasTarget, checkNesting, filterByName, mergedTables, resolveAlias } from './aliases.ts';
export {
  allowedFormat,
  kernelSystemTables,
  refusal,
  tableFunctions,
} from './allow-lists.ts';
export { applySettings, foldLimitSettings } from './apply-settings.ts';
export { type BoundQuery, bindQuery, selectAllFrom } from './bind.ts';
export { checkStandalone, isKernelDatabase } from './check-call.ts';
export { atTime, atTimeThroughout, isClockCall, mayReadClock } from './clock.ts';
export { castTo, named } from './conform.ts';
export { Constants, isPlainMember, listItems } from './constants.ts';
export { guardDecimalSums } from './decimal-sums.ts';
export { mapDeep, visitDeep } from './deep.ts';
export { anyFieldType, Describer, type ResultColumn, type TypeOf } from './describe.ts';
export { clusterTarget } from './expand.ts';
export { fileSource } from './file-source.ts';
export { unlessDeclinedNow } from './flatten.ts';
export { countsLimitedRows } from './formats.ts';
export type * from './fragments.ts';
export { guardedQuery, unguardedOf } from './guards.ts';
export { fragmentFor } from './inner-fragment.ts';
export { dictionaryQuery, kernelDictionary } from './lookups.ts';
export { insertedDatabase, markAs } from './marks.ts';
export { meaningfulSetting, meaningfulSettingOf } from './meaning.ts';
export { nameIn, tableNamed } from './name-arguments.ts';
export {
  allTables,
  displayName,
  findCube,
  findTable,
  findTableById,
  isCube,
  isTemporaryDatabase,
  type Namespace,
  refuseCube,
  requireCube,
  requireDatabase,
  requireTable,
} from './names.ts';
export * from './outcomes.ts';
export {
  type AggregateCall,
  type Clauses,
  callsIn,
  checkClauses,
  clausesOf,
  distinct,
  outlineOf,
  type PlainAggregate,
  plainAggregate,
  substitution,
  withoutLiterals,
} from './outline.ts';
export { ParameterValues } from './parameter-values.ts';
export { mapParameters, parametersIn, unsetParameter } from './parameters.ts';
export { withPartNames } from './part-column.ts';
export { selectParts } from './part-tree.ts';
export type { Constant } from './plain-constants.ts';
export { pruneParts } from './prune.ts';
export { qualifyLookup, qualifyNames } from './qualify.ts';
export {
  columnsOf,
  Declined,
  decline,
  isPure,
  isPureCall,
  orReason,
  Resolver,
  storedNames,
  unlessDeclined,
} from './resolve.ts';
export { checkOrderIsOpen, checkRowOrderIsOpen, checkSharesKeepOrder } from './row-order.ts';
export {
  customSettings,
  ownSettings,
  resultSettings,
  rewrittenSettings,
  settingsWithoutEffect,
  shownDefaults,
  statementSettings,
} from './setting-lists.ts';
export {
  changesNothing,
  findSetting,
  isOn,
  kernelSettings,
  ownerOf,
  settingState,
  settingText,
  wholeNumber,
} from './settings.ts';
export { expectReuse, isComparing, type Lifted, liftConstants, withConstants } from './shape.ts';
export { type Split, splitQuery, structureOf, tableToShare, targetOf } from './split.ts';
export { intoPlainAggregates, stagePrefix, stagesOf, stateStem } from './stages.ts';
export {
  columnOf,
  columnParts,
  isProjection,
  readsOf,
  renumbered,
  type Star,
  type StarTable,
  starOf,
  starOver,
  tableAlias,
  tablesIn,
  tablesOfStar,
} from './star.ts';
export { nothingRead, together } from './statistics.ts';
export { cubeDefinitionOf, dictionaryOf, firstSource, relationKeywords, viewOf, viewsFedBy } from './stored-views.ts';
export {
  awaitedSystemTable,
  databaseEngine,
  type InlineValue,
  inlineTable,
  isSystemDatabase,
  systemDatabases,
  systemSource,
  withoutInlineRows,
} from './system-tables.ts';
export { tableFiltersOf } from './table-filters.ts';
export { varyingColumns } from './varying-columns.ts';
