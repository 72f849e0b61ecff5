import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';

let root: string;

beforeEach(() => {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'scripts-')));
});
afterEach(() => rmSync(root, { recursive: true }));

function write(path, text) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), text, { mode: 0o755 });
}

function checkImports() {
  const args = ['--import', 'tsx', 'scripts/check-imports.ts', root];
  const { status, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  return { status, faults: stderr.replaceAll(`${root}/`, '').trim().split('\n') };
}

test('the import check names each circle, unless an import of types closes it', () => {
  write('base/a.ts', "import { b } from './b';");
  write('base/b.ts', "import { a } from './a';");
  write('cache/a.ts', "import './inner';");
  write('cache/inner/index.ts', "export * from './b';");
  write('cache/inner/b.ts', "import { a, type A } from '../a';");
  write('nodes/a.ts', "import './b'; import './c';");
  write('nodes/b.ts', "import type { A } from './a'; import './c';");
  write('nodes/c.ts', "export type { A } from './a';");

  expect(checkImports()).toEqual({
    status: 1,
    faults: [
      'A circle of imports: base/a.ts -> base/b.ts -> base/a.ts',
      'A circle of imports: cache/a.ts -> cache/inner/index.ts -> cache/inner/b.ts -> cache/a.ts',
    ],
  });
});

test('the import check names each import that runs the wrong way, and no other', () => {
  write('base/up.ts', "import type { A } from '../routing/a';");
  write('protocol/fine.ts', "import 'redis-parser'; import '../base/up'; import './other';");
  write('routing/parser.ts', "await import('redis-parser/lib/parser');");
  write('index.ts', "export * from './client/a'; export * from './testing';");
  write('stray/a.ts', '');
  const { status, faults } = checkImports();

  expect(status).toBe(1);
  expect(faults).toEqual([
    'base/up.ts: base may not import ../routing/a',
    'index.ts: index may not import ./testing',
    'routing/parser.ts: only protocol may import redis-parser/lib/parser',
    'stray/a.ts: stray has no place in the order of layers',
  ]);
});

describe('on a fresh clone whose PATH holds only stand-ins', () => {
  const program = (path, body) => write(path, `#!/bin/sh\n${body}\n`);
  const launch = (...args) =>
    spawnSync(process.execPath, [join(root, 'scripts/launch.mjs'), ...args], {
      env: { PATH: join(root, 'bin') },
      encoding: 'utf8',
    });

  beforeEach(() => {
    cpSync('scripts', join(root, 'scripts'), { recursive: true });
    write('package.json', '{ "devDependencies": { "vitest": "4" } }');
    program('packages/.bin/vitest', 'echo "$SLOTWISE_SERVER $*"; exit 3');
    write('packages/vitest/package.json', '{}');
    program('bin/npm', '/bin/cp -R packages node_modules');
  });

  test('the tests install the packages and a server once, and pass on arguments and status', () => {
    program('server/redis-8.8/bin/redis-server', 'exit 0');
    program('bin/conda', '[ "$1" = --version ] || { echo "$*"; /bin/cp -R server .servers; }');
    const stdout = `${root}/.servers/redis-8.8/bin/redis-server run a.test.ts\n`;

    const first = launch('test', 'a.test.ts');
    expect(first).toMatchObject({ status: 3, stdout });
    expect(first.stderr).toMatch(/Installing the npm packages.*--channel conda-forge redis-server=8.8/s);
    expect(launch('test', 'a.test.ts')).toMatchObject({ status: 3, stdout, stderr: '' });
  });

  test('a server on the PATH serves when conda fails', () => {
    program('bin/conda', '[ "$1" = --version ]');
    program('bin/valkey-server', 'exit 0');
    expect(launch('test').stdout).toBe('valkey-server run\n');
  });

  test('with no way to get a server, it stops with the command to run', () => {
    expect(launch('test')).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/install redis/),
    });
  });
});
