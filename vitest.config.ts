import { defineConfig } from 'vitest/config';
import { noSkips } from './tests/support/no-skips.ts';

export default defineConfig({
  ssr: { resolve: { conditions: ['source'] } },
  test: {
    chaiConfig: { truncateThreshold: 500 },
    include: ['{libs,services,tests}/**/*.test.ts'],
    globalSetup: ['tests/support/tools.ts'],
    reporters: process.env.CI ? ['default', noSkips] : ['default'],
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
  },
});
