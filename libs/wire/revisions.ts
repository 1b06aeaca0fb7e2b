/** The revisions of ClickHouse's protocol that added something which we read or write. */
export const revisions = {
  clientInfo: 54032,
  serverTimeZone: 54058,
  quotaKey: 54060,
  timeZoneInType: 54337,
  displayName: 54372,
  versionPatch: 54401,
  lowCardinality: 54405,
  columnDefaults: 54410,
  writtenInProgress: 54420,
  settingsAsText: 54429,
  interserverSecret: 54441,
  openTelemetry: 54442,
  distributedDepth: 54448,
  queryStartTime: 54449,
  parallelReplicas: 54453,
  customSerialization: 54454,
  eventsInInsert: 54456,
  addendum: 54458,
  parameters: 54459,
  elapsedInProgress: 54460,
} as const;

/** A newer client steps down to this. Later revisions serve clusters, and add encodings that only save bytes. */
export const ownRevision = revisions.elapsedInProgress;
