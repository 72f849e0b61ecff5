import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { Cluster, type ClusterOptions } from '../../src';
import { Cluster as Adapter } from '../../src/adapters/ioredis';
import { startServer } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { numbered, open, ownCluster } from '../support/real-cluster';
import { Tunnel } from './network';

let server: Awaited<ReturnType<typeof startServer>>;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server.stop());
beforeEach(() => server.call('FLUSHALL').then(() => {}));

async function tapped(options?: ClusterOptions) {
  const tunnel = await Tunnel.to(server);
  const sent = (word: string) => tunnel.carried.split(`\r\n${word}\r\n`).length - 1;
  return { redis: open(tunnel.address, { standalone: true, ...options }), tunnel, sent };
}

test('standalone takes any keys in one call, splits nothing, and asks nothing about a cluster', async () => {
  const { redis, sent } = await tapped();
  const keys = numbered('key', 1500);
  expect(await redis.dbsize()).toBe(0);
  await redis.mset(keys.flatMap((key) => [key, key]));
  expect(await redis.mget(keys)).toEqual(keys);
  expect(await redis.pipeline().del(keys).del([]).exec()).toEqual([1500, 0]);
  expect(['MSET', 'MGET', 'DEL'].map(sent)).toEqual([1, 1, 1]);
  expect(await redis.multi().set('user:1', 'ada').sadd('users', 1).exec()).toEqual(['OK', 1]);
  expect(await redis.watch(['a', 'b'], (tx) => tx.multi().rename('user:1', 'a').exec())).toEqual(['OK']);
  expect(await redis.pipeline().rename('a', 'b').get('b').dbsize().exec()).toEqual(['OK', 'ada', 2]);
  const popped = redis.brpop('high', 'low', 5);
  await redis.rpush('low', 'job');
  expect(await popped).toEqual(['low', 'job']);
  expect(await redis.defineScript("return redis.call('EXISTS', unpack(KEYS))")(['b', 'users'], [])).toBe(2);
  expect(await redis.eval('return #KEYS', 2, 'a', 'b')).toBe(2);
  const scanned = [];
  for await (const key of redis.scanKeys()) scanned.push(key);
  for await (const member of redis.scanSet('users')) scanned.push(member);
  expect(scanned.sort()).toEqual(['1', 'b', 'users']);
  expect(await redis.health()).toMatchObject({ healthy: true, uncoveredSlots: 0 });
  expect(await redis.flushall()).toBe('OK');
  expect(sent('CLUSTER')).toBe(0);
});

test('standalone caches an mget whole, and reads its own writes', async () => {
  const { redis, sent } = await tapped({ cache: true });
  await redis.mset({ a: 1, b: 2 });
  await until(async () => (await redis.mget('a', 'b')) && redis.stats().cache.hits > 0);
  expect(sent('GET')).toBe(0);
  await redis.rename('a', 'b');
  expect(await redis.mget('a', 'b')).toEqual([null, '1']);
  await server.call('SET', 'a', 3);
  await until(async () => (await redis.mget('a', 'b'))[0] === '3');
});

test('standalone delivers sharded messages', async ({ skip }) => {
  skip(((await server.call('COMMAND', 'INFO', 'SSUBSCRIBE')) as unknown[])[0] === null);
  const { redis } = await tapped({ lazyConnect: true });
  const heard = [];
  await redis.ssubscribe(['a', 'b'], (message) => heard.push(message));
  await Promise.all([redis.spublish('a', 1), redis.spublish('b', 2)]);
  await until(() => heard.join() === '1,2');
});

test.for([false, true])('standalone keeps one order for all keys (exactlyOnce: %s)', async (exactlyOnce) => {
  const { redis } = await tapped();
  const count = "return redis.call('EXISTS', unpack(ARGV))";
  const script = redis.defineScript(count);
  const keys = numbered('key', 12);
  // The first round is made before there is a connection.
  for (let round = 0; round < 2; round++) {
    const writes = [];
    const counts = keys.flatMap((key, i) => {
      // The write waits for the script on its key, and the last call has no key in common with either.
      const before = i % 2 ? [] : [script([key], keys).then((n) => n === i)];
      writes.push(redis.with({ exactlyOnce }).set(key, 1));
      return [...before, redis.eval(count, 0, ...keys).then((n) => n === i + 1)];
    });
    expect(await Promise.all(counts)).not.toContain(false);
    await Promise.all([...writes, redis.del(keys)]);
  }
});

test('standalone takes one seed', () => {
  expect(() => new Cluster('a:7000,b:7001', { standalone: true })).toThrow(/standalone is for one server/);
});

test('standalone is among the core options that the adapter passes on', async () => {
  const redis = new Adapter([server.url], { slotwise: { standalone: true } });
  onTestFinished(() => redis.disconnect());
  expect(await redis.msetnx('a', 1, 'b', 2)).toBe(1);
});

test('on a cluster, a redirect says to remove the option, and CROSSSLOT does not name it', async () => {
  const cluster = await ownCluster({});
  const owner = await cluster.ownerOf('a');
  const { address } = (await cluster.primaries()).find((node) => node !== owner);
  for (const exactlyOnce of [false, true]) {
    expect(await failureOf(open(address, { standalone: true, exactlyOnce }).incr('a'))).toMatchObject({
      outcome: 'not-applied',
      message: expect.stringMatching(/node of a cluster. Remove the option standalone/),
    });
  }
  const mistaken = open(address, { standalone: true });
  for (const call of [
    mistaken.flushall(),
    mistaken.dbsize(),
    mistaken.scanKeys()[Symbol.asyncIterator]().next(),
  ].map(failureOf))
    expect((await call).message).toMatch(/Remove the option standalone/);
  expect((await failureOf(open(address).rename('a', 'b'))).message).not.toContain('standalone');
});

test('lazyConnect dials nothing before a call, of whatever kind', async () => {
  const idle = await tapped({ standalone: false, lazyConnect: true });
  idle.redis.with({ cache: true }).defineScript('return 1');
  idle.redis.stats();
  for (const call of [
    (redis) => redis.ready(),
    (redis) => redis.get('a'),
    (redis) => redis.ping(),
    (redis) => redis.call('NO.SUCH', 'a').catch(({ code }) => expect(code).toBe('ERR')),
    (redis) => redis.with({ cache: true, failFast: true }).mget('a', 'b'),
    (redis) => redis.with({ exactlyOnce: true }).incr('n'),
    (redis) => redis.pipeline().set('a', 1).wait(0, 1).exec(),
    (redis) => redis.watch('a', () => {}),
    (redis) => redis.blpop('list', 0.01),
    (redis) => redis.dbsize(),
    (redis) => redis.scanKeys().next(),
    (redis) => redis.subscribe('news', () => {}),
    (redis) => redis.health({ timeoutMs: 5000 }).then(({ healthy }) => expect(healthy).toBe(true)),
    (redis) => Promise.all([redis.get('a'), redis.close()]),
  ])
    await call(open(server.url, { lazyConnect: true }));
  await idle.redis.close();
  expect((await failureOf(idle.redis.get('a'))).code).toBe('CLOSED');
  expect(idle.tunnel.carried).toBe('');
});
