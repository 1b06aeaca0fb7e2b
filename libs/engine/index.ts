export { givenTable } from './columns/given.ts';
export { CompiledEngine, type EngineOptions } from './engine.ts';
export { explainPlan } from './plan/explain.ts';
export type { Plan } from './plan/plan.ts';
export { type Answer, TooManyValues } from './result/finish.ts';
