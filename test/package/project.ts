import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect } from 'vitest';
import { ROOT } from '../../scripts/programs.mjs';

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

export const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => path !== './package.json')
  .map((path) => `slotwise${path.slice(1)}`);

// npm hands its settings and its own programs down through the environment. A user's shell has neither.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD$|NODE_PATH$|NODE_ENV$)/.test(name)),
);

/** Gives what the program printed, and fails the test with that if it does not succeed. */
export async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) =>
    expect.fail(`${error.message}\n${error.stdout}`),
  );
  return stdout;
}

/** A folder outside the checkout, which lasts until the file's tests end. */
export function scratchFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'slotwise-package-')));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A user's project that holds the programs in `consumer`, and has nothing installed yet. */
export function newProject() {
  const folder = scratchFolder();
  cpSync(join(import.meta.dirname, 'consumer'), folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  return {
    folder,
    install: (...packages: string[]) =>
      run(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages),
  };
}

/** Packages at the versions that the other tests use. */
export const asTested = (...names: string[]) =>
  names.map((name) => `${name}@${manifest.devDependencies[name]}`);
