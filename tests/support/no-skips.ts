import type { Reporter } from 'vitest/node';

/** Fails a run in which any test was skipped. */
export const noSkips: Reporter = {
  onTestRunEnd(modules) {
    for (const test of modules.flatMap((module) => [...module.children.allTests('skipped')])) {
      console.error(`Skipped, which in CI is a failure: ${test.fullName}`);
      process.exitCode = 1;
    }
  },
};
