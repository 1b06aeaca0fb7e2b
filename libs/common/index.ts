export { batched } from './batch.ts';
export { type Bytes, peek, prepend, untilAborted } from './bytes.ts';
export { type ErrorName, invariant, present, QueryError } from './errors.ts';
export { memoize, memoizeAsync } from './memo.ts';
export { settleAll, unlessAborted } from './promises.ts';
