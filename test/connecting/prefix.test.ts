import { beforeEach, describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { holdSlotOf, open, shareCluster } from '../support/real-cluster';
import { serve } from './network';

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});
beforeEach(async () => {
  await Promise.all(cluster.nodes.map((node) => node.call('FLUSHALL')));
});

async function stored() {
  const lists = await Promise.all(cluster.nodes.map((node) => node.call('KEYS', '*')));
  return (lists.flat() as string[]).filter((key) => !key.startsWith('slotwise:')).sort();
}

describe.for(['app:', 'é[*]\\?:', '{app}:'])('with the prefix %s', (keyPrefix) => {
  const client = () => open(cluster.url, { keyPrefix });
  const prefixed = (...keys: string[]) => keys.map((key) => keyPrefix + key).sort();

  test('every way of writing applies it once, and reaches the right node first time', async () => {
    const redis = client();
    await redis.set('', 1);
    await redis.set(Buffer.from('buffer'), 1);
    await redis.call('SET', 7, 1);
    await redis.mset({ m1: 1, '{m}2': 1, '{m}3': 1 }, { ttlMs: 60_000 });
    await redis.msetnx({ '{n}1': 1, '{n}2': 1 });
    await redis.rename('{n}2', '{n}3');
    await redis.zadd('{z}in', 1, 'a');
    await redis.zunionstore('{z}out', 1, '{z}in');
    await redis.pipeline().set('p1', 1).mset({ p2: 1 }).exec();
    await redis.multi().set('{t}1', 1).mset({ '{t}2': 1 }).mset({ '{t}3': 1 }, { ttlMs: 60_000 }).exec();
    await redis.watch('w', (tx) => tx.multi().set('w', 1).exec());
    await redis.with({ exactlyOnce: true }).incr('once');
    const lua = "return redis.call('SET', KEYS[1], 1)";
    const script = redis.defineScript(lua);
    await redis.eval(lua, 1, 's1');
    await script(['s2'], []);
    await redis.pipeline().run(script, ['s3'], []).exec();
    await redis.multi().run(script, ['s4'], []).exec();
    const keys =
      ' buffer 7 m1 {m}2 {m}3 {n}1 {n}3 {z}in {z}out p1 p2 {t}1 {t}2 {t}3 w once s1 s2 s3 s4'.split(' ');
    expect(await stored()).toEqual(prefixed(...keys));
    expect(await redis.mget('m1', '{m}2', 'none')).toEqual(['1', '1', null]);
    expect(await redis.object('ENCODING', 'm1')).toBe('int');
    expect(await redis.del(keys)).toBe(keys.length);
    expect(redis.stats().moved).toBe(0);
  });

  test('replies that name keys come without it', async () => {
    const redis = client();
    await redis.rpush('list', ['1', '2', '3', '4', '5', '6', '7']);
    await redis.zadd('zset', 1, 'a');
    await redis.xadd('stream', '1-1', 'f', 'v');
    await redis.xgroup('CREATE', 'stream', 'group', '0');
    const entries = [['stream', [['1-1', ['f', 'v']]]]];
    expect(await redis.blpop('list', 1)).toEqual(['list', '1']);
    expect(await redis.call('BLPOP', 'list', 1)).toEqual(['list', '2']);
    expect(await redis.with({ buffers: true }).blpop('list', 1)).toEqual([
      Buffer.from('list'),
      Buffer.from('3'),
    ]);
    expect(await redis.pipeline().blpop('list', 1).exec()).toEqual([['list', '4']]);
    expect(await redis.multi().blpop('list', 1).exec()).toEqual([['list', '5']]);
    expect(await redis.bzpopmin('zset', 1)).toEqual(['zset', 'a', '1']);
    expect(await redis.xread('STREAMS', 'stream', '0')).toEqual(entries);
    expect(await redis.xreadgroup('GROUP', 'group', 'me', 'STREAMS', 'stream', '>')).toEqual(entries);
    if (cluster.server.version.startsWith('6.')) return;
    expect(await redis.lmpop(1, 'list', 'LEFT')).toEqual(['list', ['6']]);
    expect(await redis.with({ exactlyOnce: true }).lmpop(1, 'list', 'LEFT')).toEqual(['list', ['7']]);
  });

  test('scans see only its keys, without it', async () => {
    const redis = client();
    await open(cluster.url).mset({ stranger: 1, 'é*x:stranger': 1 });
    await redis.mset({ one: 1, two: 2 });
    await redis.hset('hash', 'f', 'v');
    const all = async <T>(items: AsyncIterable<T>) => {
      const list: T[] = [];
      for await (const item of items) list.push(item);
      return list.sort();
    };
    expect(await all(redis.scanKeys())).toEqual(['hash', 'one', 'two']);
    expect(await all(redis.scanKeys({ match: 't*' }))).toEqual(['two']);
    expect(await all(redis.scanHash('hash'))).toEqual([['f', 'v']]);
    expect((await redis.keys('*')).sort()).toEqual(['hash', 'one', 'two']);
    for (let i = 0; i < 10; i++) expect(['hash', 'one', 'two']).toContain(await redis.randomkey());
  });
});

test('is applied once to a command that is redirected, and failures name keys without it', async () => {
  const redis = open(cluster.url, { keyPrefix: 'app:' });
  await redis.rpush('moving', 'job');
  await holdSlotOf(cluster, 'app:moving', ['app:moving']);
  const error = await failureOf(redis.pipeline().incr('moving').exec());
  expect(error.failures).toMatchObject([{ key: 'moving', error: { code: 'WRONGTYPE' } }]);
  expect(await redis.blpop('moving', 1)).toEqual(['moving', 'job']);
});

test('a blocked XREAD from $ and a WATCH look at the prefixed key', async () => {
  const redis = open(cluster.url, { keyPrefix: 'app:' });
  const owner = await cluster.ownerOf('app:s');
  await redis.xadd('s', '1-1', 'f', 'old');
  const read = redis.xread('BLOCK', 5000, 'STREAMS', 's', '$');
  await until(async () => String(await owner.call('INFO', 'clients')).includes('blocked_clients:1'));
  await redis.xadd('s', '2-1', 'f', 'new');
  expect(await read).toEqual([['s', [['2-1', ['f', 'new']]]]]);

  let runs = 0;
  await redis.watch('w', async (tx) => {
    if (runs++ === 0) await redis.set('w', 1);
    await tx.multi().incr('w').exec();
  });
  expect(runs).toBe(2);
});

test("covers SORT's patterns and destination", async () => {
  const server = await serve();
  const redis = open(server.url, { keyPrefix: 'app:' });
  await redis.rpush('{s}ids', ['1', '2']);
  await redis.mset({ '{s}w1': 9, '{s}w2': 3 });
  await redis.sort('{s}ids', 'BY', '{s}w*', 'GET', '#', 'GET', '{s}w*', 'STORE', '{s}out');
  expect(await server.call('LRANGE', 'app:{s}out', 0, -1)).toEqual(['2', '3', '1', '9']);
});

test("leaves alone node.call, a script's reply, and the commands for the whole database", async () => {
  const redis = open(cluster.url, { keyPrefix: 'app:' });
  const { id } = await cluster.ownerOf('bare');
  await (await redis.nodes()).find((node) => node.id === id)?.call('SET', 'bare', 1);
  expect(await stored()).toEqual(['bare']);
  expect(await redis.eval('return KEYS[1]', 1, 'k')).toBe('app:k');
  expect(await redis.call('CLUSTER', 'KEYSLOT', 'k')).toBe(keySlot('app:k'));
  expect(await redis.dbsize()).toBe(1);
  await redis.flushall();
  expect(await stored()).toEqual([]);
});
