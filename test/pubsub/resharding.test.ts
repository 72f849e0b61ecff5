import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { until } from '../support/observe';
import { endsOfAMove, numbered, open, shareCluster } from '../support/real-cluster';
import { hasShardedChannels, inbox, listenEveryWay, NOTIFYING, subscribersAt } from './listening';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2, nodeTimeoutMs: 15_000, config: NOTIFYING });

test.for(['keys', 'atomic'] as const)(
  'delivery follows a slot that moves by %s',
  async (method, { skip }) => {
    skip(method === 'atomic' && !cluster.server.atomicMigration);
    const { slot, target } = await endsOfAMove(cluster, method);
    const { expectRecovery } = await listenEveryWay(cluster, method, target);
    await cluster.moveSlots([slot], target, { method, pauseMs: 50 });
    await expectRecovery({ writesAreReplayed: method === 'atomic' });
  },
);

test.for(['keys', 'atomic'] as const)(
  'a client with only sharded channels follows a move by %s, and hears of the gap for those alone',
  async (method, { skip }) => {
    skip(!hasShardedChannels(cluster) || (method === 'atomic' && !cluster.server.atomicMigration));
    const moving = numbered(`{only-${method}}`, 20);
    const { slot, target } = await endsOfAMove(cluster, moving[0]);
    const [heard, gaps] = [inbox(), inbox()];
    await open(cluster.url).ssubscribe([...moving, 'stays'], heard, { onGap: gaps });
    await cluster.moveSlots([slot], target, { method });
    await until(() => gaps.messages.flat().length >= moving.length);
    expect(gaps.messages.flat().sort()).toEqual([...moving].sort());
    for (const channel of moving) expect(await target.call('SPUBLISH', channel, 'm')).toBe(1);
    await heard.holds(moving.length);
    expect(heard.channels).toEqual(moving);
  },
);

test('subscribing and unsubscribing while a slot moves leaves just what is wanted', async ({ skip }) => {
  skip(!hasShardedChannels(cluster));
  const channels = numbered('{churn}', 10);
  const { slot, source, target } = await endsOfAMove(cluster, 'churn');
  const redis = open(cluster.url);
  const heard = inbox();
  await redis.ssubscribe('{churn}:kept', heard);
  let moving = true;
  const churn = channels.map(async (channel) => {
    while (moving) await (await redis.ssubscribe(channel, () => {})).unsubscribe();
  });
  for (const to of [target, source, target]) await cluster.moveSlots([slot], to);
  moving = false;
  await Promise.all(churn);
  const held = (node) => node.call('PUBSUB', 'SHARDCHANNELS', '{churn}*');
  await expect
    .poll(() => Promise.all([source, target].map(held)), { timeout: 10_000 })
    .toEqual([[], ['{churn}:kept']]);
  await redis.spublish('{churn}:kept', 'm');
  await heard.holds(1);
});

test('the target of an atomic move announces the keys that it imports', async ({ skip }) => {
  skip(!cluster.server.atomicMigration);
  const { slot, source, target } = await endsOfAMove(cluster, 'imported');
  await source.call('SET', 'imported', 1);
  const heard = inbox();
  await open(cluster.url).subscribe('__keyspace@0__:imported', heard);
  await cluster.moveSlots([slot], target, { method: 'atomic' });
  await heard.holds(1);
  expect(['set', 'restore']).toContain(heard.messages[0]);
});

// Another node may be behind on the cluster bus, and would repeat what this one has delivered.
test('a channel stays on its node when only the connection is cut', async () => {
  const [home] = cluster.nodes;
  const gaps = inbox();
  await open(home.address).subscribe('stays', () => {}, { onGap: gaps });
  await home.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await gaps.holds(1);
  expect(await subscribersAt(home, 'stays')).toBe(1);
});

test('notifications come from a primary that is added later, and go on when it is removed', async () => {
  const { slot, target } = await endsOfAMove(cluster, 'grow');
  const { flowing, expectRecovery } = await listenEveryWay(cluster, 'grow', target);
  const added = await cluster.addNode();
  await cluster.moveSlots([slot], added);
  await flowing();
  expect(await subscribersAt(added, '__keyevent@0__:set')).toBe(1);
  await cluster.moveSlots([slot], target);
  await cluster.removeNode(added);
  await expectRecovery();
});

test('a channel leaves a node that is taken out of the cluster and goes on running', async () => {
  const [stays] = cluster.nodes;
  const leaver = await cluster.addNode();
  await cluster.moveSlots([keySlot('shrink')], leaver);
  const [heard, gaps] = [inbox(), inbox()];
  await open(leaver.address).subscribe('shrink', heard, { onGap: gaps });
  expect(await subscribersAt(leaver, 'shrink')).toBe(1);
  await cluster.moveSlots([keySlot('shrink')], stays);
  // As `redis-cli --cluster del-node` does.
  for (const node of cluster.nodes) if (node !== leaver) await node.call('CLUSTER', 'FORGET', leaver.id);
  await leaver.call('CLUSTER', 'RESET', 'SOFT');
  await gaps.holds(1);
  await stays.call('PUBLISH', 'shrink', 'm');
  await heard.holds(1);
});
