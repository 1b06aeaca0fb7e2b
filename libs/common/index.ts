export { batched } from './batch.ts';
export type { Peeked } from './bytes.ts';
export { type Bytes, peek, prepend, untilAborted } from './bytes.ts';
export { asQueryError, type ErrorJson, type ErrorName, invariant, present, QueryError } from './errors.ts';
export { groupBy } from './group-by.ts';
export { log } from './log.ts';
export { memoize, memoizeAsync } from './memo.ts';
export { Progress, progressOf, type ReadCounts, withProgress } from './progress.ts';
export { onceAborted, settleAll, unlessAborted } from './promises.ts';
