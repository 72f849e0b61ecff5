import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { CLEAN } from '../support/load';
import { failureOf, kindsOf, until } from '../support/observe';
import { connect, infoCount, shareCluster } from '../support/real-cluster';
import { carryOn, startWrites } from './under-load';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, proxy: true });

test('a socket that dies in silence on a healthy node is replaced, and only writes on the wire fail', async () => {
  const redis = await connect(cluster);
  const [node] = cluster.nodes;
  const writes = await startWrites(redis, 'silenced');
  await cluster.silenceConnections(node);
  const calls = [
    failureOf(redis.incr('once')),
    redis.get('once'),
    redis.with({ idempotent: true }).incr('again'),
  ];
  await until(() => !redis.stats().nodes[node.address].connected);
  expect(await Promise.all([...calls, redis.incr('held')])).toMatchObject([
    { outcome: 'unknown' },
    null,
    1,
    1,
  ]);
  await carryOn(writes);
  expect(await writes.audit(cluster)).toEqual(CLEAN);
  expect(kindsOf(writes.errors)).toEqual(['CONNECTION_LOST unknown']);
  expect(redis.stats().connects).toBe(2);
});

test('it is noticed under a blocked command, with no other call to show it', async () => {
  const redis = await connect(cluster);
  const [node] = cluster.nodes;
  const pop = failureOf(redis.blpop('jobs', 0));
  const read = redis.call('XREAD', 'BLOCK', 0, 'STREAMS', 'log', 0);
  await until(async () => (await infoCount(node, 'blocked_clients:')) === 2);
  await cluster.silenceConnections(node);
  await node.call('XADD', 'log', '1-1', 'field', 'value');
  expect(await pop).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
  expect(await read).toEqual([['log', [['1-1', ['field', 'value']]]]]);

  // The abandoned BLPOP does not stay on the server to swallow this.
  await until(async () => (await infoCount(node, 'blocked_clients:')) === 0);
  await redis.rpush('jobs', 'one');
  expect(await redis.blpop('jobs', 0)).toEqual(['jobs', 'one']);
});

test('an idle lease that died with it is not lent again', async () => {
  const redis = await connect(cluster);
  await redis.blpop('idle', 0.01);
  await cluster.silenceConnections(cluster.nodes[0]);
  await redis.get('idle');
  expect(await redis.blpop('idle', 0.01)).toBeNull();
});

test('an abort and close() end blocked commands on dead sockets', async () => {
  const redis = await connect(cluster);
  const [node] = cluster.nodes;
  const controller = new AbortController();
  const pops = [redis.with({ signal: controller.signal }), redis].map((view) =>
    failureOf(view.blpop('none', 0)),
  );
  await until(async () => (await infoCount(node, 'blocked_clients:')) === 2);
  await cluster.silenceConnections(node);
  controller.abort();
  await redis.close();
  expect(kindsOf(await Promise.all(pops))).toEqual(['ABORTED unknown', 'CLOSED unknown']);
});

test('so is one whose probe dies with it, during a pause of writes', async () => {
  const redis = await connect(cluster, { connectTimeoutMs: 60_000 });
  const [node] = cluster.nodes;
  await node.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
  const write = redis.with({ idempotent: true }).set('paused', 1);
  await until(async () => (await infoCount(node, 'blocked_clients:')) === 2);
  await cluster.silenceConnections(node);
  await node.call('CLIENT', 'UNPAUSE');
  expect(await write).toBe('OK');
});
