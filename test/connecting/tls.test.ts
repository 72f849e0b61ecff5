import { randomBytes } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { expect, test } from 'vitest';
import { Cluster } from '../../src';
import type { ClientTls, TestCluster, TestNode } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { failureOf, printed, until } from '../support/observe';
import { numbered, open, shareCluster } from '../support/real-cluster';
import { resolveNames, serve, succeeds, Tunnel, tunnelsTo } from './network';

// As on Azure: the nodes announce addresses, and their certificate holds only a name.
let cluster: TestCluster;
let tls: Required<ClientTls>;
let url: string;
shareCluster(
  (started) => {
    cluster = started;
    tls = started.tls as typeof tls;
    url = `rediss://localhost:${started.nodes[0]?.port}`;
  },
  { primaries: 2, replicas: 1, tls: { names: ['localhost', '*.nodes.test'], clientCertificates: true } },
);

const KEYS = numbered('tls', 20);
const NOTHING = KEYS.map(() => null);

test("reaches every node with a certificate that holds only the seed's name", async () => {
  const redis = open(url, { tls });
  await redis.mset(numbered('spread', 20).flatMap((key) => [key, key]));
  expect(await redis.mget(numbered('spread', 20))).toEqual(numbered('spread', 20));
  expect(await redis.with({ readFrom: 'replica' }).mget(KEYS)).toEqual(NOTHING);
  const [popped] = await Promise.all([redis.blpop('jobs', 5), redis.rpush('jobs', 'one')]);
  expect(popped).toEqual(['jobs', 'one']);
});

test('carries large and small binary replies intact', async () => {
  const redis = open(url, { tls }).with({ buffers: true });
  const values = [1, 4095, 16_384, 16_385, 70_000, 3_000_000, 7].map((size) => randomBytes(size));
  await Promise.all(values.map((value, i) => redis.set(`{blob}${i}`, value)));
  const replies = await Promise.all([...values, ...values].map((_, i) => redis.get(`{blob}${i % 7}`)));
  expect(replies.map((reply, i) => values[i % 7]?.equals(reply as Buffer))).not.toContain(false);
});

test('keeps writes whole through a reshard', async () => {
  const load = new WriteLoad(open(url, { tls }), 'load');
  await until(() => load.issued > 100);
  const slots = Array.from({ length: 256 }, (_, i) => i);
  await cluster.moveSlots(slots, cluster.nodes[1] as TestNode, { pauseMs: 20 });
  expect(await load.audit(cluster)).toMatchObject(CLEAN);
  expect(load.errors).toEqual([]);
});

test('reports a write whose reply was lost as unknown, and connects again', async () => {
  const redis = open(url, { tls });
  await redis.get('cut');
  const cut = cluster.cutConnections(await cluster.ownerOf('cut'));
  expect(await failureOf(redis.incr('cut'))).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
  await cut;
  expect(await redis.get('cut')).toBe('1');
});

test('accepts a certificate for the announced address, by default and through mapAddress', async () => {
  const server = await serve({ tls: { names: ['127.0.0.1'] } });
  expect(await open(server.url, { tls: server.tls }).ping()).toBe('PONG');

  resolveNames({ localhost: '127.0.0.1', 'gateway.test': '127.0.0.1' });
  const { mapAddress, tunnels } = await tunnelsTo(cluster.nodes);
  const redis = open(url, { tls, mapAddress: (node) => ({ ...mapAddress(node), host: 'gateway.test' }) });
  expect(await redis.mget(KEYS)).toEqual(NOTHING);
  expect(tunnels[1]?.carried).not.toBe('');
});

test.for([
  ['rediss://', () => undefined],
  ['tls: true', () => true],
  [
    'options that leave it undefined',
    () => ({ cert: tls.cert, key: tls.key, rejectUnauthorized: undefined }),
  ],
] as const)('verifies the certificate with %s', async ([, options]) => {
  const error = await failureOf(open(url, { tls: options() }).set('k', 'v'));
  expect(error).toMatchObject({ code: 'TLS', outcome: 'not-applied' });
  expect(error.message).toMatch(/localhost:\d+.*not trusted.*tls\.ca/);
});

test('refuses a trusted certificate that is for another name', async () => {
  const error = await failureOf(open(cluster.url, { tls }).get('k'));
  expect(error.code).toBe('TLS');
  expect(error.message).toMatch(/127\.0\.0\.1.*servername/);
});

test.for([
  ['servername', () => ({ ...tls, servername: 'a.nodes.test' })],
  ['checkServerIdentity', () => ({ ...tls, checkServerIdentity: () => undefined })],
  ['rejectUnauthorized', () => ({ cert: tls.cert, key: tls.key, rejectUnauthorized: false })],
  ['secureContext', () => ({ secureContext: createSecureContext(tls), servername: 'localhost' })],
  ['maxVersion', () => ({ ...tls, servername: 'localhost', maxVersion: 'TLSv1.2' as const })],
] as const)("honours the caller's %s", async ([, options]) => {
  expect(await open(cluster.seeds, { tls: options() }).mget(KEYS)).toEqual(NOTHING);
});

test("a servername is the only name accepted, and the caller's own check can refuse", async () => {
  const misnamed = await failureOf(open(url, { tls: { ...tls, servername: 'other.test' } }).get('k'));
  expect(misnamed.code).toBe('TLS');
  const checkServerIdentity = () => new Error('the pin differs');
  const pinned = await failureOf(open(url, { tls: { ...tls, checkServerIdentity } }).get('k'));
  expect(pinned).toMatchObject({ code: 'TLS', message: expect.stringContaining('the pin differs') });
});

test.for(['TLSv1.2', 'TLSv1.3'] as const)(
  'says that a client certificate is wanted, and recovers once it is not (%s)',
  async (maxVersion) => {
    const server = await serve({ tls: { clientCertificates: true } });
    const redis = open(server.url, { tls: { ca: server.tls?.ca, maxVersion } });
    const error = await failureOf(redis.get('k'));
    expect(error).toMatchObject({ code: 'TLS', message: expect.stringContaining('tls.cert') });
    await server.call('CONFIG', 'SET', 'tls-auth-clients', 'no');
    await until(() => succeeds(redis.get('k')));
  },
);

test('sends no password to an untrusted server, and recovers once a trusted one answers', async () => {
  const options = { tls: true, password: 'sesame' };
  const [stranger, trusted] = await Promise.all([serve(options), serve(options)]);
  const tunnel = await Tunnel.to(stranger);
  const redis = open(tunnel.address, { tls: trusted.tls, password: 'sesame' });
  await stranger.call('CONFIG', 'RESETSTAT');
  expect((await failureOf(redis.get('k'))).code).toBe('TLS');
  expect(await stranger.call('INFO', 'commandstats')).not.toContain('cmdstat_auth');
  tunnel.target = trusted;
  await until(() => succeeds(redis.get('k')));
});

test('says that the port expects TLS, and sends no password in the clear', async () => {
  const tunnel = await Tunnel.to(cluster.nodes[0] as TestNode);
  const error = await failureOf(open(tunnel.address, { password: 'sesame' }).get('k'));
  expect(error).toMatchObject({ code: 'TLS', outcome: 'not-applied' });
  expect(error.message).toMatch(new RegExp(`${tunnel.address}.*expects TLS`));
  expect(tunnel.carried).not.toContain('sesame');
});

test('says that the port does not speak TLS', async () => {
  const server = await serve();
  const error = await failureOf(open(server.address, { tls: true }).get('k'));
  expect(error.code).toBe('TLS');
  expect(error.message).toMatch(new RegExp(`${server.address}.*does not speak TLS`));
});

test('refuses TLS options that cannot work, and shows no key', async () => {
  expect(() => new Cluster(url, { tls: { ca: './ca.pem' } })).toThrow(/tls\.ca takes the contents/);
  expect(() => new Cluster(url, { tls: false })).toThrow(/rediss/);
  expect(() => new Cluster(url, { tls: { ...tls, cert: tls.ca } })).toThrow(/TLS options cannot be used/);
  const redis = open(cluster.url, { tls });
  const error = await failureOf(redis.get('k'));
  expect(printed([redis, error, redis.stats()])).not.toContain(tls.key.split('\n')[1]);
});
