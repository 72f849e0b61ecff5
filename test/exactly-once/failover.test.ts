import { afterEach, expect, onTestFinished, test } from 'vitest';
import type { TestCluster, TestNode } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { failureOf, until } from '../support/observe';
import { connect, endsOfAMove, infoCount, ownCluster, shareCluster } from '../support/real-cluster';
import { ledgersOn } from './ledgers';
import { connectTapped } from './wire';

let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { replicas: 1, config: { appendonly: 'yes' } },
);
afterEach(() => cluster.healthy());

/** The keys `a`, `b` and `c` are on three shards, so no test waits out another's election. */
async function shardOf(key: string) {
  const primary = await cluster.ownerOf(key);
  const [replica] = (await cluster.replicasOf(primary)) as [TestNode];
  async function replicated() {
    const offset = await infoCount(primary, 'master_repl_offset:');
    await until(async () => (await infoCount(replica, 'master_repl_offset:')) >= offset);
  }
  return { primary, replica, replicated };
}

async function startLoad(prefix: string) {
  const load = new WriteLoad(await connect(cluster, { exactlyOnce: true, timeoutMs: 60_000 }), prefix, 500);
  onTestFinished(() => load.stop());
  await until(() => load.issued > 100);
  return load;
}

test('a planned failover with a cut causes no error', async () => {
  const { primary, replica } = await shardOf('a');
  const load = await startLoad('{a}planned');
  await Promise.all([cluster.failover(replica), cluster.cutConnections(primary)]);
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
});

test('the successor of a killed primary replays what ran, and runs what did not', async () => {
  const { primary, replicated } = await shardOf('b');
  const load = await startLoad('killed');
  const { redis, lose } = await connectTapped(cluster);
  await redis.incr('b');
  const fault = lose('replies', primary);
  const ran = redis.incr('b');
  await until(async () => (await primary.call('GET', 'b')) === '2');
  lose('requests', primary);
  const lost = redis.incr('b');
  await replicated();
  await cluster.kill(primary);
  onTestFinished(async () => {
    await cluster.restart(primary);
    await cluster.healthy();
  });
  await fault.cut();
  expect(await Promise.all([ran, lost, redis.get('b')])).toEqual([2, 3, '3']);
  await cluster.healthy();
  expect(await load.audit(cluster)).toMatchObject({ doubled: [], reordered: [], phantom: [] });
});

test('the successor of a frozen primary runs the writes that it swallowed', async () => {
  const { primary, replicated } = await shardOf('c');
  const redis = await connect(cluster, { exactlyOnce: true, timeoutMs: 60_000 });
  await redis.incr('c');
  await replicated();
  await cluster.freeze(primary);
  const replies = await Promise.all([redis.incr('c'), redis.incr('c')]).finally(() => cluster.thaw(primary));
  expect(replies).toEqual([2, 3]);
  await cluster.healthy();
  expect(await redis.get('c')).toBe('3');
});

test('a write that migrated away, and that the successor lacks, is not run again', async () => {
  const own = await ownCluster({ replicas: 1, proxy: true, nodeTimeoutMs: 3000 });
  const { redis, losing } = await connectTapped(own);
  const { slot, source, target } = await endsOfAMove(own, 'k');
  const [replica] = await own.replicasOf(source);
  await redis.incr('k');
  await until(async () => (await ledgersOn(replica)).length === 1);
  // The replica stays in touch with the cluster, and can take over, but gets no more data.
  await replica.call('CONFIG', 'SET', 'masteruser', 'nobody');
  await source.call('CLIENT', 'KILL', 'TYPE', 'replica');
  async function moveAndFailOver() {
    await own.moveSlots([slot], target);
    await own.kill(source);
    await replica.call('CLUSTER', 'FAILOVER', 'TAKEOVER');
  }
  const error = await failureOf(losing('replies', 'k', () => redis.incr('k'), moveAndFailOver));
  expect(error).toMatchObject({ outcome: 'unknown', message: expect.stringContaining('proves nothing') });
  expect(await redis.get('k')).toBe('2');
});

test('receipts survive a restart of every node', async () => {
  const { redis, losing } = await connectTapped(cluster);
  await redis.incr('restart');
  const load = await startLoad('restarted');
  const restart = () => Promise.all(cluster.nodes.map((node) => cluster.restart(node)));
  expect(await losing('replies', 'restart', () => redis.incr('restart'), restart)).toBe(2);
  await cluster.healthy();
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
});
