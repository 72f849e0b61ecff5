import { once } from 'node:events';
import { createServer } from 'node:http';
import fastifyRateLimit from '@fastify/rate-limit';
import fastifyRedis from '@fastify/redis';
import { createAdapter, createShardedAdapter } from '@socket.io/redis-adapter';
import { createAdapter as createStreamsAdapter } from '@socket.io/redis-streams-adapter';
import { RedisStore as SessionStore } from 'connect-redis8';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import fastify from 'fastify';
import { RedisPubSub } from 'graphql-redis-subscriptions';
import { RedisStore as LimitStore } from 'rate-limit-redis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { Mutex, Semaphore } from 'redis-semaphore';
import Redlock5 from 'redlock';
import Redlock4 from 'redlock4';
import { Server } from 'socket.io';
import { io } from 'socket.io-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { until } from '../support/observe';
import { numbered, shareCluster } from '../support/real-cluster';
import { adapt, connected, next } from './adapter';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { nodeTimeoutMs: 10_000 });

/** These are spread over all the primaries. */
const users = numbered('user', 8);

async function serve(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test('rate-limiter-flexible counts, blocks and forgets', async () => {
  const storeClient = await connected(cluster);
  const limiter = new RateLimiterRedis({
    storeClient,
    points: 2,
    duration: 600,
    rejectIfRedisNotReady: true,
  });
  for (const user of users) {
    expect(await limiter.consume(user, 2)).toMatchObject({ remainingPoints: 0, isFirstInDuration: true });
    await expect(limiter.consume(user)).rejects.toMatchObject({ consumedPoints: 3 });
    await limiter.block(user, 60);
    expect((await limiter.get(user))?.msBeforeNext).toBeLessThanOrEqual(60_000);
    expect(await limiter.delete(user)).toBe(true);
    expect(await limiter.get(user)).toBeNull();
  }
});

test('rate-limit-redis limits an Express app, with its script on every primary', async () => {
  const redis = adapt(cluster);
  const store = new LimitStore({ sendCommand: (command, ...args) => redis.call(command, ...args) });
  const app = express()
    .use(rateLimit({ store, limit: 1, windowMs: 600_000, keyGenerator: ({ path }) => path }))
    .use((_request, response) => response.end());
  const url = await serve(createServer(app));
  for (const status of [200, 429])
    for (const user of users) expect((await fetch(`${url}/${user}`)).status).toBe(status);
});

test('@fastify/redis shares and closes the client, and @fastify/rate-limit limits with it', async () => {
  const client = adapt(cluster);
  const app = fastify();
  await app.register(fastifyRedis, { client, closeClient: true });
  await app.register(fastifyRateLimit, {
    redis: client,
    max: 1,
    timeWindow: 600_000,
    keyGenerator: ({ url }) => url,
  });
  app.get('/:user', ({ params }) => app.redis.incr(`visits:${params.user}`));
  for (const user of users) {
    expect((await app.inject(`/${user}`)).body).toBe('1');
    expect((await app.inject(`/${user}`)).statusCode).toBe(429);
    expect(await client.exists(`fastify-rate-limit-/${user}`)).toBe(1);
  }
  await app.close();
  expect(client.status).toBe('end');
});

test('connect-redis 8 keeps a session, with its expiry, until it is destroyed', async () => {
  const client = adapt(cluster);
  const store = new SessionStore({ client, ttl: 600 });
  const app = express()
    .use(session({ store, secret: 'test', resave: false, saveUninitialized: false }))
    .get('/', ({ session }, response) => {
      session.visits = (session.visits ?? 0) + 1;
      response.json({ id: session.id, visits: session.visits });
    });
  const url = await serve(createServer(app));
  const first = await fetch(url);
  const { id } = await first.json();
  const again = async () =>
    (await fetch(url, { headers: { cookie: first.headers.get('set-cookie') } })).json();
  expect(await again()).toEqual({ id, visits: 2 });
  expect(await client.ttl(`sess:${id}`)).toBeGreaterThan(500);
  await store.destroy(id);
  expect((await again()).visits).toBe(1);
});

test.for([
  ['Redis', () => createAdapter(adapt(cluster), adapt(cluster))],
  ['sharded', () => createShardedAdapter(adapt(cluster), adapt(cluster))],
  ['streams', () => createStreamsAdapter(adapt(cluster))],
] as const)("socket.io's %s adapter joins two servers", async ([kind, adapter], { skip }) => {
  if (kind === 'sharded' && cluster.server.version.startsWith('6.')) skip();
  const https = [createServer(), createServer()];
  const [here, there] = https.map((http) => new Server(http, { adapter: adapter() }));
  const [, url] = await Promise.all(https.map(serve));
  there.on('connection', (socket) => socket.join('room'));
  const client = io(url, { transports: ['websocket'], reconnection: false });
  await next(client, 'connect');
  await vi.waitFor(async () => expect(await here.in('room').fetchSockets()).toHaveLength(1), 20_000);
  const heard: unknown[] = [];
  client.on('news', (news) => heard.push(news));
  // The adapters do not say when their subscriptions are in place.
  await until(() => here.to('room').emit('news', Buffer.of(0, 255)) && heard.length > 0);
  expect(heard[0]).toEqual(Buffer.of(0, 255));
  client.close();
  await Promise.all([here.close(), there.close()]);
});

test.each([
  ['4', Redlock4, 'unlock'],
  ['5', Redlock5, 'release'],
])('redlock %s admits one holder at a time', async (version, Redlock, release) => {
  const [mine, theirs] = [0, 1].map(() => new Redlock([adapt(cluster)], { retryCount: 0 }));
  for (const user of users) {
    const keys = [`{${user}}:lock${version}`, `{${user}}:other${version}`];
    const lock = await (await mine.acquire(keys, 60_000)).extend(120_000);
    await expect(theirs.acquire(keys, 60_000)).rejects.toThrow(/attempts|quorum/);
    await lock[release]();
    await (await theirs.acquire(keys, 60_000))[release]();
  }
});

test('redis-semaphore admits no more than its limit', async () => {
  const redis = adapt(cluster);
  const options = { acquireAttemptsLimit: 1, lockTimeout: 60_000 };
  for (const [limit, make] of [
    [1, () => new Mutex(redis, 'door', options)],
    [2, () => new Semaphore(redis, 'room', 2, options)],
  ] as const) {
    const holders = Array.from({ length: limit }, make);
    for (const holder of holders) await holder.acquire();
    const late = make();
    expect(await late.tryAcquire()).toBe(false);
    for (const holder of holders) await holder.release();
    expect(await late.tryAcquire()).toBe(true);
    await late.release();
  }
});

test('graphql-redis-subscriptions delivers by name and by pattern', async () => {
  const pubsub = new RedisPubSub({ publisher: adapt(cluster), subscriber: adapt(cluster) });
  const heard: unknown[] = [];
  const id = await pubsub.subscribe('post.added', ({ n }) => heard.push(`name ${n}`));
  await pubsub.subscribe('post.*', ({ n }) => heard.push(`pattern ${n}`), { pattern: true });
  await pubsub.publish('post.added', { n: 1 });
  await until(() => heard.length === 2);
  pubsub.unsubscribe(id);
  await pubsub.publish('post.added', { n: 2 });
  await until(() => heard.length === 3);
  expect(heard.sort()).toEqual(['name 1', 'pattern 1', 'pattern 2']);
  expect(await pubsub.close()).toEqual(['OK', 'OK']);
});
