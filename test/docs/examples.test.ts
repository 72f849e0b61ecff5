import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { test, vi } from 'vitest';

const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

// The examples' tsconfig points `slotwise` at src, so they run today's code and need no build.
const env = { ...process.env, TSX_TSCONFIG_PATH: join(EXAMPLES, 'tsconfig.json') };

// An example mostly waits for its cluster to form. More at once would crowd out the other test files.
vi.setConfig({ maxConcurrency: 3 });

// Each example checks its own results, and exits with an error if one is wrong.
test.concurrent.for(readdirSync(EXAMPLES).filter((name) => name.endsWith('.ts')))(
  'examples/%s passes its own checks and exits by itself',
  async (name, { expect, signal }) => {
    const options = { cwd: EXAMPLES, env, signal };
    const ran = await promisify(execFile)(process.execPath, ['--import', 'tsx', name], options).catch(
      (error) => expect.fail(`${error.message}\n${error.stdout}`),
    );
    expect(ran.stderr).toBe('');
    expect(ran.stdout).toMatch(/^[^\r]+\n$/);
  },
);
