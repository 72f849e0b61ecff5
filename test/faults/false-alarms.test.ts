import { randomBytes } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { record, until } from '../support/observe';
import { SPIN, shareCluster } from '../support/real-cluster';
import { connectSteadily } from '../support/steady-client';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, nodeTimeoutMs: 15_000 });

const steadyClient = (options?) => connectSteadily(cluster, options);

const heldBack = (redis) => until(() => !redis.stats().nodes[cluster.seeds[0]].connected);

test('a 3 s script is waited for, by its own client and by another', async () => {
  const [redis, other] = [await steadyClient(), await steadyClient()];
  const calls = [redis.call('EVAL', SPIN, 0, 3000), redis.incr('script')];
  await heldBack(redis);
  calls.push(redis.incr('script'), other.incr('other'));
  expect(await Promise.all(calls)).toEqual([1, 1, 2, 1]);
});

test('so is a script that runs past busy-reply-threshold, while others are told BUSY', async () => {
  // The setting's first name, which every version knows.
  const threshold = (ms) => cluster.nodes[0].call('CONFIG', 'SET', 'lua-time-limit', ms);
  await threshold(100);
  onTestFinished(async () => void (await threshold(5000)));
  const [redis, other] = [await steadyClient(), await steadyClient()];
  const retries = record(other, 'retry');
  const script = redis.call('EVAL', SPIN, 0, 2500);
  await heldBack(redis);
  expect(await Promise.all([script, redis.incr('busy'), other.incr('told')])).toEqual([1, 1, 1]);
  expect(retries[0].reason).toBe('BUSY');
});

test('so is CLIENT PAUSE WRITE, also by a user who may not run scripts', async () => {
  const [node] = cluster.nodes;
  await node.call('ACL', 'SETUSER', 'plain', 'on', '>secret', '~*', '+@all', '-@scripting');
  const clients = [await steadyClient(), await steadyClient({ username: 'plain', password: 'secret' })];
  await node.call('CLIENT', 'PAUSE', 2500, 'WRITE');
  const writes = clients.map((redis, i) => redis.incr(`paused:${i}`));
  await heldBack(clients[0]);
  expect(await Promise.all(writes)).toEqual([1, 1]);
});

test('a 2 s stall of our own event loop fails no call whose reply has come, even past its deadline', async () => {
  const redis = await steadyClient();
  const calls = [redis.call('EVAL', SPIN, 0, 50), redis.with({ timeoutMs: 1000 }).incr('stall')];
  await nextTurn();
  await nextTurn();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
  expect(await Promise.all([...calls, redis.incr('stall')])).toEqual([1, 1, 2]);
});

test('100 MB go in and come out exactly, among other calls', async () => {
  const redis = await steadyClient({ buffers: true });
  const value = Buffer.alloc(100_000_000, randomBytes(65_537));
  const calls = [
    redis.set('large', value),
    redis.incr('beside'),
    redis.getdel('large'),
    redis.incr('beside'),
  ];
  const [stored, before, read, after] = await Promise.all(calls);
  expect([stored, before, value.equals(read), after]).toEqual(['OK', 1, true, 2]);
});

test('so do 100 MB of text whose characters straddle every chunk', async () => {
  const redis = await steadyClient();
  const text = 'aé€😀\r\n$'.repeat(7_700_000);
  await redis.set('text', text);
  expect(await redis.strlen('text')).toBe(Buffer.byteLength(text));
  expect((await redis.getdel('text')) === text).toBe(true);
});
