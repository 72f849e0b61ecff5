import { expect, test } from 'vitest';
import { failureOf } from '../support/observe';
import { numbered, open } from '../support/real-cluster';
import { HAS_IPV6, resolveNames, serve, Tunnel } from './network';

test('runs every kind of call in the database of its URL, also after a restart', async () => {
  const server = await serve();
  const redis = open(`${server.url}/3`);
  const keys = numbered('key', 10);
  await redis.mset(keys.flatMap((key) => [key, key]));
  expect(await redis.with({ readFrom: 'replica' }).mget(keys)).toEqual(keys);
  expect(await redis.pipeline().incr('a').rpush('b', 'job').exec()).toEqual([1, 1]);
  expect(await redis.blpop('b', 1)).toEqual(['b', 'job']);
  expect(await redis.watch('a', (tx) => tx.multi().incr('a').exec())).toEqual([2]);
  expect(await redis.defineScript("return redis.call('INCR', KEYS[1])")(['a'], [])).toBe(3);
  expect(await redis.dbsize()).toBe(11);
  expect(await redis.with({ exactlyOnce: true }).incr('a')).toBe(4);
  const scanned = [];
  for await (const key of redis.scanKeys()) scanned.push(key);
  expect(scanned.sort()).toEqual(['a', ...keys]);
  expect(await redis.nodes()).toMatchObject([{ port: server.port, role: 'primary', slots: [[0, 16_383]] }]);

  await server.restart();
  await redis.get('a');
  await redis.set('a', 1);
  expect(await server.call('INFO', 'keyspace')).toMatch(/^# Keyspace\s+db3:keys=1,\S+\s*$/);
});

test('refuses what a cluster would refuse, and names the way out even in its first call', async () => {
  const { url } = await serve();
  for (const call of [
    (redis) => redis.pipeline().rename('a', 'b').exec(),
    (redis) => redis.rename('a', 'b'),
    (redis) => redis.msetnx({ a: 1, b: 2 }),
    (redis) => redis.multi().incr('a').incr('b').exec(),
    (redis) => redis.watch(['a', 'b'], () => {}),
    (redis) => redis.defineScript('return 1')(['a', 'b'], []),
  ])
    expect(await failureOf(call(open(url)))).toMatchObject({
      code: 'CROSSSLOT',
      message: expect.stringContaining('standalone: true'),
    });
});

test('says why a database is refused', async () => {
  const error = await failureOf(open(`${(await serve()).url}/99`).get('k'));
  expect(error).toMatchObject({
    code: 'HANDSHAKE',
    message: expect.stringMatching(/database 99.*out of range/),
  });
});

test('refuses two standalone servers as seeds', async () => {
  const servers = await Promise.all([serve(), serve()]);
  const error = await failureOf(open(servers.map(({ address }) => address)).set('k', 'v'));
  expect(error.message).toContain('must be the only seed');
});

test('works where the CLUSTER command has been removed', async () => {
  const server = await serve({ config: { 'rename-command': 'CLUSTER HIDDEN' } });
  expect(await open(server.url, { timeoutMs: 3000 }).incr('k')).toBe(1);
});

test.skipIf(!HAS_IPV6)('follows its name to the successor of a server that was demoted', async () => {
  const [old, successor] = await Promise.all([serve(), serve()]);
  const { port } = await Tunnel.to(old);
  await Tunnel.to(successor, '::1', port);
  const names = resolveNames({ 'primary.test': '127.0.0.1' });
  const redis = open(`primary.test:${port}`);
  await redis.watch('k', (tx) => tx.multi().incr('k').exec());
  await old.call('REPLICAOF', successor.host, successor.port);
  names['primary.test'] = '::1';
  expect(await redis.incr('k')).toBe(1);
  const leased = redis.with({ timeoutMs: 3000 });
  expect(await leased.watch('k', (tx) => tx.multi().incr('k').exec())).toEqual([2]);
  expect(await leased.blpop('list', 0.01)).toBeNull();
  expect(await successor.call('GET', 'k')).toBe('2');
});
