import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('valid calls compile with the right reply types, and wrong ones do not', {
  timeout: 120_000,
}, async () => {
  const tsc = fileURLToPath(new URL('../../node_modules/typescript/bin/tsc', import.meta.url));
  const project = fileURLToPath(new URL('.', import.meta.url));
  const result = await promisify(execFile)(process.execPath, [tsc, '-p', project]).catch((error) => error);
  expect(result.stdout).toBe('');
  expect(result).not.toBeInstanceOf(Error);
});
