import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { beforeAll, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1 });

// It is bundled because a TypeScript loader need not work in such a process.
let program: string;
beforeAll(async () => {
  const folder = await mkdtemp(join(tmpdir(), 'slotwise-hardened-'));
  program = join(folder, 'program.mjs');
  await build({
    entryPoints: [fileURLToPath(new URL('hardened.ts', import.meta.url))],
    outfile: program,
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: {
      js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);",
    },
  });
  return () => rm(folder, { recursive: true });
});

test.for([
  ['frozen prototypes', [], 'freeze'],
  ['--disable-proto=throw', ['--disable-proto=throw'], ''],
  ['--frozen-intrinsics', ['--frozen-intrinsics'], ''],
] as const)(
  'with %s, any field name can be read and errors stay with their calls',
  async ([, flags, how]) => {
    const args = [...flags, program, cluster.url, how];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 60_000 });
    expect(JSON.parse(stdout)).toEqual({
      records: [
        'true constructor,constructor toString,toString __proto__,__proto__ hasOwnProperty,hasOwnProperty plain,plain',
      ],
      errors: ['WRONGTYPE', 'WRONGTYPE', 'WRONGTYPE', 'WRONGTYPE', 'ERR', 'ERR', 'OK'],
    });
  },
);
