export { type Bytes, peek, prepend } from './bytes.ts';
export { type ErrorName, invariant, present, QueryError } from './errors.ts';
export { memoize, memoizeAsync } from './memo.ts';
export { settleAll } from './promises.ts';
