import { once } from 'node:events';
import { RedisStore as TheirStore } from 'connect-redis';
import express from 'express';
import session from 'express-session';
import { createCluster } from 'redis';
import { afterAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Cluster } from '../../src';
import { RedisStore } from '../../src/adapters/connect-redis';
import { View } from '../../src/client/view';
import type { TestCluster } from '../../src/testing';
import { numbered, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
let client: Cluster;
shareCluster((started) => {
  cluster = started;
  client = new Cluster(cluster.seeds);
});
beforeEach(async () => {
  await client.flushall();
});
afterAll(() => client.close());

async function theirStore(options = {}) {
  const nodeRedis = await createCluster({ rootNodes: [{ url: cluster.url }] }).connect();
  onTestFinished(() => nodeRedis.close());
  return new TheirStore({ client: nodeRedis, ...options });
}

/** Starts an app that counts each visitor's visits, and gives a way to call it. */
async function serve(store) {
  const server = express()
    .use(session({ store, secret: 'test', resave: false, saveUninitialized: false }))
    .get('/visit', (request, response) => {
      request.session.visits = (request.session.visits ?? 0) + 1;
      response.json(request.session.visits);
    })
    .get('/look', (request, response) => response.json(request.session.visits ?? 0))
    .get('/leave', (request, response) => request.session.destroy(() => response.json(0)))
    .use((error, _request, response, _next) => response.status(500).json(error.code))
    .listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return async (path, cookie = '') => {
    const response = await fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers: { cookie } });
    return { body: await response.json(), cookie: response.headers.get('set-cookie')?.split(';')[0] };
  };
}

test('an app keeps, extends and ends a session that began under connect-redis', async () => {
  const store = new RedisStore({ client });
  const [before, after] = [await serve(await theirStore()), await serve(store)];
  const { cookie } = await before('/visit');
  expect((await after('/visit', cookie)).body).toBe(2);
  expect((await before('/look', cookie)).body).toBe(2);

  const [id] = await store.ids();
  await client.expire(`sess:${id}`, 100);
  await after('/look', cookie);
  expect(await client.ttl(`sess:${id}`)).toBeGreaterThan(86_000);

  await after('/leave', cookie);
  expect((await after('/look', cookie)).body).toBe(0);
});

test("a failure reaches the app's error handler", async () => {
  const closing = open(cluster.seeds);
  const app = await serve(new RedisStore({ client: closing }));
  const { cookie } = await app('/visit');
  await closing.close();
  expect((await app('/look', cookie)).body).toBe('CLOSED');
});

test.for([
  {},
  { ttl: 0 },
  { ttl: 500, prefix: 'app:' },
  { ttl: () => 700 },
  { ttl: () => 0 },
  { disableTTL: true },
  { disableTouch: true },
])('stores and expires a session as connect-redis does, with %o', async (options) => {
  const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000);
  const expiries = [null, inSeconds(3000), inSeconds(2000).toISOString(), inSeconds(-10)];
  const key = `${options.prefix ?? 'sess:'}id`;
  const state = async () => {
    const ttl = await client.ttl(key);
    return [await client.get(key), ttl < 0 ? ttl : Math.round(ttl / 100)];
  };
  const trace = async (store) => {
    const states = [];
    for (const expires of expiries) {
      for (const method of ['set', 'touch']) {
        await client.set(key, 'earlier', 'EX', 200);
        await store[method]('id', { cookie: { expires } });
        states.push(await state());
      }
    }
    return states;
  };
  expect(await trace(new RedisStore({ client, ...options }))).toEqual(await trace(await theirStore(options)));
});

test('lists and clears the whole cluster, and only its own prefix, which is text', async () => {
  const store = new RedisStore({ client: client.with({ buffers: true }), prefix: 's*:', scanCount: 7 });
  const ids = numbered('id', 200).sort();
  await Promise.all(ids.map((id) => store.set(id, { user: id })));
  for (const node of await cluster.primaries()) expect(await node.call('DBSIZE')).toBeGreaterThan(0);
  await client.set('sess:other', '{}');
  expect((await store.ids()).sort()).toEqual(ids);
  expect(await store.length()).toBe(200);
  expect(new Set(await store.all())).toEqual(new Set(ids.map((id) => ({ id, user: id }))));
  await store.clear();
  expect(await client.keys('*')).toEqual(['sess:other']);
});

test('lists a session once though the scan repeats it, and not at all if it has since ended', async () => {
  const store = new RedisStore({ client });
  await store.set('a', {});
  const scan = vi.spyOn(View.prototype, 'scanKeys').mockImplementation(async function* () {
    yield* ['sess:a', 'sess:ended', 'sess:a'];
  });
  onTestFinished(() => scan.mockRestore());
  expect(await store.all()).toEqual([{ id: 'a' }]);
});

test('awaits a serializer that parses asynchronously', async () => {
  const serializer = { stringify: ({ user }) => user, parse: async (user) => ({ user }) };
  const store = new RedisStore({ client, serializer });
  await store.set('a', { user: 'Ada' });
  expect([await store.get('a'), await store.all()]).toEqual([{ user: 'Ada' }, [{ id: 'a', user: 'Ada' }]]);
});

test('will not clear with an empty prefix', async () => {
  await client.set('balance', 5);
  await expect(new RedisStore({ client, prefix: '' }).clear()).rejects.toThrow(/empty prefix/);
  expect(await client.get('balance')).toBe('5');
});

test('says which client it needs', () => {
  for (const options of [{}, { client: { get() {} } }])
    expect(() => new RedisStore(options)).toThrow(/a Cluster from 'slotwise'/);
});
