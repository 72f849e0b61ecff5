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

test('the import check names each import that runs the wrong way, and no other', () => {
  write('base/up.ts', "import type { A } from '../routing/a';");
  write('protocol/fine.ts', "import 'redis-parser'; import '../base/up'; import './other';");
  write('routing/parser.ts', "await import('redis-parser/lib/parser');");
  write('index.ts', "export * from './client/a'; export * from './testing';");
  write('stray/a.ts', '');
  const args = ['--import', 'tsx', 'scripts/check-imports.ts', root];
  const { status, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });

  expect(status).toBe(1);
  expect(stderr.replaceAll(`${root}/`, '').trim().split('\n')).toEqual([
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
