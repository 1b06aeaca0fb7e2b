export { type ErrorName, invariant, present, QueryError } from './errors.ts';
