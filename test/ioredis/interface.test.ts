import { lookup } from 'node:dns';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { keySlot, SlotwiseError } from '../../src';
import { Cluster, ReplyError } from '../../src/adapters/ioredis';
import { toCoreOptions } from '../../src/adapters/ioredis/options';
import { toSeeds } from '../../src/adapters/ioredis/startup-nodes';
import { startServer, type TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { connectionsNamed, numbered, shareCluster } from '../support/real-cluster';
import { adapt, connected, next, startupNodes } from './adapter';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1, nodeTimeoutMs: 10_000 });

function statuses(redis: Cluster) {
  const seen: string[] = [];
  for (const status of ['connecting', 'connect', 'ready', 'disconnecting', 'close', 'end'])
    redis.on(status, () => seen.push(status));
  return seen;
}

async function loneServer(options?, serverOptions?) {
  const server = await startServer(serverOptions);
  const redis = new Cluster([server.address], { lazyConnect: true, ...options });
  onTestFinished(async () => {
    redis.disconnect();
    await server.stop();
  });
  return { server, redis };
}

describe('status', () => {
  test('goes from wait to end and back, whatever a library writes to it', async () => {
    const redis = adapt(cluster, { lazyConnect: true });
    const seen = statuses(redis);
    expect(redis).toMatchObject({ status: 'wait', isCluster: true });
    expect(await redis.ping()).toBe('PONG');
    await expect(redis.connect()).rejects.toThrow(/^Redis is already connecting\/connected$/);
    redis.status = 'end';
    const last = redis.incr('before quit');
    expect([await redis.quit(), await last, await redis.quit()]).toEqual(['OK', 1, 'OK']);
    await until(() => seen.includes('end'));
    expect(seen).toEqual(['connecting', 'connect', 'ready', 'disconnecting', 'close', 'end']);
    expect(redis.nodes()).toEqual([]);
    for (const call of [redis.get('k'), redis.multi().get('k').exec(), redis.subscribe('c')])
      await expect(call).rejects.toThrow(/^Connection is closed\.$/);
    expect(await redis.pipeline().get('k').exec()).toMatchObject([[{ message: 'Connection is closed.' }]]);
    await redis.connect();
    expect(await redis.get('before quit')).toBe('1');
  });

  test('disconnect ends a blocking call', async () => {
    const redis = await connected(cluster);
    const blocked = redis.blpop('nothing', 0);
    redis.disconnect();
    await expect(blocked).rejects.toThrow('Connection is closed.');
  });

  test('disconnect lets a call that is on its way be answered', async () => {
    const redis = await connected(cluster);
    const written = redis.set('before disconnect', 1);
    redis.disconnect();
    expect(await written).toBe('OK');
  });

  test('shows an outage, during which enableOfflineQueue: false refuses calls', async () => {
    const { server, redis } = await loneServer({ enableOfflineQueue: false });
    await redis.connect();
    await server.kill();
    await until(() => redis.status === 'reconnecting');
    await expect(redis.get('k')).rejects.toThrow("Cluster isn't ready");
    await server.restart();
    await until(() => redis.status === 'ready');
    expect(await redis.get('k')).toBeNull();
  });

  test('connect rejects when no seed answers, and clusterRetryStrategy can give up', async () => {
    const clusterRetryStrategy = vi.fn((times) => (times < 3 ? 1 : null));
    const { server, redis } = await loneServer({ clusterRetryStrategy });
    await server.kill();
    const ended = next(redis, 'end');
    const connecting = redis.connect();
    const waiting = failureOf(redis.set('k', 1));
    await expect(connecting).rejects.toThrow('None of startup nodes is available');
    await ended;
    expect(await waiting).toMatchObject({ outcome: 'not-applied' });
    expect(clusterRetryStrategy).toHaveBeenCalledTimes(3);
  });

  test('a wrong password is named, and the right one logs in', async () => {
    const { redis } = await loneServer({ redisOptions: { password: 'wrong' } }, { password: 'right' });
    const error = next(redis, 'error');
    await expect(redis.connect()).rejects.toThrow('WRONGPASS');
    expect(await error).toMatchObject({ code: 'WRONGPASS' });
    const other = redis.duplicate([], { redisOptions: { password: 'right' } });
    expect(await other.ping().finally(() => other.quit())).toBe('PONG');
  });
});

describe('options', () => {
  const core = (options) => toCoreOptions([], options);

  test('that matter are mapped', () => {
    const redisOptions = { username: 'u', password: 'p', tls: {}, connectTimeout: 7, commandTimeout: 8 };
    expect(core({ redisOptions, scaleReads: 'slave', slotsRefreshInterval: 9 })).toMatchObject({
      username: 'u',
      password: 'p',
      tls: {},
      connectTimeoutMs: 7,
      timeoutMs: 8,
      readFrom: 'replica',
      refreshIntervalMs: 9,
    });
    expect(core({ redisOptions: { maxRetriesPerRequest: null } }).timeoutMs).toBe(Infinity);
    expect(toSeeds([7000, '7001', { port: 7002 }])).toEqual(
      [7000, 7001, 7002].map((port) => ({ host: '127.0.0.1', port })),
    );
  });

  test('natMap is applied, as an object or a function', async () => {
    const table = Object.fromEntries(
      cluster.nodes.map(({ address, port }) => [address, { host: 'localhost', port }]),
    );
    for (const natMap of [table, (address) => table[address]]) {
      const redis = await connected(cluster, { natMap });
      expect(redis.nodes().map(({ options }) => options.host)).toEqual(Array(6).fill('localhost'));
      expect(await redis.set('mapped', 1)).toBe('OK');
    }
  });

  test('commandTimeout gives the error that ioredis does, with an outcome', async () => {
    const { server, redis } = await loneServer({ redisOptions: { commandTimeout: 50 } });
    await server.kill();
    expect(await failureOf(redis.incr('k'))).toMatchObject({
      message: 'Command timed out',
      outcome: 'not-applied',
    });
  });

  test('with no purpose left are accepted, and duplicate merges redisOptions', async () => {
    const redis = adapt(cluster, {
      maxRedirections: 0,
      enableAutoPipelining: true,
      enableOfflineQueue: undefined,
      dnsLookup: lookup,
      redisOptions: { keepAlive: 1 },
    });
    const copy = redis.duplicate(undefined, { lazyConnect: true, redisOptions: { noDelay: true } });
    expect(copy.options).toMatchObject({ maxRedirections: 0, redisOptions: { keepAlive: 1, noDelay: true } });
    expect(await redis.ping()).toBe('PONG');
  });

  test.each([
    ['scaleReads', { scaleReads: () => {} }],
    ['useSRVRecords', { useSRVRecords: true }],
    ['himportFieldsets', { himportFieldsets: [{}] }],
    ['dnsLookup', { dnsLookup: (_host, done) => done(null, '127.0.0.1') }],
    ['db', { redisOptions: { db: 1 } }],
    ['replyMapping', { redisOptions: { replyMapping: 'resp3' } }],
    ['timeoutMs', { redisOptions: { commandTimeout: -1 } }],
  ])('%s throws if it cannot be honoured', (name, options) => {
    expect(() => new Cluster(startupNodes(cluster), { ...options, lazyConnect: true })).toThrow(name);
  });
});

test('has none of the members by which libraries recognise node-redis', () => {
  const redis = adapt(cluster, { lazyConnect: true });
  expect(
    ['pSubscribe', 'sSubscribe', 'scanIterator', 'masters', 'isOpen'].filter((name) => name in redis),
  ).toEqual([]);
});

test('nodes are listed at once, and each answers for itself', async () => {
  const redis = await connected(cluster, { keyPrefix: 'scanned:' });
  const keys = numbered('k', 30);
  await redis.mset(keys.flatMap((key) => [key, 1]));
  expect(['all', 'master', 'slave'].map((role) => redis.nodes(role).length)).toEqual([6, 3, 3]);
  expect(redis.slots[keySlot('k')][0]).toBe((await cluster.ownerOf('k')).address);
  const stored = keys.map((key) => `scanned:${key}`).sort();
  expect((await redis.scanStream({ match: 'scanned:*' }).toArray()).flat().sort()).toEqual(stored);
  const sha = await redis.script('LOAD', 'return 7');
  for (const node of redis.nodes('master')) {
    expect(await node.call('INFO', 'server')).toContain(`tcp_port:${node.options.port}`);
    expect(await node.send_command('SCRIPT', ['EXISTS', sha])).toEqual([1]);
    expect(await node.client('LIST')).toContain('cmd=client');
    const [, own] = await node.scan(0, 'MATCH', 'scanned:*', 'COUNT', 1000);
    expect((await node.scanStream({ match: 'scanned:*' }).toArray()).flat().sort()).toEqual(own.sort());
    expect(await node.pipeline(own.map((key) => ['del', key])).exec()).toEqual(own.map(() => [null, 1]));
  }
  expect(await redis.exists(keys)).toBe(0);
  await new Promise((resolve, reject) =>
    redis.refreshSlotsCache((error) => (error ? reject(error) : resolve(0))),
  );
});

test('info goes to one node: alone, in a pipeline and in a transaction', async () => {
  const redis = adapt(cluster);
  const info = expect.stringContaining('role:master');
  expect(await redis.info()).toEqual(info);
  for (const batch of [redis.pipeline(), redis.multi()])
    expect(await batch.set('i', 1).info().config('GET', 'save').exec()).toEqual([
      [null, 'OK'],
      [null, info],
      [null, ['save', '']],
    ]);
});

test('a name is on one connection of each primary, also after a cut', async () => {
  const redis = await connected(cluster, { redisOptions: { connectionName: 'named' } });
  const blocked = redis.blpop('named', 0);
  const owner = await cluster.ownerOf('named');
  const named = (count) =>
    vi.waitFor(
      async () => expect(await connectionsNamed(cluster.nodes, 'named')).toHaveLength(count),
      10_000,
    );
  await until(async () => String(await owner.call('CLIENT', 'LIST')).includes('cmd=blpop'));
  await named(3);
  await redis.rpush('named', 1);
  await blocked;
  await cluster.cutConnections(owner);
  await redis.get('named');
  await named(3);
});

test('a pipeline spans slots, reads its arguments when they are given, and has custom commands', async () => {
  const redis = adapt(cluster);
  const pipeline = redis.pipeline();
  pipeline.defineCommand('first', { numberOfKeys: 1, lua: 'return redis.call("lindex", KEYS[1], 0)' });
  const callback = vi.fn();
  const items: string[] = [];
  for (const key of ['a', 'b', 'c']) {
    items[0] = key;
    pipeline.rpush(key, items).first(key, callback);
  }
  expect(await pipeline.exec()).toEqual(
    ['a', 'b', 'c'].flatMap((key) => [
      [null, 1],
      [null, key],
    ]),
  );
  await until(() => callback.mock.calls.length === 3);
  expect(callback.mock.calls).toEqual(['a', 'b', 'c'].map((key) => [null, key]));
});

test('what cannot be done safely is refused', async () => {
  const redis = adapt(cluster, { scripts: { two: { numberOfKeys: 2, lua: 'return 1' } } });
  expect(() => redis.watch('k')).toThrow('watch(keys');
  expect(() => redis.multi({ pipeline: false })).toThrow('chain the commands');
  expect(() => redis.pipeline().multi()).toThrow('nested');
  await expect(redis.call('WATCH', 'k')).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  await expect(redis.two('k')).rejects.toThrow('number of keys');
  const error = await failureOf(redis.multi().set('x', 1).set('y', 1).exec());
  expect(error.message).toMatch(/^CROSSSLOT Keys in request/);
  expect([error instanceof ReplyError, error instanceof SlotwiseError]).toEqual([true, true]);
});

test('messages come as events, once, as text and as bytes, and again after connect', async () => {
  const [redis, publisher] = [adapt(cluster), adapt(cluster)];
  const heard: unknown[] = [];
  for (const event of ['message', 'messageBuffer', 'pmessage', 'pmessageBuffer'])
    redis.on(event, (...args) => heard.push([event, ...args]));
  expect([
    await redis.subscribe('n1', 'n2'),
    await redis.subscribe('n1'),
    await redis.psubscribe('n*'),
  ]).toEqual([2, 2, 3]);
  await publisher.publish('n1', 'é');
  await until(() => heard.length >= 4);
  const bytes = [Buffer.from('n1'), Buffer.from('é')];
  expect(heard.sort()).toEqual([
    ['message', 'n1', 'é'],
    ['messageBuffer', ...bytes],
    ['pmessage', 'n*', 'n1', 'é'],
    ['pmessageBuffer', 'n*', ...bytes],
  ]);
  expect(await redis.punsubscribe()).toBe(2);
  redis.disconnect(true);
  await until(() => publisher.publish('n2', 'again').then(() => heard.length > 4));
  expect(heard[4]).toEqual(['message', 'n2', 'again']);
});

test('takes the loose settings that ioredis takes, and shows no password', async () => {
  const { redis } = await loneServer({ natMap: null, redisOptions: { password: 'not needed', db: '0' } });
  redis.defineCommand('seven', { lua: Buffer.from('return 7'), numberOfKeys: 1 });
  expect(await redis.seven('key')).toBe(7);
  expect(redis.options.redisOptions.password).toBe('not needed');
  const clients = [redis, ...redis.nodes()];
  expect(clients).toHaveLength(2);
  expect(inspect(clients, { depth: 9 }) + JSON.stringify(clients)).not.toContain('not needed');
});
