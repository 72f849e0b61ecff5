import { expect, onTestFinished, test } from 'vitest';
import { BatchError } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf, printed, record, until, watchSettling } from '../support/observe';
import {
  connect,
  endsOfAMove,
  holdSlotOf,
  keysSharingASlot,
  numbered,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { config: { 'cluster-require-full-coverage': 'no' } });

const selfValued = (keys) => new Map(keys.map((key) => [key, key]));

test('split commands take every form, over any slots, with replies in key order', async () => {
  const redis = await connect(cluster);
  await redis.mset({ a: 1, b: 2 });
  await redis.mset(new Map([['c', 3]]));
  await redis.mset(['d', 4, 'e', 5]);
  await redis.mset('f', 6, 'g', 7);
  expect(await redis.mget('g', 'a', 'none', 'f', 'b')).toEqual(['7', '1', null, '6', '2']);
  expect(await redis.call('mget', ['e', 'd', 'c'])).toEqual(['5', '4', '3']);
  expect([await redis.exists('a', 'b', 'none'), await redis.touch(['a', 'c', 'none'])]).toEqual([2, 2]);
  expect([await redis.del('a', 'b', 'none'), await redis.unlink(['b', 'c', 'd'])]).toEqual([2, 2]);
});

test('duplicate keys count as they do on one server', async () => {
  const redis = await connect(cluster);
  await redis.mset('twice', 1, 'other', 2, 'twice', 3);
  expect(await redis.mget('twice', 'other', Buffer.from('twice'))).toEqual(['3', '2', '3']);
  expect([await redis.exists('twice', 'twice'), await redis.del('twice', 'twice')]).toEqual([2, 1]);
});

test('an empty batch has an empty answer', async () => {
  const redis = await connect(cluster);
  const calls = [redis.mget([]), redis.mset({}), redis.del([]), redis.exists(), redis.pipeline().exec()];
  expect(await Promise.all(calls)).toEqual([[], 'OK', 0, 0, []]);
  expect(await redis.pipeline().mget([]).del([]).exec()).toEqual([[], 0]);
});

test('mset sets each expiry with its value, in one transaction for a tag', async () => {
  const redis = await connect(cluster);
  const keys = ['ttl:1', 'ttl:2', '{ttl}a', '{ttl}b'];
  await resetCounts(cluster);
  expect(await redis.mset(selfValued(keys), { ttlMs: 60_000 })).toBe('OK');
  expect([await timesRun(cluster.nodes, 'exec'), await timesRun(cluster.nodes, 'set')]).toEqual([1, 4]);
  for (const key of keys) expect(await redis.pttl(key)).toBeGreaterThan(50_000);
  for (const options of [{ ttlMs: 0 }, { ttlMs: 1.5 }, { ttl: 5 }]) {
    expect((await failureOf(redis.mset({ a: 1 }, options))).message).toContain('ttlMs');
  }
});

test('one bad argument keeps a whole batch from being sent', async () => {
  const redis = await connect(cluster);
  const calls = [
    redis.mset({ unsent: 1, bad: undefined }),
    redis.mset('unsent', 1, 'odd'),
    redis.pipeline().set('unsent', 1).set('bad', null).exec(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', outcome: 'not-applied' });
  }
  expect(await redis.exists('unsent')).toBe(0);
});

test('a pipeline that fails in part names the keys and keeps the rest, without showing values', async () => {
  const redis = await connect(cluster);
  const build = () => redis.pipeline().set('word', 'hunter2').incr('word').get('word').rename('x', 'y');
  const error = await failureOf(build().exec());
  expect(error).toBeInstanceOf(BatchError);
  expect(error).toMatchObject({
    outcome: 'partial',
    message: expect.stringContaining('"word", "x"'),
    failures: [
      { index: 1, key: 'word', error: { code: 'ERR' } },
      { index: 3, key: 'x', error: { code: 'CROSSSLOT' } },
    ],
  });
  expect(error.results).toEqual(['OK', undefined, 'hunter2', undefined]);
  expect(printed(error)).not.toContain('hunter2');
  expect((await build().settle()).map(({ status }) => status)).toEqual([
    'fulfilled',
    'rejected',
    'fulfilled',
    'rejected',
  ]);
});

test('a pipeline runs once', async () => {
  const pipeline = (await connect(cluster)).pipeline().incr('run-once');
  expect(await pipeline.exec()).toEqual([1]);
  expect((await failureOf(pipeline.exec())).message).toContain('already been run');
});

test('only the redirected part is resent', async () => {
  const [forPipeline, forMset] = [await connect(cluster), await connect(cluster)];
  const redirects = [record(forPipeline, 'redirect'), record(forMset, 'redirect')];
  const keys = numbered('part', 50);
  const { slot, target } = await endsOfAMove(cluster, keys[20]);
  await cluster.moveSlots([slot], target);

  const pipeline = forPipeline.pipeline();
  for (const [i, key] of keys.entries()) pipeline.incrby(key, i + 1);
  expect(await pipeline.exec()).toEqual(keys.map((_, i) => i + 1));
  await resetCounts(cluster);
  await forMset.mset(selfValued(keys));
  expect((await timesRun(cluster.nodes, 'mset')) + (await timesRun(cluster.nodes, 'set'))).toBe(keys.length);
  expect(redirects).toMatchObject([[{ slot }], [{ slot }]]);
});

test('on a half-migrated slot, keys that share it by chance are served at once', async () => {
  const redis = await connect(cluster);
  const keys = keysSharingASlot('chance', 4);
  const [gone, stays, absent] = keys;
  await redis.mset(selfValued([gone, stays]));
  await holdSlotOf(cluster, gone, [gone]);

  expect(await redis.mget(gone, stays, absent, gone, absent)).toEqual([gone, stays, null, gone, null]);
  expect(await redis.exists(keys)).toBe(2);
  const value = Buffer.from('kept');
  const written = redis.mset(keys.flatMap((key) => [key, value]));
  value.fill(0);
  await written;
  expect(await redis.mget(keys)).toEqual(keys.map(() => 'kept'));
  await redis.mset(selfValued(keys), { ttlMs: 60_000 });
  expect(await redis.pipeline().mget(keys).del(keys).set(gone, 1).exists(keys).exec()).toEqual([
    keys,
    4,
    'OK',
    1,
  ]);
});

test('on a half-migrated slot, a key may be given twice in an mset with an expiry', async () => {
  const redis = await connect(cluster);
  await holdSlotOf(cluster, 'repeat', []);
  expect(await redis.mset(['repeat', 1, 'repeat', 2], { ttlMs: 60_000 })).toBe('OK');
  expect(await redis.get('repeat')).toBe('2');
});

test.for([undefined, 60_000])(
  'on a half-migrated slot, keys with one tag change together when it is released (ttlMs: %s)',
  async (ttlMs) => {
    const redis = await connect(cluster);
    const [gone, stays] = numbered(`{held-${ttlMs}}`, 2);
    const elsewhere = `elsewhere-${ttlMs}`;
    await redis.mset([gone, 'old', stays, 'old']);
    const { release } = await holdSlotOf(cluster, gone, [gone]);
    const retries = record(redis, 'retry');
    const written = redis.mset([gone, 'new', elsewhere, 'new', stays, 'new'], { ttlMs });
    const settled = watchSettling(written);
    await until(() => retries.length >= 2);
    expect(await redis.pipeline().get(gone).get(stays).get(elsewhere).exec()).toEqual(['old', 'old', 'new']);
    expect(settled()).toBe(false);

    await release();
    expect(await written).toBe('OK');
    expect(await redis.mget(gone, stays)).toEqual(['new', 'new']);
  },
);

test('a DEL that got TRYAGAIN does not erase the SET after it', async () => {
  const redis = await connect(cluster);
  await redis.mset({ '{erase}a': 1, '{erase}b': 2 });
  const { release } = await holdSlotOf(cluster, 'erase', ['{erase}a']);
  const retries = record(redis, 'retry');
  const replies = redis.pipeline().del('{erase}a', '{erase}b').set('{erase}b', 'first').exec();
  const appended = redis.append('{erase}b', ', second');
  await until(() => retries.length >= 2);
  await release();
  expect(await Promise.all([replies, appended])).toEqual([[2, 'OK'], 13]);
  expect(await redis.get('{erase}b')).toBe('first, second');
});

test('takes a million keys, far past the backlog limit', async () => {
  const redis = await connect(cluster, { maxQueuedCommands: 2000, timeoutMs: 30_000 });
  const keys = numbered('million', 1_000_000);
  const present = keys.filter((_, i) => i % 1000 === 999);
  await redis.mset(selfValued(present));
  const values = await redis.mget(keys);
  expect(values.length).toBe(keys.length);
  expect(values.findIndex((value, i) => value !== (i % 1000 === 999 ? keys[i] : null))).toBe(-1);
});

test('a long pipeline on one key keeps its order, multi-key commands included', async () => {
  const pipeline = (await connect(cluster, { maxQueuedCommands: 100 })).pipeline();
  for (let i = 0; i < 30_000; i++) pipeline.incr('{long}n');
  for (let i = 0; i < 500; i++) pipeline.del('{long}n', '{long}m').incr('{long}n');
  const replies = await pipeline.exec();
  expect(replies.findIndex((reply, i) => reply !== (i < 30_000 ? i + 1 : 1))).toBe(-1);
});

test('refuses over 100,000 keys with one tag, unsent, and names pipeline()', async () => {
  const redis = await connect(cluster);
  await redis.set('spared', 1);
  const error = await failureOf(redis.del(['spared', ...numbered('{tag}', 100_001)]));
  expect(error).toMatchObject({ outcome: 'not-applied', message: expect.stringContaining('pipeline()') });
  expect(await redis.exists('spared')).toBe(1);
});

test.for([30, 20_000])('with a shard down, an mset of %i keys fails for its keys alone', async (count) => {
  const redis = await connect(cluster);
  const downs = record(redis, 'nodeDown');
  const keys = numbered(`down-${count}`, count);
  const dead = await cluster.ownerOf(keys[0]);
  await cluster.kill(dead);
  onTestFinished(async () => {
    await cluster.restart(dead);
    await cluster.healthy();
  });
  await until(() => downs.length > 0);

  const error = await failureOf(redis.with({ timeoutMs: count > 1000 ? 3000 : 1000 }).mset(selfValued(keys)));
  expect(error).toMatchObject({
    name: 'BatchError',
    code: 'TIMEOUT',
    outcome: 'partial',
    node: dead.address,
  });
  expect(error.message).toContain(`"${keys[0]}"`);
  const survivors = cluster.nodes.filter((node) => node !== dead);
  const stored = new Set(
    (await Promise.all(survivors.map((node) => node.call('KEYS', `down-${count}:*`)))).flat(),
  );
  expect(error.failures.map(({ key }) => key)).toEqual(keys.filter((key) => !stored.has(key)));
  expect(error.failures.filter((failure) => failure.error.node !== dead.address)).toEqual([]);
  expect(error.results).toEqual(keys.map((key) => (stored.has(key) ? 'OK' : undefined)));
});
