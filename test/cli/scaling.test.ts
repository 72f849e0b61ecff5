import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { TestCluster, TestNode } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { numbered, open, shareCluster } from '../support/real-cluster';
import { disband, expectRedisCliToApprove, useCommand } from './command';

const NODE_TIMEOUT_MS = 5000;
const password = 'open sesame';
const { folder, run, slotwise } = useCommand({ SLOTWISE_PASSWORD: password });
const keys = numbered('kept', 20_000);
let cluster: TestCluster;
let seed: string;

shareCluster(
  (started) => {
    cluster = started;
    [seed] = cluster.seeds;
  },
  // The server's own default, under which a primary that loses its last slot turns replica.
  {
    primaries: 7,
    password,
    nodeTimeoutMs: NODE_TIMEOUT_MS,
    config: { 'cluster-allow-replica-migration': 'yes' },
  },
);

const shards = async () => (await slotwise('check', seed)).shards;
const slotCounts = async () => (await shards()).map(({ slots }) => slots).sort();

/** A node that has been alone waits out a node timeout before it serves. It gets a short one until it has joined. */
async function enlist(nodes: TestNode[], ...args: unknown[]): Promise<void> {
  const setTimeouts = (ms: number) =>
    Promise.all(nodes.map((node) => node.call('CONFIG', 'SET', 'cluster-node-timeout', ms)));
  await setTimeouts(1000);
  await slotwise(...args, '--yes');
  await setTimeouts(NODE_TIMEOUT_MS);
}

test('goes from 3 primaries to 6 and back, while a client writes with no error and loses nothing', async () => {
  await disband(cluster);
  await enlist(cluster.nodes.slice(0, 3), 'create', ...cluster.seeds.slice(0, 3));
  const redis = open(seed, { password, timeoutMs: 30_000 });
  await redis.mset(new Map(keys.map((key) => [key, key])));
  const hasFunctions = !cluster.server.version.startsWith('6.');
  if (hasFunctions)
    await redis.call(
      'FUNCTION',
      'LOAD',
      "#!lua name=lib\nredis.register_function('one', function() return 1 end)",
    );
  const load = new WriteLoad(redis, 'load', 500);
  const added = cluster.nodes.slice(3, 6);
  const replica = cluster.nodes[6];

  for (const node of added) await enlist([node], 'add-node', seed, node.address);
  if (hasFunctions) expect(await added[0].call('FCALL', 'one', 0)).toBe(1);
  await slotwise('rebalance', seed, '--yes');
  expect(await slotCounts()).toEqual([2730, 2730, 2731, 2731, 2731, 2731]);
  await enlist([replica], 'add-node', seed, replica.address, '--replica-of', added[2].id.slice(0, 10));

  expect(await run('del-node', seed, added[0].id, '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/holds 273\d slots/),
  });
  for (const node of added) await slotwise('del-node', seed, node.address, '--drain', '--yes');
  expect(await slotCounts()).toEqual([5461, 5461, 5462]);
  expect((await shards()).flatMap(({ replicas }) => replicas)).toMatchObject([
    { id: replica.id, linked: true },
  ]);
  for (const node of added) {
    expect(await node.call('CLUSTER', 'INFO')).toContain('cluster_known_nodes:1\r');
    expect(await node.call('CLUSTER', 'MYID')).not.toBe(node.id);
  }

  await slotwise('failover', seed, replica.id, '--yes');
  expect((await shards()).map(({ id }) => id)).toContain(replica.id);

  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
  expect(await redis.mget(keys)).toEqual(keys);
  await expectRedisCliToApprove(seed, { REDISCLI_AUTH: password });
}, 180_000);

test('restores a backup into a new cluster', async () => {
  const backup = await slotwise('backup', seed);
  const manifest = join(folder, 'backup.json');
  writeFileSync(manifest, JSON.stringify(backup));
  for (const [i, { path }] of backup.files.entries()) copyFileSync(path, join(folder, `${i}.rdb`));
  expect(readFileSync(join(folder, '0.rdb'), 'latin1')).toMatch(/^(REDIS|VALKEY)/);

  const fresh = cluster.nodes.slice(3, 6);
  await enlist(fresh, 'create', ...fresh.map(({ address }) => address), '--slots-from', manifest);
  for (const [i, node] of fresh.entries()) {
    const [, dir] = (await node.call('CONFIG', 'GET', 'dir')) as string[];
    await cluster.kill(node);
    copyFileSync(join(folder, `${i}.rdb`), join(dir, 'dump.rdb'));
    await cluster.restart(node);
  }
  await expect.poll(async () => (await run('check', fresh[0].address)).status, { timeout: 30_000 }).toBe(0);
  expect(await open(fresh[0].address, { password }).mget(keys)).toEqual(keys);
});
