import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { CLEAN } from '../support/load';
import { failureOf, kindsOf, record, until } from '../support/observe';
import { connect, numbered, open, shareCluster } from '../support/real-cluster';
import { carryOn, startWrites } from './under-load';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  config: { appendonly: 'yes', 'cluster-require-full-coverage': 'no' },
});

test('through a restart of every node calls wait, keep their order and lose nothing', async () => {
  const redis = await connect(cluster, { timeoutMs: 40_000 });
  const [downs, ups] = [record(redis, 'nodeDown'), record(redis, 'nodeUp')];
  const writes = await startWrites(redis, 'restart');
  await Promise.all(cluster.nodes.map((node) => cluster.restart(node)));
  const newcomer = open(cluster.seeds).incr('newcomer');
  await cluster.healthy();
  await carryOn(writes);

  expect(await newcomer).toBe(1);
  expect(await writes.audit(cluster)).toEqual(CLEAN);
  expect(kindsOf(writes.errors).filter((kind) => kind !== 'CONNECTION_LOST unknown')).toEqual([]);
  for (const events of [downs, ups])
    expect(new Set(events.map(({ node }) => node))).toEqual(new Set(cluster.seeds));
});

test('with one shard down, a batch of any size names the keys that failed and keeps the rest', async () => {
  const redis = await connect(cluster);
  const keys = numbered('down', 20_000);
  const dead = await cluster.ownerOf(keys[0]);
  await redis.mset(keys.flatMap((key) => [key, key]));
  const itsKeys = new Set((await dead.call('KEYS', 'down:*')) as string[]);
  await cluster.kill(dead);
  await until(() => !redis.stats().nodes[dead.address].connected);

  // The shards that are up must have time to answer all of theirs.
  const view = redis.with({ timeoutMs: 4000 });
  const pipeline = view.pipeline();
  for (const key of keys) pipeline.getset(key, key);
  for (const error of await Promise.all([view.mget(keys), pipeline.exec()].map(failureOf))) {
    expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'partial', node: dead.address });
    expect(error.failures.map(({ key }) => key)).toEqual(keys.filter((key) => itsKeys.has(key)));
    expect(error.results).toEqual(keys.map((key) => (itsKeys.has(key) ? undefined : key)));
  }
  expect(redis.stats()).toMatchObject({ queuedCommands: 0, queuedBytes: 0 });
});
