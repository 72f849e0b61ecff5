import { defineConfig } from 'vitest/config';
import { installedServer } from './scripts/servers.mjs';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    env: { SLOTWISE_SERVER: installedServer() ?? '' },
    testTimeout: 90_000,
    hookTimeout: 90_000,
    // Tests mostly wait on servers, so more workers than cores pays.
    maxWorkers: 4,
  },
});
