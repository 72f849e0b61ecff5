import { describe, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf } from '../support/observe';
import { connect, endsOfAMove, shareCluster } from '../support/real-cluster';
import { connectWithOneLease, untilBlockedOn } from './leases';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

const push = (key) => ['RPUSH', key, 'item'];
const score = (key) => ['ZADD', key, 1, 'item'];
const append = (key) => ['XADD', key, '*', 'field', 'item'];
const group = (key) => ['XGROUP', 'CREATE', key, 'workers', '$', 'MKSTREAM'];

describe.each([
  { name: 'BRPOP', args: (key) => [key, `{${key}}:other`, 0], feed: push },
  { name: 'BLMOVE', args: (key) => [key, `{${key}}:taken`, 'LEFT', 'RIGHT', 0], feed: push },
  { name: 'BLMPOP', args: (key) => [0, 1, key, 'LEFT'], feed: push, since: 7 },
  { name: 'BZPOPMIN', args: (key) => [key, 0], feed: score },
  { name: 'XREAD', args: (key) => ['BLOCK', 0, 'STREAMS', key, '$'], feed: append, setUp: group },
  {
    name: 'XREADGROUP',
    args: (key) => ['GROUP', 'workers', 'me', 'BLOCK', 0, 'STREAMS', key, '>'],
    feed: append,
    setUp: group,
  },
])('$name', ({ name, args, feed, setUp, since = 6 }) => {
  async function block(redis, key, skip) {
    skip(Number.parseInt(cluster.server.version, 10) < since);
    if (setUp) await redis.call(...setUp(key));
    const reply = redis[name.toLowerCase()](...args(key));
    reply.catch(() => {});
    await untilBlockedOn(await cluster.ownerOf(key));
    return { reply };
  }

  test('follows its slot, and gets an item that arrived during the move', async ({ skip }) => {
    const key = `moving:${name}`;
    const [redis, producer] = [await connectWithOneLease(cluster, key), await connect(cluster)];
    const { reply } = await block(redis, key, skip);
    const { slot, target } = await endsOfAMove(cluster, key);
    const { release } = await cluster.holdSlot(slot, target, { move: setUp ? [key] : [] });
    await producer.call(...feed(key));
    await release();
    expect([await reply].flat(5)).toContain('item');
  });

  test('can be aborted, and leaves the next item and its lease to the next caller', async ({ skip }) => {
    const key = `aborted:${name}`;
    const redis = await connectWithOneLease(cluster, key);
    const controller = new AbortController();
    const { reply } = await block(redis.with({ signal: controller.signal }), key, skip);
    controller.abort();
    expect(await failureOf(reply)).toMatchObject({ code: 'ABORTED' });
    const owner = await cluster.ownerOf(key);
    await untilBlockedOn(owner, 0);
    const next = redis.call(name, ...args(key));
    await untilBlockedOn(owner);
    await redis.call(...feed(key));
    expect([await next].flat(5)).toContain('item');
  });
});

test('after a cut, XREAD from $ misses no entry, and BLPOP is unknown', async () => {
  const redis = await connect(cluster);
  const owner = await cluster.ownerOf('cut');
  const read = redis.call('XREAD', 'BLOCK', 0, 'STREAMS', 'cut', '$');
  const popped = failureOf(redis.blpop('{cut}:list', 0));
  await untilBlockedOn(owner, 2);
  await Promise.all([
    owner.call('CLIENT', 'KILL', 'USER', 'default'),
    owner.call('XADD', 'cut', '1-1', 'a', 'b'),
  ]);
  expect(await read).toEqual([['cut', [['1-1', ['a', 'b']]]]]);
  expect(await popped).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
});
