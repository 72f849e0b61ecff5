import { describe, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until, watchSettling } from '../support/observe';
import { connect, holdSlotOf, resetCounts, shareCluster, timesRun } from '../support/real-cluster';
import { eventually, isHit, warm } from './caching';
import { connectWithTaps } from './taps';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2, nodeTimeoutMs: 15_000 });

describe('keys that share a hash tag are of one moment', () => {
  test.for([
    ['tagged keys', ['{a}debit', '{a}credit'], {}],
    ['a key that is the tag of another', ['b', '{b}x'], {}],
    ['a tag in keyPrefix, with buffers', ['debit', 'credit'], { keyPrefix: '{c}:', buffers: true }],
    ['binary and repeated keys', [Buffer.from('{d}\xff', 'latin1'), '{d}x', Buffer.from('{d}x')], {}],
  ] as const)('under a stream of writes: %s', async ([, keys, options]) => {
    const [redis, writer] = [
      await connect(cluster, { cache: true, ...options }),
      await connect(cluster, options),
    ];
    const writes = (async () => {
      for (let n = 0; n < 300; n++) await writer.mset(new Map(keys.map((key) => [key, n])));
    })();
    const isOver = watchSettling(writes);
    let torn = 0;
    const read = async () => {
      while (!isOver()) {
        await redis.get(keys[0]);
        const [, ...values] = await redis.mget('elsewhere', ...keys);
        if (new Set(values.map(String)).size > 1) torn++;
        await new Promise(setImmediate);
      }
    };
    await Promise.all([writes, read(), read()]);
    expect(torn).toBe(0);
  });

  test('when they were stored at different times, and the invalidation is late', async () => {
    const { redis, node, tap } = await connectWithTaps(cluster, '{late}');
    await node.call('MSET', '{late}a', 1, '{late}b', 1);
    await warm(redis, () => redis.get('{late}a'));
    (await tap('tracked')).pause();
    await node.call('MSET', '{late}a', 2, '{late}b', 2);
    expect(await redis.get('{late}b')).toBe('2');
    expect(await redis.mget('{late}a', '{late}b')).toEqual(['2', '2']);
  });

  test('in a half-migrated slot, where it waits', async () => {
    const redis = await connect(cluster, { cache: true });
    await redis.mset({ '{half}a': 1, '{half}b': 1 });
    const { release } = await holdSlotOf(cluster, '{half}a', ['{half}a']);
    const retries = record(redis, 'retry');
    const reading = redis.mget('{half}a', '{half}b');
    const isSettled = watchSettling(reading);
    await until(() => isSettled() || retries.length > 1);
    expect(isSettled()).toBe(false);
    expect(await redis.get('{half}b')).toBe('1');
    const late = await failureOf(redis.with({ timeoutMs: 100 }).mget('{half}b', 'other', '{half}a'));
    expect(late.failures.map(({ index }) => index)).toEqual(expect.arrayContaining([0, 2]));
    await release();
    expect(await reading).toEqual(['1', '1']);
  });
});

describe('an mget of keys that share a hash tag', () => {
  test('is served from memory, beside others that overlap it, until any of its keys changes', async () => {
    const [redis, other] = [await connect(cluster, { cache: true }), await connect(cluster)];
    await other.mset({ '{m}a': 'a', '{m}b': 'b', '{m}c': 'c' });
    await other.rpush('{m}list', 'x');
    const first = () => redis.mget('{m}a', '{m}b', '{m}list', '{m}a');
    const second = () => redis.mget('{m}b', '{m}c');
    expect(await warm(redis, () => Promise.all([first(), second()]))).toEqual([
      ['a', 'b', null, 'a'],
      ['b', 'c'],
    ]);
    expect(isHit(redis, () => redis.get('{m}c'))).toBe(true);
    expect((await failureOf(redis.get('{m}list'))).code).toBe('WRONGTYPE');
    await other.set('{m}c', 'new');
    await eventually(() => redis.get('{m}c')).toBe('new');
    expect(await second()).toEqual(['b', 'new']);
    await other.set('{m}list', 'text');
    await eventually(first).toEqual(['a', 'b', 'text', 'a']);
  });

  test('sees an own write to any of them, awaited or not', async () => {
    const redis = await connect(cluster, { cache: true });
    const read = () => redis.mget('{own}a', '{own}b');
    const replies = await Promise.all([read(), redis.set('{own}b', 1), read()]);
    expect([...replies, await read()]).toEqual([[null, null], 'OK', [null, '1'], [null, '1']]);
  });

  test('is one request for concurrent callers, and takes no more room for being read again', async () => {
    const redis = await connect(cluster, { cache: true });
    await redis.mset({ '{r}a': 1, '{r}b': 1 });
    const read = () => redis.mget('{r}a', '{r}b');
    await resetCounts(cluster);
    await Promise.all([read(), read(), read()]);
    expect(await timesRun(cluster.nodes, 'mget')).toBe(1);
    await warm(redis, read);
    const { bytes } = redis.stats().cache;
    for (let i = 2; i < 10; i++) await redis.set('{r}b', i).then(() => warm(redis, read));
    await eventually(() => read().then(() => redis.stats().cache.bytes)).toBe(bytes);
  });

  test('ends with the first of them to expire', async () => {
    const { redis, node } = await connectWithTaps(cluster, '{t}');
    await node.call('MSET', '{t}a', 1, '{t}b', 1);
    await node.call('PEXPIRE', '{t}b', 300);
    await eventually(() => redis.mget('{t}a', '{t}b')).toEqual(['1', null]);
  });
});
