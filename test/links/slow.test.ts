import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import { connect, infoCount, open, shareCluster } from '../support/real-cluster';
import { connectSteadily } from '../support/steady-client';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, proxy: true, nodeTimeoutMs: 15_000 });

/** A user who may not ask the server what it sees of a connection. */
const RESTRICTED = { username: 'restricted', password: 'secret' };
beforeAll(async () => {
  await cluster.nodes[0].call('ACL', 'SETUSER', 'restricted', 'on', '>secret', '~*', '+@all', '-@dangerous');
});
afterEach(() => cluster.shapeLink(cluster.nodes[0], {}));

const steadyClient = (options?) => connectSteadily(cluster, options);

describe('a thin link', () => {
  test.each([
    ['a plain write', {}],
    ['an exactly-once write', { exactlyOnce: true }],
    ['the write of a user who may not list clients', RESTRICTED],
  ])('carries %s of a megabyte at 2 Mbit/s, and its neighbour', async (name, options) => {
    const redis = await steadyClient(options);
    await cluster.shapeLink(cluster.nodes[0], { roundTripMs: 200, uploadBytesPerSecond: 250_000 });
    const calls = [redis.set('large', 'x'.repeat(1_000_000)), redis.incr(name)];
    expect(await Promise.all(calls)).toEqual(['OK', 1]);
  });

  test('carries a write behind an upload that has timed out, and behind such a download', async () => {
    const redis = await steadyClient();
    const hasty = redis.with({ timeoutMs: 200 });
    const bytesPerSecond = 60_000;
    await cluster.shapeLink(cluster.nodes[0], {
      uploadBytesPerSecond: bytesPerSecond,
      downloadBytesPerSecond: bytesPerSecond,
    });
    for (const late of [() => hasty.set('late', 'x'.repeat(120_000)), () => hasty.get('late')]) {
      const [error, count] = await Promise.all([failureOf(late()), redis.incr('behind')]);
      expect([error.code, count]).toEqual(['TIMEOUT', expect.any(Number)]);
    }
  });

  test.each([
    ['a user who may list clients', {}],
    ['one who may not', RESTRICTED],
  ])('that dies under an upload is given up, for %s', async (_, options) => {
    const redis = await connect(cluster, options);
    await cluster.shapeLink(cluster.nodes[0], { uploadBytesPerSecond: 500_000 });
    const upload = failureOf(redis.set('cut', 'x'.repeat(300_000)));
    await sleep(100);
    await cluster.silenceConnections(cluster.nodes[0]);
    expect(await upload).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
    expect(await redis.get('cut')).toBeNull();
  });
});

test('a search that the server runs on a thread closes nothing, and fails no bystander', async (context) => {
  const [node] = cluster.nodes;
  const [known] = (await node.call('COMMAND', 'INFO', 'VSIM')) as unknown[];
  context.skip(known === null, 'the server has no vector sets');
  const loader = open(cluster.seeds, { timeoutMs: 60_000 });
  const attributes = JSON.stringify({ list: Array.from({ length: 3000 }, (_, i) => i) });
  const pipeline = loader.pipeline();
  for (let i = 0; i < 300; i++)
    pipeline.call('VADD', 'vectors', 'VALUES', 2, i, 1, `item:${i}`, 'SETATTR', attributes);
  await pipeline.exec();
  const search = (redis, terms: number) => {
    const filter = Array(terms).fill('(-1 in .list)').join(' or ');
    return redis.call('VSIM', 'vectors', 'VALUES', 2, 1, 1, 'TRUTH', 'FILTER', filter);
  };
  const start = performance.now();
  await search(loader, 2);
  const terms = Math.ceil((2 * 2000) / (performance.now() - start));

  for (const options of [{}, RESTRICTED]) {
    const redis = await steadyClient(options);
    const pop = redis.blpop('jobs', 0);
    await until(async () => (await infoCount(node, 'blocked_clients:')) === 1);
    const calls = [search(redis, terms), redis.del('bystander'), redis.rpush('jobs', 'job'), pop];
    expect(await Promise.all(calls)).toEqual([[], 0, 1, ['jobs', 'job']]);
  }
});
