import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { View } from '../../src';
import type { TestNode } from '../../src/testing';
import { until } from '../support/observe';
import { open, ownCluster, timesRun } from '../support/real-cluster';

const read = (redis: View, hasReadOnlyScripts: boolean) =>
  Promise.all([
    redis.get('{k}text'),
    redis.mget('{k}text', '{k}absent'),
    redis.exists('{k}text', '{k}set'),
    redis.ttl('{k}text'),
    redis.type('{k}text'),
    redis.smembers('{k}set'),
    redis.sunion('{k}set', '{k}absent'),
    hasReadOnlyScripts && redis.call('EVAL_RO', "return redis.call('GET', KEYS[1]) or 'none'", 1, '{k}text'),
  ]);

test.for(['+role', '-role'])('a replica that restarts empty gives no false miss, with %s', async (rule) => {
  const cluster = await ownCluster({ primaries: 1, replicas: 1, nodeTimeoutMs: 15_000 });
  const [primary, replica] = cluster.nodes as [TestNode, TestNode];
  await replica.call('ACL', 'SETUSER', 'default', rule);
  const hasReadOnlyScripts = !cluster.server.version.startsWith('6.');
  const redis = open(cluster.url);
  await redis.multi().set('{k}text', 'v').sadd('{k}set', 'm').exec();
  await until(async () => (await replica.call('DBSIZE')) === 2);
  const expected = await read(redis, hasReadOnlyScripts);
  const view = redis.with({ readFrom: 'replica' });
  const readUntil = (condition: () => unknown) =>
    until(async () => {
      expect(await read(view, hasReadOnlyScripts)).toEqual(expected);
      return condition();
    });
  await readUntil(async () => (await timesRun([replica], 'hello')) > 4);

  await primary.call('ACL', 'SETUSER', 'slotwise-testing', '-psync', '-sync');
  const [, folder] = await replica.call('CONFIG', 'GET', 'dir');
  await cluster.kill(replica);
  await rm(join(folder, 'dump.rdb'), { force: true });
  await cluster.restart(replica);
  await replica.call('ACL', 'SETUSER', 'default', rule);
  await readUntil(async () => (await timesRun([replica], 'hello')) > 5);
  expect(await replica.call('DBSIZE')).toBe(0);

  await primary.call('ACL', 'SETUSER', 'slotwise-testing', '+@all');
  await readUntil(async () => (await replica.call('ROLE'))[3] === 'connected');
  const served = await timesRun([replica], 'get');
  await readUntil(async () => (await timesRun([replica], 'get')) > served);
});
