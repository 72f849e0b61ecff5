import { describe, expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { record, until } from '../support/observe';
import {
  connect,
  endsOfAMove,
  holdSlotOf,
  open,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';
import { eventually, isHit, warm } from './caching';
import { connectWithTaps } from './taps';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  primaries: 2,
  nodeTimeoutMs: 15_000,
  config: { 'lua-time-limit': '100' },
});

/** A client that holds `key` in its cache, with the value 'old'. */
async function holding(key: string) {
  const { redis, node, tap } = await connectWithTaps(cluster, key);
  await node.call('SET', key, 'old');
  const read = () => redis.get(key);
  await warm(redis, read);
  return { redis, node, tap, read };
}

describe("a caller reads its own client's write, with no word from the server", () => {
  const SET = "return redis.call('SET', KEYS[1], 'new')";
  const once = (redis) => redis.with({ exactlyOnce: true });
  const [key, other] = ['{own}', '{own}:other'];

  const inOrder = {
    set: (redis) => redis.set(key, 'new'),
    'another view': (redis) => redis.with({ cache: false, buffers: true }).set(Buffer.from(key), 'new'),
    idempotent: (redis) => redis.with({ idempotent: true }).set(key, 'new'),
    call: (redis) => redis.call('set', key, 'new'),
    mset: (redis) => redis.mset({ a: 1, [other]: 1, [key]: 'new' }),
    'mset with ttlMs': (redis) => redis.mset({ [other]: 1, [key]: 'new' }, { ttlMs: 60_000 }),
    'the second key of a command': (redis) => redis.rename(other, key),
    pipeline: (redis) => redis.pipeline().get(key).set(key, 'new').exec(),
    multi: (redis) => redis.multi().get(other).set(key, 'new').exec(),
    eval: (redis) => redis.eval(SET, 1, key),
    defineScript: (redis) => redis.defineScript(SET)([key], []),
    'a script in multi': (redis) => redis.multi().get(other).run(redis.defineScript(SET), [key], []).exec(),
    'a script in multi that names no key': (redis) =>
      redis.multi().get(other).eval("redis.call('SET', ARGV[1], 'new')", 0, key).exec(),
    exactlyOnce: (redis) => once(redis).set(key, 'new'),
    'exactlyOnce multi': (redis) => once(redis).multi().get(other).set(key, 'new').exec(),
    'exactlyOnce mset': (redis) => once(redis).mset({ [other]: 1, [key]: 'new' }),
  };
  const whenAwaited = {
    watch: (redis) => redis.watch(other, (tx) => tx.multi().set(key, 'new').exec()),
    'a pipeline with wait': (redis) => redis.pipeline().set(key, 'new').wait(0, 0).exec(),
    'node.call': async (redis, { id }) =>
      (await redis.nodes()).find((node) => node.id === id).call('SET', key, 'new'),
  };
  const removals = {
    del: (redis) => redis.del('a', other, key),
    getdel: (redis) => redis.getdel(key),
    flushall: (redis) => redis.flushall(),
    flushdb: (redis) => redis.call('flushdb', 'ASYNC'),
  };

  async function deafened() {
    const held = await holding(key);
    await held.node.call('SET', other, 'new');
    (await held.tap('tracked')).pause();
    return held;
  }

  test.for(Object.entries(inOrder))('%s, awaited or not', async ([, write]) => {
    const { redis, read } = await deafened();
    const [, unawaited] = await Promise.all([write(redis), read()]);
    expect([unawaited, await read()]).toEqual(['new', 'new']);
  });

  test.for(Object.entries({ ...whenAwaited, ...removals }))('%s', async ([name, write]) => {
    const { redis, node, read } = await deafened();
    await Promise.all([write(redis, node), read()]);
    expect(await read()).toBe(name in removals ? null : 'new');
  });

  test('a blocking command', async () => {
    const { redis, node } = await deafened();
    const move = redis.blmove('{own}:from', '{own}:to', 'LEFT', 'LEFT', 0);
    expect(await redis.llen('{own}:to')).toBe(0);
    await node.call('RPUSH', '{own}:from', 'item');
    await move;
    expect(await redis.llen('{own}:to')).toBe(1);
  });

  test('a read that follows the write does not share a miss that came before it', async () => {
    const { redis, read } = await deafened();
    const calls = [redis.set(key, 1), read(), redis.set(key, 2), read()];
    expect([...(await Promise.all(calls)), await read()]).toEqual(['OK', '1', 'OK', '2', '2']);
  });

  test('the first read, which waits for tracking, keeps its place', async () => {
    const redis = open(cluster.url, { cache: true });
    const calls = [redis.set(key, 1), redis.get(key), redis.set(key, 2), redis.get(key)];
    expect(await Promise.all(calls)).toEqual(['OK', '1', 'OK', '2']);
  });
});

test('a reply that is invalidated while the rest of its miss is on the way is not stored', async () => {
  const { redis, node, tap } = await holding('{geo}:witness');
  await node.call('GEOADD', '{geo}', 1, 1, 'place');
  await resetCounts(cluster);
  // Coordinates are tracked on one connection, and then read on the other.
  const shared = await tap('shared');
  shared.pause();
  const overtaken = redis.geopos('{geo}', 'place');
  await until(async () => (await timesRun([node], 'geopos')) === 1);
  await node.call('DEL', '{geo}', '{geo}:witness');
  await until(() => redis.stats().cache.bytes === 0);
  shared.resume();
  expect(await overtaken).toEqual([[expect.any(String), expect.any(String)]]);
  expect(await redis.geopos('{geo}', 'place')).toEqual([null]);
});

test('a write does not overtake a miss on its key, which goes on another connection', async () => {
  const { redis, node, tap } = await holding('{behind}:witness');
  await node.call('SET', '{behind}', 'old');
  (await tap('tracked')).pause();
  const calls = [redis.strlen('{behind}'), redis.set('{behind}', 'longer'), redis.strlen('{behind}')];
  expect(await Promise.all(calls)).toEqual([3, 'OK', 6]);
});

describe('an entry is dropped', () => {
  describe('when its connection', () => {
    test('is lost, and caching then resumes', async () => {
      const { redis, node, tap, read } = await holding('lost');
      await (await tap('tracked')).kill();
      await node.call('SET', 'lost', 'new');
      await eventually(read).toBe('new');
      await warm(redis, read);
      await node.call('SET', 'lost', 'newer');
      await eventually(read).toBe('newer');
    });

    test('goes silent, and caching then resumes', async () => {
      const { redis, node, tap, read } = await holding('silent');
      const connection = await tap('tracked');
      connection.pause();
      await connection.kill();
      await node.call('SET', 'silent', 'new');
      await eventually(read).toBe('new');
      await warm(redis, read);
    });
  });

  test('when its node freezes', async () => {
    const { redis, node, read } = await holding('frozen');
    await cluster.freeze(node);
    onTestFinished(() => cluster.thaw(node));
    await until(() => !isHit(redis, read));
  });

  test("on another client's flush", async () => {
    const { node, read } = await holding('flushed');
    await node.call('FLUSHALL');
    await eventually(read).toBeNull();
  });

  test('when the key expires, though the server has not said so', async () => {
    const { redis, node, tap } = await holding('expiring');
    await node.call('SET', '{expiring}:soon', 'value', 'PX', 150);
    (await tap('tracked')).pause();
    await redis.get('{expiring}:soon');
    await until(async () => (await node.call('EXISTS', '{expiring}:soon')) === 0);
    expect(await redis.get('{expiring}:soon')).toBeNull();
  });

  test('when a field of the hash expires', async ({ skip }) => {
    const redis = await connect(cluster, { cache: true });
    await redis.hset('fields', { stays: 1, goes: 2 });
    skip(!(await redis.hpexpire('fields', 300, 'FIELDS', 1, 'goes').catch(() => false)));
    await warm(redis, () => redis.hgetall('fields'));
    await eventually(() => redis.hgetall('fields')).toEqual({ stays: '1' });
  });

  test.for(['keys', 'atomic'] as const)('when its slot moves by %s, a nil too', async (method, { skip }) => {
    skip(method === 'atomic' && !cluster.server.atomicMigration);
    const [key, missing] = [`{${method}}`, `{${method}}:missing`];
    const { redis } = await holding(key);
    const read = () => redis.mget(key, missing);
    await warm(redis, read);
    const { slot, target } = await endsOfAMove(cluster, key);
    await cluster.moveSlots([slot], target, { method });
    await target.call('MSET', key, 'new', missing, 'created');
    await eventually(read).toEqual(['new', 'created']);
    await warm(redis, read);
  });

  test('when its slot is half migrated, and what follows an ASK is not stored', async () => {
    const { redis, read } = await holding('{half}');
    await warm(redis, () => redis.get('{half}:missing'));
    await holdSlotOf(cluster, '{half}', ['{half}']);
    const other = open(cluster.url);
    await Promise.all([other.set('{half}', 'new'), other.set('{half}:missing', 'created')]);
    await eventually(() => redis.mget('{half}', '{half}:missing')).toEqual(['new', 'created']);
    await other.set('{half}', 'newer');
    expect(await read()).toBe('newer');
  });

  test.for(['keys', 'atomic'] as const)(
    'when its slot goes by %s and comes back unseen',
    async (method, { skip }) => {
      skip(method === 'atomic' && !cluster.server.atomicMigration);
      const key = `returns:${method}`;
      const { read } = await holding(key);
      const { slot, source, target } = await endsOfAMove(cluster, key);
      await cluster.moveSlots([slot], target, { method });
      await target.call('SET', key, 'new');
      await cluster.moveSlots([slot], source, { method });
      await eventually(read).toBe('new');
    },
  );
});

test('tracking that a busy server refused is not relied on, and is asked for again', async () => {
  const { redis, node, tap, read } = await holding('busy');
  const lost = await tap('tracked');
  const retries = record(redis, 'retry');
  const script = open(node.address)
    .eval('while true do end', 1, 'busy')
    .catch(() => {});
  await until(() =>
    node.call('PING').then(
      () => false,
      () => true,
    ),
  );
  lost.destroy();
  await until(() => redis.stats().cache.bypassReason?.includes('BUSY'));
  const refused = read();
  await until(() => retries.length > 0);
  await node.call('SCRIPT', 'KILL');
  await Promise.all([script, refused]);
  await warm(redis, read);
  await node.call('SET', 'busy', 'new');
  await eventually(read).toBe('new');
});

// Last, since it leaves a node dead.
test('an entry is dropped when its primary is replaced', async () => {
  const { redis, node, read } = await holding('replaced');
  const replica = await cluster.addNode({ replicaOf: node });
  await cluster.failover(replica);
  await cluster.kill(node);
  await replica.call('SET', 'replaced', 'new');
  await eventually(read).toBe('new');
  await warm(redis, read);
});
