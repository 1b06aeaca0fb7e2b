export { givenTable } from './columns/given.ts';
export { CompiledEngine, type EngineOptions, type RunOptions } from './engine.ts';
export type { RunSubquery } from './joins/results.ts';
export type { Plan } from './plan/plan.ts';
export { type Answer, TooManyValues } from './result/finish.ts';
export { Located, type RowPlace } from './rows/late.ts';
