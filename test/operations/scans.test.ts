import { describe, expect, onTestFinished, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf } from '../support/observe';
import { connect, endsOfAMove, numbered, shareCluster } from '../support/real-cluster';
import { scanned, withValues } from './scanning';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

async function holding(keys: string[]) {
  const redis = await connect(cluster);
  await redis.flushall();
  await redis.mset(withValues(keys));
  return redis;
}

describe('scanKeys', () => {
  /** `b`, `c` and `a` are tags in the first, second and last third of the slots. */
  const KEYS = ['b', 'c', 'a'].flatMap((tag) => numbered(`{${tag}}`, 100));

  /** Moves a slot, and puts it back when the test ends. */
  async function ends(key: string, like: string) {
    const [home, to] = [await cluster.ownerOf(key), await cluster.ownerOf(like)];
    onTestFinished(() => cluster.moveSlots([keySlot(key)], home));
    return { slot: keySlot(key), to };
  }

  test('gives every key once on a quiet cluster, and no ledger', async () => {
    const keys = ['', 'é', ...numbered('key', 3000)];
    const redis = await holding(keys);
    await redis.with({ exactlyOnce: true }).set('key:0', 'again');
    const found = [];
    for await (const key of redis.scanKeys({ count: 100 })) found.push(key);
    expect(found.sort()).toEqual(keys.sort());
  });

  test('filters by pattern and type, and gives binary keys', async () => {
    const redis = await holding(numbered('key', 30));
    const binary = Buffer.from([0xff, 0xfe, 0]);
    await redis.sadd(binary, 'member');
    expect(await scanned(redis.scanKeys({ match: 'key:?' }))).toEqual(new Set(numbered('key', 10)));
    expect([...(await scanned(redis.with({ buffers: true }).scanKeys({ type: 'set' })))]).toEqual([binary]);
    expect([...(await scanned(redis.scanKeys({ type: 'set' })))]).toEqual([String(binary)]);
  });

  test.for(['keys', 'atomic'] as const)(
    'misses no key that moves from an unscanned node to a finished one (%s)',
    async (method, { skip }) => {
      skip(method === 'atomic' && !cluster.server.atomicMigration);
      // The node of `b` is done long before that of `a`, most of whose keys are then still to come.
      const keys = [...numbered('{b}', 10), ...numbered('{a}', 3000)];
      const redis = await holding(keys);
      const { slot, to } = await ends('a', 'b');
      const found = new Set();
      let seen = 0;
      for await (const key of redis.scanKeys({ count: 10 })) {
        if (++seen === 1000) await cluster.moveSlots([slot], to, { method });
        found.add(key);
      }
      expect(await cluster.ownerOf('a')).toBe(to);
      expect(found).toEqual(new Set(keys));
    },
  );

  test.for([
    ['to an earlier node', 'a', 'b'],
    ['to a later node', 'b', 'a'],
  ])('misses no key of a slot that is held half-way %s', async ([, from, like]) => {
    const redis = await holding(KEYS);
    const { slot, to } = await ends(from, like);
    let hold: { release(): Promise<void> };
    const hidden = async () => (hold = await cluster.holdSlot(slot, to));
    const during = await scanned(redis.scanKeys({ count: 10 }), hidden);
    const before = await scanned(redis.scanKeys({ count: 10 }));
    const released = await scanned(redis.scanKeys({ count: 10 }), () => hold.release());
    for (const found of [during, before, released]) expect(found).toEqual(new Set(KEYS));
  });

  test('misses no key of a slot that leaves the node being scanned, and comes back', async () => {
    const redis = await holding(KEYS);
    const { slot, source, target } = await endsOfAMove(cluster, 'f');
    // Newer servers scan slot by slot, and `f` is in a slot just before that of `b`.
    const others = [...numbered('{f}', 100), ...numbered('{b}:more', 500)];
    await redis.mset(withValues(others));
    const found = new Set();
    let seen = 0;
    for await (const key of redis.scanKeys({ count: 10 })) {
      if (++seen === 1 || seen === 500) await cluster.moveSlots([slot], seen === 1 ? target : source);
      found.add(key);
    }
    expect(found).toEqual(new Set([...KEYS, ...others]));
  });

  test('goes on after a cut connection', async () => {
    const redis = await holding(KEYS);
    const cut = async (key) => cluster.cutConnections(await cluster.ownerOf(key));
    expect(await scanned(redis.scanKeys({ count: 10 }), cut)).toEqual(new Set(KEYS));
  });

  test('rejects, and does not end early, when aborted or closed', async () => {
    const redis = await holding(KEYS);
    const controller = new AbortController();
    const aborted = scanned(redis.with({ signal: controller.signal }).scanKeys(), () => controller.abort());
    expect(await failureOf(aborted)).toMatchObject({ code: 'ABORTED' });
    expect(await failureOf(scanned(redis.scanKeys(), () => redis.close()))).toMatchObject({ code: 'CLOSED' });
  });

  test('may be left early, with a page still on its way', async () => {
    const redis = await holding(KEYS);
    const scan = redis.scanKeys({ count: 10 });
    for await (const _ of scan) break;
    await redis.close({ timeoutMs: 0 });
    expect(await scan.next()).toEqual({ done: true, value: undefined });
  });

  test.for([{ count: 0 }, { pattern: '*' }, 'user:*'])('refuses the options %j', async (options) => {
    const redis = await connect(cluster);
    expect(await failureOf(scanned(redis.scanKeys(options)))).toMatchObject({ code: 'INVALID_ARGUMENT' });
  });
});

describe.each([
  ['scanHash', 'HSET', (name) => [name, '7'], (name) => `${name},7`],
  ['scanSet', 'SADD', (name) => [name], (name) => name],
  ['scanSortedSet', 'ZADD', (name) => [7, name], (name) => `${name},7`],
])('%s', (method, add, argsFor, itemFor) => {
  test('misses nothing when its key moves to a node that lays it out differently', async () => {
    const redis = await connect(cluster);
    const names = ['__proto__', ...numbered('name', 1000)];
    await redis.call(add, method, ...names.flatMap(argsFor));
    const { slot, target } = await endsOfAMove(cluster, method);
    const found = new Set();
    let seen = 0;
    for await (const item of redis[method](method, { count: 50 })) {
      if (++seen === 500) await cluster.moveSlots([slot], target);
      found.add(String(item));
    }
    expect(found).toEqual(new Set(names.map(itemFor)));
    expect((await scanned(redis[method](method, { match: 'name:?' }))).size).toBe(10);
  });

  test('gives nothing for an absent key, and rejects for another type', async () => {
    const redis = await holding(['text']);
    expect((await scanned(redis[method]('absent'))).size).toBe(0);
    expect(await failureOf(scanned(redis[method]('text')))).toMatchObject({ code: 'WRONGTYPE' });
  });
});
