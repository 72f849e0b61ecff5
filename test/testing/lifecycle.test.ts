import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { startCluster } from '../../src/testing';
import { processState } from '../../src/testing/process-state';
import { BUS_OFFSET } from '../../src/testing/server-config';

vi.mock('node:crypto', async (original) => {
  const crypto = await original();
  return { ...crypto, randomInt: vi.fn(crypto.randomInt) };
});

const scratch = mkdtempSync(join(tmpdir(), 'lifecycle-'));
const newFolder = () => mkdtempSync(join(scratch, 'tmp-'));
const leftIn = (folder) => readdirSync(folder).filter((name) => name.startsWith('slotwise-'));

/** An orphan that has died stays listed, as a zombie, until something reaps it. */
const isRunning = (pid) => !['', 'Z'].includes(processState(pid));

afterEach(() => vi.unstubAllEnvs());
afterAll(() => rmSync(scratch, { recursive: true }));

test.concurrent.for(['stop', 'exit', 'throw', 'SIGINT', 'SIGTERM', 'SIGKILL'])(
  'leaves no process or file, even of a frozen node, after %s',
  async (ending, { expect }) => {
    const folder = newFolder();
    const script = fileURLToPath(new URL('abandon-cluster.ts', import.meta.url));
    const env = { ...process.env, TMPDIR: folder, TSX_DISABLE_CACHE: '1' };
    const child = spawn(process.execPath, ['--import', 'tsx', script], { env, detached: true });
    const pids = JSON.parse(await once(child.stdout, 'data'));
    expect(pids.filter(isRunning)).toHaveLength(2);
    expect(leftIn(folder)).toHaveLength(1);

    child.stdin.write(ending);
    const [, signal] = await once(child, 'exit');
    expect(signal).toBe(ending.startsWith('SIG') ? ending : null);
    await expect.poll(() => [...pids.filter(isRunning), ...leftIn(folder)], { timeout: 10_000 }).toEqual([]);
  },
);

test('a failed start quotes the server and leaves nothing', async () => {
  const folder = newFolder();
  vi.stubEnv('TMPDIR', folder);
  await expect(startCluster({ config: { 'no-such-setting': 1 } })).rejects.toMatchObject({
    code: 'SERVER_FAILED',
    message: expect.stringContaining('no-such-setting'),
  });
  expect(leftIn(folder)).toEqual([]);
});

test('tries other ports when a port or a bus port is taken, and stops twice', async () => {
  const taken = createServer().on('error', () => listen());
  const listen = () => taken.listen(randomInt(22_000, 32_000), '127.0.0.1');
  await new Promise((resolve) => listen().on('listening', resolve));
  const connections = vi.fn();
  taken.on('connection', connections);
  const { port } = taken.address();
  randomInt.mockReturnValueOnce(port - BUS_OFFSET).mockReturnValueOnce(port);

  const cluster = await startCluster({ primaries: 1 });
  const [node] = cluster.nodes;
  expect([port, port - BUS_OFFSET]).not.toContain(node.port);
  expect(await node.call('SET', 'a', 1)).toBe('OK');
  expect(connections).not.toHaveBeenCalled();
  taken.close();

  await Promise.all([cluster.stop(), cluster[Symbol.asyncDispose]()]);
  expect(isRunning(node.pid)).toBe(false);
  await expect(cluster.addNode()).rejects.toMatchObject({ code: 'CLOSED' });
});

test('the port of a killed node is given to no other cluster', async () => {
  await using first = await startCluster({ primaries: 1 });
  const [node] = first.nodes;
  await first.kill(node);
  randomInt.mockReturnValueOnce(node.port);
  await using second = await startCluster({ primaries: 1 });
  expect(second.nodes[0].port).not.toBe(node.port);
  await first.restart(node);
  expect(await node.call('PING')).toBe('PONG');
});

test('says where it looked for a missing server', async () => {
  await expect(startCluster({ server: scratch })).rejects.toThrow(/The server option is .* not a program/);
  vi.stubEnv('SLOTWISE_SERVER', 'no-such-server');
  await expect(startCluster()).rejects.toThrow(/SLOTWISE_SERVER is "no-such-server"/);
  vi.stubEnv('SLOTWISE_SERVER', '');
  vi.stubEnv('PATH', scratch);
  await expect(startCluster()).rejects.toThrow(/Neither redis-server nor valkey-server is on the PATH/);
});

test.each([
  [3, /Options must be an object/],
  [{ masters: 3 }, /Unknown option "masters".* of primaries, /],
  [{ primaries: 0 }, /option primaries must be an integer from 1/],
  [{ replicas: '1' }, /option replicas must be/],
  [{ config: { appendonly: true } }, /option config .* strings and numbers/],
  [{ tls: { name: ['a'] } }, /Did you mean "tls.names"/],
  [{ config: { Port: 7000 } }, /cannot set port/],
  [{ config: { requirepass: 'x' } }, /use the password option/],
  [{ config: { 'a\nport': 1 } }, /not the name of a setting/],
])('refuses the options %j', async (options, message) => {
  await expect(startCluster(options)).rejects.toMatchObject({
    code: 'INVALID_ARGUMENT',
    message: expect.stringMatching(message),
  });
});
