import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf } from '../support/observe';
import { connect, holdSlotOf, keysSharingASlot, numbered, shareCluster } from '../support/real-cluster';
import { connectWithOneLease, untilBlockedOn } from './leases';
import { withValues } from './scanning';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  primaries: 2,
  replicas: 1,
  nodeTimeoutMs: 15_000,
  proxy: true,
});

async function freezeReplicaOf(primary) {
  const [replica] = await cluster.replicasOf(primary);
  await cluster.freeze(replica);
  onTestFinished(() => cluster.thaw(replica));
  return replica;
}

test('once it has counted a replica, that replica has every write of the pipeline', async () => {
  const redis = await connectWithOneLease(cluster, 'a');
  const keys = numbered('key', 2000);
  expect(await redis.pipeline().mset(withValues(keys)).wait(1, 0).exec()).toEqual(['OK', 1]);
  const copies = await Promise.all((await redis.nodes('replica')).map((node) => node.call('KEYS', 'key:*')));
  expect(copies.flat().sort()).toEqual(keys.sort());
});

// The keys `a` and `b` are on different shards.
test('gives the smallest count among the shards that it wrote to', async () => {
  const redis = await connectWithOneLease(cluster, 'a');
  await freezeReplicaOf(await cluster.ownerOf('a'));
  expect(await redis.pipeline().set('a', 1).set('b', 1).wait(1, 100).exec()).toEqual(['OK', 'OK', 0]);
  expect(await redis.pipeline().get('a').set('b', 2).wait(1, 0).exec()).toEqual(['1', 'OK', 1]);
});

test('delays nobody, and adds its own wait to the deadline', async () => {
  const redis = await connectWithOneLease(cluster, 'a');
  const owner = await cluster.ownerOf('a');
  const replica = await freezeReplicaOf(owner);
  const waiting = redis.with({ timeoutMs: 1500 }).pipeline().set('a', 'waited').wait(1, 0).exec();
  await untilBlockedOn(owner);
  expect(await redis.get('a')).toBe('waited');
  await sleep(1600);
  await cluster.thaw(replica);
  expect(await waiting).toEqual(['OK', 1]);
});

test.for(['ABORTED', 'CLOSED', 'CONNECTION_LOST'])(
  '%s fails the wait, and keeps the replies',
  async (code) => {
    const redis = await (code === 'CLOSED' ? connect(cluster) : connectWithOneLease(cluster, 'a'));
    const owner = await cluster.ownerOf('a');
    await freezeReplicaOf(owner);
    const controller = new AbortController();
    const waiting = redis.with({ signal: controller.signal }).pipeline().set('a', 1).wait(1, 0).settle();
    await untilBlockedOn(owner);
    if (code === 'ABORTED') controller.abort();
    else await (code === 'CLOSED' ? redis.close() : cluster.cutConnections(owner));
    expect(await waiting).toMatchObject([{ value: 'OK' }, { reason: { code } }]);
    await untilBlockedOn(owner, 0);
  },
);

test('pipelines that each need several leases do not deadlock in a small pool', async () => {
  const redis = await connectWithOneLease(cluster, 'a');
  const pipelines = Array.from({ length: 20 }, (_, i) => {
    const [first, second] = i % 2 ? ['{a}:n', '{b}:n'] : ['{b}:n', '{a}:n'];
    return redis.pipeline().incr(first).incr(second).wait(1, 0).exec();
  });
  expect((await Promise.all(pipelines)).map(([, , count]) => count)).toEqual(new Array(20).fill(1));
  expect(await redis.mget('{a}:n', '{b}:n')).toEqual(['20', '20']);
});

test.for([
  ['a command after it', (pipeline) => pipeline.wait(1, 0).get('unsent')],
  ['a blocking command', (pipeline) => pipeline.blpop('list', 1).wait(1, 0)],
  ['a whole-cluster command', (pipeline) => pipeline.flushall().wait(1, 0)],
])('is refused with %s', async ([, finish]) => {
  const redis = await connect(cluster);
  const error = await failureOf(finish(redis.pipeline().incr('unsent')).exec());
  expect([error.code, await redis.get('unsent')]).toEqual(['UNSUPPORTED', null]);
});

test('counts a write on the node that ASK sent it to', async () => {
  const redis = await connectWithOneLease(cluster, 'asked');
  const { target } = await holdSlotOf(cluster, 'asked', []);
  await freezeReplicaOf(target);
  expect(await redis.pipeline().incr('asked').wait(1, 100).exec()).toEqual([1, 0]);
});

test('counts the parts of an mset on both sides of a half-moved slot', async () => {
  const [stays, moves] = keysSharingASlot('chance', 2);
  const redis = await connectWithOneLease(cluster, stays);
  await redis.mset(stays, 0, moves, 0);
  const { source, target } = await holdSlotOf(cluster, stays, [moves]);
  for (const primary of [source, target]) {
    const replica = await freezeReplicaOf(primary);
    expect(await redis.pipeline().mset(stays, 1, moves, 1).wait(1, 200).exec()).toEqual(['OK', 0]);
    await cluster.thaw(replica);
  }
});

test('does not vouch for an exactly-once write whose connection was lost', async () => {
  const redis = await connectWithOneLease(cluster, 'once', { exactlyOnce: true });
  const owner = await cluster.ownerOf('once');
  await redis.pipeline().incr('once').wait(1, 0).exec();
  await freezeReplicaOf(owner);
  await owner.call('CLIENT', 'PAUSE', 10_000, 'WRITE');
  const settled = redis.pipeline().incr('once').wait(1, 100).settle();
  await untilBlockedOn(owner);
  await Promise.all([cluster.cutConnections(owner, { afterMs: 300 }), owner.call('CLIENT', 'UNPAUSE')]);
  const [write, wait] = await settled;
  expect(write.value).toBe(2);
  expect(wait.value ?? wait.reason.code).toBeOneOf([0, 'CONNECTION_LOST']);
});
