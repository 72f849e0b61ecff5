import { defineConfig } from 'vitest/config';
import { installedServer } from './scripts/servers.mjs';

/** What these find does not depend on the server, so the matrix runs them once. */
const ONCE = [
  'test/admin/{agreement,plan}.test.ts',
  'test/{bad-servers,base,docs,growth,hosted}/*.test.ts',
  'test/commands/{expand,spec}.test.ts',
  'test/explore/{checks,plans}.test.ts',
  'test/protocol/{replies,resp3}.test.ts',
  'test/routing/{key-locks,order,shard-ids,scripted,server-words}.test.ts',
  'test/stores/*.test.ts',
];

/** These hold many clients to a promised time, so no other test may compete with them for the cores. */
const ALONE = ['test/identity/isolation.test.ts'];

/** These build and install the package, and have a command of their own: `npm run test:package`. */
const PACKAGE = 'test/package/**';

export default defineConfig({
  test: {
    env: { SLOTWISE_SERVER: installedServer() ?? '' },
    testTimeout: 90_000,
    hookTimeout: 90_000,
    // Tests mostly wait on servers, so more workers than cores pays.
    maxWorkers: 4,
    projects: [
      {
        extends: true,
        test: { name: 'server', include: ['test/**/*.test.ts'], exclude: [...ONCE, ...ALONE, PACKAGE] },
      },
      { extends: true, test: { name: 'server-alone', include: ALONE, sequence: { groupOrder: 1 } } },
      {
        extends: true,
        test: {
          name: 'once',
          include: ONCE,
          typecheck: {
            enabled: true,
            include: ['test/**/*.test-d.ts'],
            tsconfig: 'test/commands/tsconfig.json',
          },
        },
      },
    ],
  },
});
