/** The ways in which a query can be answered. On a cluster, either engine may run as the first of two stages. */
import type { Parameters } from './target.ts';

const allowing = (engine: 0 | 1, cubes: 0 | 1, cache: 0 | 1): Parameters => ({
  use_compiled_engine: `${engine}`,
  use_cubes: `${cubes}`,
  use_result_cache: `${cache}`,
});

export const rawRoutes = { kernel: allowing(0, 0, 0), compiled: allowing(1, 0, 0) };
export const cubeRoutes = { 'cube on the kernel': allowing(0, 1, 0), cube: allowing(1, 1, 0) };
export const cacheRoute = allowing(1, 1, 1);
