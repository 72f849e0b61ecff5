import TheirStore, { createCluster } from '@keyv/redis';
import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite';
import Keyv from 'keyv';
import * as vitest from 'vitest';
import { Cluster } from '../../src';
import { KeyvRedis } from '../../src/adapters/keyv';
import type { TestCluster } from '../../src/testing';
import { numbered, open, shareCluster } from '../support/real-cluster';

const { afterAll, beforeEach, describe, expect, onTestFinished, test } = vitest;

let cluster: TestCluster;
let redis: Cluster;
shareCluster((started) => {
  cluster = started;
  redis = new Cluster(cluster.seeds);
});
beforeEach(async () => {
  await redis.flushall();
});
afterAll(() => redis.close());

const keyvIn = (namespace, client = redis, options = {}) =>
  new Keyv({ store: new KeyvRedis(client, options), namespace, throwOnErrors: true });

async function listed(keyv) {
  const keys = [];
  for await (const [key] of keyv.iterator()) keys.push(key);
  return keys.sort();
}

describe("Keyv's own suite", () => {
  keyvTestSuite(vitest, Keyv, () => new KeyvRedis(redis));
  keyvIteratorTests(vitest, Keyv, () => new KeyvRedis(redis));
});

test.for([true, false])('shares its entries with @keyv/redis (useKeyPrefix: %s)', async (useKeyPrefix) => {
  const store = new TheirStore(createCluster({ rootNodes: [{ url: cluster.url }] }));
  expect(store.isCluster()).toBe(true);
  const theirs = new Keyv({ store, namespace: 'app', useKeyPrefix });
  onTestFinished(() => theirs.disconnect());
  const ours = new Keyv({ store: new KeyvRedis(redis), namespace: 'app', useKeyPrefix });
  await theirs.set('old', { n: 1 });
  await ours.set('new', { n: 2 });
  expect([await ours.get('old'), await theirs.get('new')]).toEqual([{ n: 1 }, { n: 2 }]);
  expect(await listed(ours)).toEqual(await listed(theirs));
});

test('batches, the iterator and clear cover every node', async () => {
  const keyv = keyvIn('app', redis, { clearBatchSize: 7 });
  const keys = numbered('k', 200);
  expect(await keyv.setMany(keys.map((key) => ({ key, value: key })))).toEqual(keys.map(() => true));
  for (const node of await cluster.primaries()) expect(await node.call('DBSIZE')).toBeGreaterThan(0);
  expect(await keyv.getMany([...keys, 'none'])).toEqual([...keys, undefined]);
  expect(await keyv.deleteMany(keys.slice(0, 50))).toBe(true);
  expect(await keyv.hasMany(keys)).toEqual(keys.map((_, i) => i >= 50));
  expect(await listed(keyv)).toEqual(keys.slice(50).sort());
  await keyv.clear();
  expect(await redis.dbsize()).toBe(0);
});

test('empty batches do nothing', async () => {
  const keyv = keyvIn('app');
  const results = [keyv.setMany([]), keyv.getMany([]), keyv.hasMany([]), keyv.deleteMany([])];
  expect(await Promise.all(results)).toEqual([[], [], [], false]);
});

test('a namespace is text, never a glob', async () => {
  const all = ['*', 'a?', '[ab]', 'a\\', 'a', 'ab', '{a}'].map((namespace) => keyvIn(namespace));
  await Promise.all(all.map((keyv) => keyv.set('k', 1)));
  for (const [index, keyv] of all.entries()) {
    expect(await listed(keyv)).toEqual(['k']);
    await keyv.clear();
    expect(await redis.dbsize()).toBe(all.length - index - 1);
  }
});

test('without a namespace it clears nothing, unless told to take all that the client sees', async () => {
  await redis.set('balance', 5);
  const client = open(cluster.seeds, { keyPrefix: 'cache*:', buffers: true });
  await keyvIn('', client).set('k', 1);
  await expect(keyvIn('', client).clear()).rejects.toThrow(/Give Keyv a namespace/);
  expect(await keyvIn('', client).get('k')).toBe(1);
  await keyvIn('', client, { noNamespaceAffectsAll: true }).clear();
  expect(await redis.keys('*')).toEqual(['balance']);
});

test('the server expires an entry, whatever number its TTL is', async () => {
  const keyv = keyvIn('app');
  const left = (key) => redis.pttl(`app::app:${key}`);
  await keyv.set('one', 1, 60_000.5);
  await keyv.setMany([60_000.5, 0, Infinity, -5].map((ttl) => ({ key: `${ttl}`, value: 1, ttl })));
  for (const key of ['one', 60_000.5]) expect(await left(key)).toBeGreaterThan(30_000);
  expect([await left(0), await left(Infinity)]).toEqual([-1, -1]);
  await expect.poll(() => left(-5), { timeout: 10_000 }).toBe(-2);
});

test('a failed get reaches the error event of Keyv', async () => {
  const keyv = new Keyv({ store: new KeyvRedis(redis) });
  const codes = [];
  keyv.on('error', (error) => codes.push(error.code));
  await redis.lpush('keyv::keyv:list', 'x');
  expect(await keyv.get('list')).toBeUndefined();
  expect(codes).toEqual(['WRONGTYPE']);
});

test('disconnect closes only a client that the store opened', async () => {
  const [owner, guest] = [keyvIn('app', cluster.seeds), keyvIn('app')];
  await owner.set('k', 1);
  await Promise.all([owner.disconnect(), guest.disconnect()]);
  await expect(owner.get('k')).rejects.toMatchObject({ code: 'CLOSED' });
  expect(await guest.get('k')).toBe(1);
});

test('refuses options that it could not honour', () => {
  expect(() => new KeyvRedis(redis, { namespace: 'app' })).toThrow(/new Keyv\(\{ store, namespace \}\)/);
  expect(() => new KeyvRedis(redis, { keyPrefixSeparator: '' })).toThrow(/keyPrefixSeparator/);
});

test('refuses a client of another library, and has no default address', () => {
  for (const client of [createCluster({ rootNodes: [{ url: cluster.url }] }), undefined])
    expect(() => new KeyvRedis(client)).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
});
