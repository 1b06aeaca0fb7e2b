export { CompiledEngine, type EngineOptions } from './engine.ts';
export type { Answer } from './result/finish.ts';
