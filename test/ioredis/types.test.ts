import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';

test("ordinary ioredis code compiles, without ioredis's own types", () => {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const { stdout, status } = spawnSync(process.execPath, [tsc, '-p', import.meta.dirname, '--listFiles'], {
    encoding: 'utf8',
  });
  expect(stdout.split('\n').filter((line) => /error TS|node_modules\/ioredis/.test(line))).toEqual([]);
  expect(stdout).toContain('ordinary.ts');
  expect(status).toBe(0);
});
