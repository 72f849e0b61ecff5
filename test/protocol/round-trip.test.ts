import { randomBytes } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { record, watchSettling } from '../support/observe';
import { connect, endsOfAMove, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

const awkward = fc.constantFrom('{', '}', '{}', 'a', 'é', '😀', '\ud800', '\udc00', '\0', '\r\n', 'Ż', 'Ž');
const argument = fc.oneof(
  fc.string({ unit: awkward }),
  fc.string({ unit: fc.constantFrom('{', '}', 'a', 'b') }),
  fc.string({ unit: 'binary' }),
  fc.string({ minLength: 250, maxLength: 520, size: 'max' }),
  fc.uint8Array().map((bytes) => bytes.subarray(1)),
  fc.array(fc.constantFrom(0x7b, 0x7d, 0, 0xff)).map((bytes) => Buffer.from(bytes)),
  fc.double({ noNaN: true }),
  fc.integer(),
  fc.bigInt(),
);
const bytesOf = (value) => Buffer.from(typeof value === 'object' ? value : String(value));

test('keySlot agrees with the server on any key', async () => {
  const keys = [
    '',
    'foo{}{bar}',
    '{}a}',
    'q:{}:{x}',
    'a\ud800b',
    ...fc.sample(argument, { seed: 2, numRuns: 5000 }),
  ];
  const slots = await Promise.all(
    keys.map((key) => cluster.nodes[0].call('CLUSTER', 'KEYSLOT', bytesOf(key))),
  );
  expect(keys.filter((key, i) => keySlot(key) !== slots[i])).toEqual([]);
});

test.for([undefined, null, Number.NaN, {}, ['a']])('keySlot refuses %o', (key) => {
  expect(() => keySlot(key)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
});

test('any key and value make the round trip, to the right node first time', async () => {
  const redis = await connect(cluster);
  const binary = redis.with({ buffers: true });
  const redirects = record(redis, 'redirect');
  const property = fc.asyncProperty(argument, argument, async (key, value) => {
    const replies = await Promise.all([redis.set(key, value), binary.get(bytesOf(key)), redis.get(key)]);
    expect(replies).toEqual(['OK', bytesOf(value), bytesOf(value).toString()]);
  });
  await fc.assert(property, { seed: 3, numRuns: 400 });
  expect(redirects).toEqual([]);
});

test('mset, mget, exists and del treat any keys as one server would', async () => {
  const redis = (await connect(cluster)).with({ buffers: true });
  const identity = (key) => bytesOf(key).toString('hex');
  const pairs = fc.array(fc.tuple(argument, argument), { maxLength: 30, size: 'max' });
  const property = fc.asyncProperty(
    pairs,
    fc.option(fc.constant(60_000), { nil: undefined }),
    async (entries, ttlMs) => {
      const model = new Map(entries.map(([key, value]) => [identity(key), bytesOf(value)]));
      const keys = entries.map(([key]) => key);
      expect(await redis.mset(entries.flat(), { ttlMs })).toBe('OK');
      expect(await redis.mget(keys)).toEqual(keys.map((key) => model.get(identity(key))));
      expect(await redis.exists(keys)).toBe(keys.length);
      expect(await redis.del(keys)).toBe(model.size);
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 150 });
});

test('large values keep their bytes, and their neighbours their replies', async () => {
  const redis = await connect(cluster);
  const sizes = [511, 512, 16_383, 65_536, 2 ** 18 - 30, 2 ** 18, 2 ** 20 - 1, 2 ** 20, 20 * 2 ** 20];
  const check = async (size) => {
    const bytes = randomBytes(size);
    const text = 'é😀x'.repeat(size / 7);
    const [, , small, gotBytes, gotText] = await Promise.all([
      redis.set(`{large}bytes:${size}`, bytes),
      redis.set(`{large}text:${size}`, text),
      redis.incrby(`{large}small:${size}`, size),
      redis.with({ buffers: true }).getdel(`{large}bytes:${size}`),
      redis.getdel(`{large}text:${size}`),
    ]);
    return small === size && bytes.equals(gotBytes) && gotText === text;
  };
  expect(await Promise.all(sizes.map(check))).toEqual(sizes.map(() => true));
});

test('a caller may reuse its Buffer as soon as the call returns', async () => {
  const redis = await connect(cluster);
  for (const size of [4, 2 ** 21]) {
    const value = Buffer.alloc(size, 'a');
    const writes = [
      redis.set('reused:1', value),
      redis.mset('reused:2', value),
      redis.pipeline().set('reused:3', value).exec(),
    ];
    value.fill('b');
    await Promise.all(writes);
    const stored = await redis.mget('reused:1', 'reused:2', 'reused:3');
    expect(stored.map((text) => text === 'a'.repeat(size))).toEqual([true, true, true]);
  }
});

test('large Buffers in flight together keep their own bytes, also when they are sent again', async () => {
  const redis = (await connect(cluster)).with({ buffers: true });
  const { slot, target } = await endsOfAMove(cluster, '{recycled}');
  const move = cluster.moveSlots([slot], target, { method: 'keys' });
  const isOver = watchSettling(move);
  const write = async (_, caller) => {
    for (let turn = 0; turn < 20 || !isOver(); turn++) {
      const value = randomBytes(20_000 + ((turn * 7919) % 200_000));
      await redis.set(`{recycled}:${caller}`, value);
      expect((await redis.getdel(`{recycled}:${caller}`)).equals(value)).toBe(true);
    }
  };
  await Promise.all([move, ...Array.from({ length: 8 }, write)]);
});
