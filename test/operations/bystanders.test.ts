import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import {
  connect,
  endsOfAMove,
  failOverAndResume,
  holdSlotOf,
  numbered,
  shareCluster,
} from '../support/real-cluster';
import { untilBlockedOn } from './leases';
import { withValues } from './scanning';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2, replicas: 1, nodeTimeoutMs: 60_000 });

test("a line break in a script's error gives no caller another's reply", async () => {
  const redis = await connect(cluster);
  await redis.mset('{a}:mine', 'mine', '{a}:yours', 'yours');
  const raised = redis.eval("error('bad: ' .. ARGV[1])", 1, 'a', 'one\r\n- two');
  const reads = [redis.get('{a}:mine'), redis.get('{a}:yours')];
  expect(await Promise.allSettled([raised, ...reads])).toMatchObject([
    { status: 'rejected' },
    { value: 'mine' },
    { value: 'yours' },
  ]);
});

test('an error of megabytes fails its own call alone', async () => {
  const redis = await connect(cluster);
  const refuse = redis.defineScript('return redis.error_reply("BAD " .. ARGV[1])');
  const calls = [refuse(['a'], ['x'.repeat(2 << 20)]), redis.incr('{a}:beside')];
  expect(await Promise.allSettled(calls)).toMatchObject([{ reason: { code: 'BAD' } }, { value: 1 }]);
});

test('a redirected pipeline that ends in wait holds up nobody while the pool is taken', async () => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  const { target } = await holdSlotOf(cluster, 'moving', []);
  const queue = (await cluster.ownerOf('a')) === target ? 'a' : 'b';
  const popped = redis.blpop(queue, 0);
  await untilBlockedOn(target);
  const [[count]] = await Promise.all([
    redis.pipeline().incr('moving').wait(0, 10).exec(),
    redis.incr('{moving}:other'),
  ]);
  await redis.rpush(queue, 'item');
  expect([count, await popped]).toEqual([1, [queue, 'item']]);
});

test('callers that watch without pause do not starve a blocking call', async () => {
  const redis = await connect(cluster, { pool: { max: 2 } });
  await redis.rpush('{a}:queue', 'item');
  let isOver = false;
  const watchers = numbered('{a}:watched', 5).map(async (key) => {
    while (!isOver) await redis.watch(key, (tx) => tx.multi().incr(key).exec());
  });
  const popped = redis.blpop('{a}:queue', 1).finally(() => (isOver = true));
  expect((await Promise.all([popped, ...watchers]))[0]).toEqual(['{a}:queue', 'item']);
});

test('a scan that is left withdraws what it asked of a frozen node, so close does not wait for it', async () => {
  const redis = await connect(cluster, { timeoutMs: Infinity });
  await redis.mset(withValues(numbered('key', 100)));
  const scan = redis.scanKeys({ count: 1 });
  const { target } = await endsOfAMove(cluster, (await scan.next()).value);
  await cluster.freeze(target);
  onTestFinished(() => cluster.thaw(target));
  for (let i = 0; i < 20; i++) expect((await scan.next()).done).toBe(false);
  await scan.return();
  await redis.close({ timeoutMs: 3_600_000 });
});

test('a wait on a primary that is demoted meanwhile gives a low count, and no error', async () => {
  const redis = await connect(cluster);
  const primary = await cluster.ownerOf('a');
  const waiting = redis.pipeline().set('{a}:waited', 1).wait(2, 3000).exec();
  await untilBlockedOn(primary);
  const [replica] = await cluster.replicasOf(primary);
  const [replies] = await Promise.all([waiting, failOverAndResume(cluster, replica)]);
  // Valkey lets the wait run out instead.
  expect(replies).toEqual(['OK', expect.toBeOneOf([0, 1])]);
});
