import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'tsup';
import { afterAll, beforeAll, expect } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { findServer } from '../../src/testing/find-server';

/** Bundles the command once for the file, since compiling it at each start would take most of the time. */
export function useCommand(env: Record<string, string> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'slotwise-command-'));
  const entry = { main: 'src/cli/main.ts' };
  beforeAll(() =>
    build({ entry, outDir: folder, format: 'cjs', noExternal: [/./], config: false, silent: true }),
  );
  afterAll(() => rmSync(folder, { recursive: true }));

  function start(args: unknown[], more: Record<string, string> = {}) {
    const options = { env: { ...process.env, ...env, ...more } };
    const running = promisify(execFile)(
      process.execPath,
      [join(folder, 'main.cjs'), ...args.map(String)],
      options,
    );
    const ended = running
      .catch((failure) => failure)
      .then(({ code = 0, signal, stdout, stderr }) => ({
        status: signal ?? code,
        stdout: stdout as string,
        stderr: stderr as string,
      }));
    return { child: running.child, ended };
  }
  const run = (...args: unknown[]) => start(args).ended;
  /** Expects success, and gives the JSON. */
  async function slotwise(...args: unknown[]) {
    const { status, stdout, stderr } = await run(...args, '--json');
    expect(status, stderr + stdout).toBe(0);
    return JSON.parse(stdout);
  }
  return { folder, start, run, slotwise };
}

export async function expectRedisCliToApprove(seed: string, env: Record<string, string> = {}): Promise<void> {
  const program = join(dirname(findServer(undefined)), 'redis-cli');
  const args = ['--cluster', 'check', seed, '--cluster-search-multiple-owners'];
  const { stdout } = await promisify(execFile)(program, args, { env: { ...process.env, ...env } });
  expect(stdout).toContain('All nodes agree');
  expect(stdout).toContain('All 16384 slots covered');
  expect(stdout).not.toMatch(/WARNING|ERR/);
}

/** Leaves the servers running, each empty and alone. */
export async function disband({ nodes }: TestCluster): Promise<void> {
  for (const node of nodes) {
    if (String(await node.call('ROLE')).startsWith('master')) await node.call('FLUSHALL');
    await node.call('CLUSTER', 'RESET', 'SOFT');
  }
}
