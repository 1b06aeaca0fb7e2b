import type { Parameters } from './target.ts';

/** Each query is tried on both engines. On a cluster, either may run as the first of two stages. */
export const routes: Readonly<Record<string, Parameters>> = {
  kernel: { use_compiled_engine: '0', use_result_cache: '0' },
  compiled: { use_compiled_engine: '1', use_result_cache: '0' },
};
