import { setFlagsFromString } from 'node:v8';

/**
 * V8 interprets a function until it has run often, and forgets one that has not run lately. Most of a query's path runs
 * once for each query, so the first few hundred would each take a millisecond longer.
 */
export function compileEagerly(): void {
  for (const flag of ['--always-sparkplug', '--no-lazy-feedback-allocation', '--no-flush-bytecode'])
    setFlagsFromString(flag);
}
