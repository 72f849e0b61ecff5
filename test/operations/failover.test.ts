import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { shardOf } from '../faults/under-load';
import { until, watchSettling } from '../support/observe';
import {
  connect,
  failOverAndResume,
  numbered,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';
import { scanned, withValues } from './scanning';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1 });

const KEYS = numbered('key', 600);

/** An election that comes to nothing is held again after five seconds or more. */
const PATIENT = { timeoutMs: 30_000 };

async function filled() {
  const redis = await connect(cluster, PATIENT);
  await redis.flushall();
  await redis.pipeline().mset(withValues(KEYS)).wait(1, 0).exec();
  return redis;
}

test('CONFIG SET and SCRIPT LOAD reach replicas too', async () => {
  const redis = await connect(cluster);
  expect(await redis.config('SET', 'slowlog-max-len', 77)).toBe('OK');
  const sha = await redis.script('LOAD', 'return 77');
  for (const node of cluster.nodes) {
    expect(await node.call('CONFIG', 'GET', 'slowlog-max-len')).toEqual(['slowlog-max-len', '77']);
    expect(await node.call('SCRIPT', 'EXISTS', sha)).toEqual([1]);
  }
});

test('dbsize counts each shard once through a planned failover, which a scan survives', async () => {
  const redis = await filled();
  const sizes = new Set();
  const found = await scanned(redis.scanKeys({ count: 10 }), async (key) => {
    const failover = failOverAndResume(cluster, (await shardOf(cluster, key)).replica);
    const isOver = watchSettling(failover);
    while (!isOver()) sizes.add(await redis.dbsize());
    await failover;
  });
  expect(found).toEqual(new Set(KEYS));
  expect([...sizes]).toEqual([KEYS.length]);
});

test('a watch begun on a demoted primary runs again, and scripts run on its successor', async () => {
  const [redis, other] = [await connect(cluster, PATIENT), await connect(cluster)];
  const { replica } = await shardOf(cluster, 'c');
  const add = redis.defineScript("return redis.call('INCRBY', KEYS[1], ARGV[1])");
  const sha = await redis.script('LOAD', "return redis.call('GET', KEYS[1])");
  await add(['c'], [1]);
  await replica.call('SCRIPT', 'FLUSH');
  const seen = [];
  await redis.watch('c', async (tx) => {
    if (seen.push(await tx.get('c')) === 1) {
      await failOverAndResume(cluster, replica);
      await other.incr('c');
    }
    await tx.multi().run(add, ['c'], [10]).exec();
  });
  expect(seen).toEqual(['1', '2']);
  expect([await add(['c'], [1]), await redis.evalsha(sha, 1, 'c')]).toEqual([13, '13']);
});

test.for(['wakes', 'stays frozen'])('dbsize does not count a replaced primary that %s', async (fate) => {
  await cluster.healthy();
  const redis = await filled();
  const { primary, replica } = await shardOf(cluster, 'b');
  await resetCounts(cluster);
  await cluster.freeze(primary);
  onTestFinished(() => cluster.thaw(primary));
  await replica.call('CLUSTER', 'FAILOVER', 'TAKEOVER');
  await redis.get('b');
  const sizes = Promise.all(Array.from({ length: 6 }, () => redis.with({ timeoutMs: 15_000 }).dbsize()));
  sizes.catch(() => {});
  await until(() => timesRun([replica], 'dbsize'));
  if (fate === 'wakes') await cluster.thaw(primary);
  expect(await sizes).toEqual(new Array(6).fill(KEYS.length));
});

test('a scan misses no key when its node is killed, and dbsize waits for the successor', async () => {
  await cluster.healthy();
  const redis = await filled();
  const { primary } = await shardOf(cluster, 'a');
  const doomed = new Set(await primary.call('KEYS', '*'));
  const found = new Set();
  let size: Promise<number>;
  for await (const key of redis.scanKeys({ count: 10 })) {
    if (doomed.has(key) && size === undefined) {
      await cluster.kill(primary);
      size = redis.dbsize();
    }
    found.add(key);
  }
  expect(found).toEqual(new Set(KEYS));
  expect(await size).toBe(KEYS.length);
});
