import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import {
  connect,
  connectionsNamed,
  endsOfAMove,
  holdSlotOf,
  infoCount,
  numbered,
  shareCluster,
} from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

async function untilBlocked(key, count = 1) {
  const owner = await cluster.ownerOf(key);
  await until(async () => (await infoCount(owner, 'blocked_clients:')) === count);
}

test('a blocked command does not hold up others on its node, or on its key', async () => {
  const redis = await connect(cluster);
  const popped = redis.blpop('jobs', 0);
  const read = redis.call('XREAD', 'BLOCK', 0, 'STREAMS', '{jobs}stream', '$');
  await untilBlocked('jobs', 2);
  await redis.rpush('jobs', 'one');
  await redis.call('XADD', '{jobs}stream', '1-1', 'a', 'b');
  expect(await popped).toEqual(['jobs', 'one']);
  expect(await read).toEqual([['{jobs}stream', [['1-1', ['a', 'b']]]]]);
});

test('its own wait is added to its deadline', async () => {
  const redis = await connect(cluster);
  expect(await redis.with({ timeoutMs: 1200 }).blpop('empty', 1.3)).toBeNull();
});

test('leases are reused', async () => {
  const redis = await connect(cluster, { name: 'leasing' });
  await redis.rpush('reuse', numbered('item', 20));
  for (const item of numbered('item', 20)) expect(await redis.blpop('reuse', 1)).toEqual(['reuse', item]);
  expect(await connectionsNamed([await cluster.ownerOf('reuse')], 'leasing')).toHaveLength(2);
});

test('an idle lease is closed', async () => {
  const redis = await connect(cluster, { name: 'idling', pool: { idleMs: 100 } });
  const owner = await cluster.ownerOf('idle');
  const count = async () => (await connectionsNamed([owner], 'idling')).length;
  const popped = redis.blpop('idle', 0);
  await untilBlocked('idle');
  expect(await count()).toBe(2);
  await Promise.all([popped, redis.rpush('idle', 'item')]);
  await until(async () => (await count()) === 1);
});

test('waiting for a lease is bounded by timeoutMs alone, and the error names pool.max', async () => {
  const redis = await connect(cluster, { pool: { max: 1 } });
  const first = redis.blpop('scarce', 0);
  const patient = redis.blpop('scarce', 0);
  const error = await failureOf(redis.with({ timeoutMs: 100 }).blpop('scarce', 0));
  expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
  expect(error.message).toContain('pool.max');
  await redis.rpush('scarce', 'a', 'b', 'c');
  expect([(await first)[1], (await patient)[1]]).toEqual(['a', 'b']);
  expect(await redis.lrange('scarce', 0, -1)).toEqual(['c']);
});

test.for(['ABORTED', 'CLOSED'])('one that is %s swallows no later item', async (code) => {
  const [redis, other] = [await connect(cluster), await connect(cluster)];
  const controller = new AbortController();
  const popped = failureOf(redis.with({ signal: controller.signal }).blpop(code, 0));
  await untilBlocked(code);
  await (code === 'CLOSED' ? redis.close() : controller.abort());
  expect(await popped).toMatchObject({ code, outcome: 'not-applied' });
  await other.rpush(code, 'item');
  expect(await other.llen(code)).toBe(1);
});

test('an item that races an abort is either delivered or left on the list', async () => {
  const redis = await connect(cluster);
  for (const [round, key] of numbered('race', 30).entries()) {
    const controller = new AbortController();
    const popped = redis
      .with({ signal: controller.signal })
      .blpop(key, 0)
      .catch(() => null);
    await sleep(round % 3);
    const pushed = redis.rpush(key, 'item');
    if (round % 2) await sleep(0);
    controller.abort();
    await pushed;
    expect(((await popped) ? 1 : 0) + (await redis.llen(key))).toBe(1);
  }
});

test('follows its slot to another node', async () => {
  const redis = await connect(cluster);
  const popped = redis.blpop('follows', 0);
  await untilBlocked('follows');
  const { slot, target } = await endsOfAMove(cluster, 'follows');
  await cluster.moveSlots([slot], target);
  await redis.rpush('follows', 'item');
  expect(await popped).toEqual(['follows', 'item']);
});

test('follows ASK on its lease', async () => {
  const redis = await connect(cluster);
  await redis.rpush('asked', 'item');
  await holdSlotOf(cluster, 'asked', ['asked']);
  expect(await redis.blpop('asked', 1)).toEqual(['asked', 'item']);
});

test('ends with null, not an error, when its slot moves late in its wait', async () => {
  const redis = await connect(cluster);
  const { slot, target } = await endsOfAMove(cluster, 'late');
  const popped = redis
    .with({ timeoutMs: 1200 })
    .blpop('late', 2.2)
    .catch((error) => error);
  await untilBlocked('late');
  // Past timeoutMs, so that a wait which began afresh on the new node would miss the deadline.
  await sleep(1300);
  await cluster.moveSlots([slot], target);
  expect(await popped).toBeNull();
});

test('in a pipeline it keeps its place between the commands around it', async () => {
  const redis = await connect(cluster);
  const replies = await redis.pipeline().rpush('piped', 'a').blpop('piped', 1).llen('piped').exec();
  expect(replies).toEqual([1, ['piped', 'a'], 0]);
});
