import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster, TestNode } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, holdSlotOf, numbered, open, ownCluster, shareCluster } from '../support/real-cluster';
import { startScripted } from '../support/scripted-cluster';
import { HAS_IPV6, resolveNames, serve, succeeds, Tunnel, tunnelsTo } from './network';

let cluster: TestCluster;
shareCluster((started) => {
  cluster = started;
});

const KEYS = numbered('spread', 20);
const NOTHING = KEYS.map(() => null);

/** Reads a key through an `ASK` and then a `MOVED`, and gives the addresses that they led to. */
async function followAMove(on: TestCluster, redis: ReturnType<typeof open>, key: string) {
  await redis.set(key, 'v');
  const redirects = record(redis, 'redirect');
  const { target, release } = await holdSlotOf(on, key, [key]);
  expect(await redis.get(key)).toBe('v');
  await release();
  expect(await redis.get(key)).toBe('v');
  expect(redirects[0]?.kind).toBe('ASK');
  return { target, ledTo: [...new Set(redirects.map(({ to }) => to))] };
}

/** Has the nodes announce themselves in another way until the test ends. Redis 6.2 cannot. */
async function announce(type: string, hostname: (index: number) => string) {
  const setAll = async (endpoint: string, name: typeof hostname) => {
    for (const [i, node] of cluster.nodes.entries())
      await node.call(
        'CONFIG',
        'SET',
        'cluster-preferred-endpoint-type',
        endpoint,
        'cluster-announce-hostname',
        name(i),
      );
    await until(async () => {
      const maps = await Promise.all(cluster.nodes.map((node) => node.call('CLUSTER', 'SLOTS')));
      return new Set(maps.map(String)).size === 1;
    });
  };
  onTestFinished(() => setAll('ip', () => ''));
  await setAll(type, hostname);
}

const isOld = () => cluster.server.version.startsWith('6.');

test('mapAddress covers the map, both redirects, leases and scans', async () => {
  const { tunnels, mapAddress, seed } = await tunnelsTo(cluster.nodes);
  const redis = open(seed, { mapAddress });
  const ups = record(redis, 'nodeUp');
  const { target, ledTo } = await followAMove(cluster, redis, 'mapped');
  expect(ledTo).toEqual([mapAddress(target).address]);
  expect(await redis.blpop('{mapped}list', 0.01)).toBeNull();
  expect(mapAddress(target).carried).toContain('BLPOP');
  const keys = [];
  for await (const key of redis.scanKeys({ match: 'mapp*' })) keys.push(key);
  expect(keys).toEqual(['mapped']);
  const addresses = new Set(tunnels.map(({ address }) => address));
  expect(new Set(ups.map(({ node }) => node))).toEqual(addresses);
  expect(new Set(Object.keys(redis.stats().nodes))).toEqual(addresses);
});

test('mapAddress may give nothing, or a port as a string', async () => {
  expect(await open(cluster.url, { mapAddress: () => undefined }).mget(KEYS)).toEqual(NOTHING);
  const mapAddress = ({ port }: { port: number }) => ({ host: 'localhost', port: String(port) });
  expect(await open(cluster.url, { mapAddress }).mget(KEYS)).toEqual(NOTHING);
});

test.for([
  ['throws', () => JSON.parse('{'), /mapAddress failed: .*JSON/],
  ['is async', async (address: unknown) => address, /must give \{ host, port \}/],
  ['gives a string', () => 'localhost', /must give \{ host, port \}/],
  ['gives no host', ({ port }: { port: number }) => ({ port }), /must give \{ host, port \}/],
] as const)('says so when mapAddress %s', async ([, mapAddress, message]) => {
  const error = await failureOf(open(cluster.url, { mapAddress: mapAddress as never }).get('k'));
  expect(error).toMatchObject({ code: 'UNREACHABLE', message: expect.stringMatching(message) });
});

test('names an announced address that cannot be reached, and recovers once it can', async () => {
  const { tunnels, mapAddress } = await tunnelsTo(cluster.nodes);
  for (const tunnel of tunnels) tunnel.close();
  const redis = open(cluster.url, { mapAddress });
  const { address } = mapAddress(await cluster.ownerOf('k'));
  const error = await failureOf(redis.set('k', 'v'));
  expect(error).toMatchObject({ code: 'UNREACHABLE', outcome: 'not-applied', node: address });
  expect(error.message).toMatch(/ECONNREFUSED.*mapAddress/);
  await Promise.all(tunnels.map((tunnel) => tunnel.open()));
  await until(() => succeeds(redis.mget(KEYS)));
});

test('tells a call with no key, too, that the announced addresses cannot be reached', async () => {
  const { tunnels, mapAddress } = await tunnelsTo(cluster.nodes);
  for (const tunnel of tunnels) tunnel.close();
  const error = await failureOf(open(cluster.url, { mapAddress }).ping());
  expect(error.code).toBe('UNREACHABLE');
});

test('follows announced host names, and names one that does not resolve', async ({ skip }) => {
  skip(isOld());
  const names = resolveNames({});
  await announce('hostname', (i) => `node-${i}.test`);
  const redis = open(cluster.url);
  const error = await failureOf(redis.get('named'));
  expect(error).toMatchObject({ code: 'UNREACHABLE', message: expect.stringMatching(/ENOTFOUND node-\d/) });
  for (const i of cluster.nodes.keys()) names[`node-${i}.test`] = '127.0.0.1';
  await until(() => succeeds(redis.mget(KEYS)));
  const { target, ledTo } = await followAMove(cluster, redis, 'named');
  expect(ledTo).toEqual([`node-${cluster.nodes.indexOf(target)}.test:${target.port}`]);
});

test('takes an empty endpoint for the host that it asked', async ({ skip }) => {
  skip(isOld());
  await announce('unknown-endpoint', () => '');
  const redis = open(`localhost:${cluster.nodes[0]?.port}`);
  const { target, ledTo } = await followAMove(cluster, redis, 'empty');
  expect(ledTo).toEqual([`localhost:${target.port}`]);
});

test('never dials an unknown endpoint, and says why there is no map', async ({ skip }) => {
  skip(isOld());
  resolveNames({});
  await announce('hostname', () => '');
  const redis = open(cluster.url, { timeoutMs: 1500 });
  expect((await failureOf(redis.get('k'))).message).toContain('announces no address');
  expect(Object.keys(redis.stats().nodes)).toEqual([cluster.seeds[0]]);
});

test('works over IPv6, and moves to another cluster when the name of the seed does', async ({ skip }) => {
  skip(!HAS_IPV6);
  const names = resolveNames({ 'seed.test': '::1' });
  const six = await ownCluster({
    primaries: 2,
    config: { bind: '::1 127.0.0.1', 'cluster-announce-ip': '::1' },
  });
  const [first] = six.nodes as [TestNode];
  const { target, ledTo } = await followAMove(six, open(`redis://[::1]:${first.port}`), 'six');
  expect(ledTo).toEqual([`[::1]:${target.port}`]);

  const next = await Tunnel.to(cluster.nodes[0] as TestNode);
  await Tunnel.to(first, '::1', next.port);
  const redis = open(`seed.test:${next.port}`);
  expect(await redis.get('six')).toBe('v');
  names['seed.test'] = '127.0.0.1';
  await Promise.all(six.nodes.map((node) => six.kill(node)));
  expect(await redis.get('six')).toBeNull();
  expect((await redis.nodes()).map(({ id }) => id).sort()).toEqual(cluster.nodes.map(({ id }) => id).sort());
});

test('behind one endpoint, a MOVED to the same address opens another socket', async () => {
  const owner = await cluster.ownerOf('balanced');
  const balancer = await Tunnel.to(cluster.nodes.find((node) => node !== owner) as TestNode);
  const redis = open(balancer.address, { mapAddress: () => balancer });
  await redis.ready();
  balancer.target = owner;
  expect(await redis.incr('balanced')).toBe(1);
  expect(redis.stats().moved).toBe(1);
});

test('a write after the server has closed an idle connection succeeds', async () => {
  const server = await serve({ config: { timeout: 1 } });
  const redis = await connect({ seeds: [server.address] });
  const downs = record(redis, 'nodeDown');
  await until(() => downs.length > 0);
  expect(await redis.incr('idle')).toBe(1);
});

test('keys without a hash tag never make a command of over 3,999 arguments', async () => {
  const { cluster: scripted, redis } = await startScripted(1);
  await redis.mset(numbered('many', 5000).flatMap((key) => [key, 'v']));
  expect(scripted.log.reduce((most, { args }) => Math.max(most, args.length), 0)).toBeLessThan(3999);
});
