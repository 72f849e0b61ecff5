import { expect, onTestFinished, test } from 'vitest';
import { keySlot } from '../../src';
import { adapt } from '../ioredis/adapter';
import { failureOf, kindsOf, until, watchSettling } from '../support/observe';
import { connect, holdSlotOf, open, ownCluster, SPIN } from '../support/real-cluster';

const PARTIAL = { config: { 'cluster-require-full-coverage': 'no' } };
/** Far longer than any test, so that a call which waits fails it. */
const FAIL_FAST = { failFast: true, timeoutMs: 600_000 };
const UNAVAILABLE = ['UNAVAILABLE not-applied'];

const succeeds = (call: Promise<unknown>) =>
  call.then(
    () => true,
    () => false,
  );

test('every kind of call for a dead shard is turned away, while others wait for it and other shards work', async () => {
  const cluster = await ownCluster(PARTIAL);
  const redis = await connect(cluster);
  const fast = redis.with(FAIL_FAST);
  const node = await cluster.ownerOf('a');
  await cluster.kill(node);
  await until(() => !redis.stats().nodes[node.address].connected);
  const patient = redis.incr('a');
  const calls = [
    fast.get('a'),
    fast.incr('a'),
    fast.with({ exactlyOnce: true }).incr('a'),
    fast.with({ cache: true }).get('a'),
    fast.with({ cache: true }).mget('a', '{a}2'),
    fast.with({ readFrom: 'replica' }).get('a'),
    fast.blpop('a', 0),
    fast.multi().incr('a').exec(),
    fast.pipeline().incr('a').wait(0, 0).exec(),
    fast.watch('a', (tx) => tx.multi().incr('a').exec()),
    fast.defineScript('return 1')(['a']),
    fast.call('UNHEARD.OF', 'a'),
    fast.ssubscribe('a', () => {}),
    fast.mget(Array.from({ length: 5000 }, (_, i) => `{a}${i}`)),
  ];
  expect(kindsOf(await Promise.all(calls.map(failureOf)))).toEqual(UNAVAILABLE);
  for (const call of [() => fast.dbsize(), () => fast.scanKeys({ match: 'none' }).next()])
    expect((await failureOf(call())).code).toBe('UNAVAILABLE');
  expect(await failureOf(fast.get('a'))).toMatchObject({
    node: node.address,
    cause: { code: 'CONNECTION_LOST' },
  });
  expect(await failureOf(fast.mget('a', 'b'))).toMatchObject({
    results: [undefined, null],
    outcome: 'partial',
  });

  await cluster.restart(node);
  expect(await patient).toBe(1);
});

test('a shard that only such calls use is found again, with no further call, after a restart or a failover', async () => {
  const cluster = await ownCluster({ ...PARTIAL, replicas: 1, nodeTimeoutMs: 1000 });
  const redis = await connect(cluster, { ...FAIL_FAST, refreshIntervalMs: 600_000 });
  const node = await cluster.ownerOf('a');
  const [replica] = await cluster.replicasOf(node);
  const ownerSeen = async () => (await redis.nodes('primary')).some(({ id }) => id === replica.id);
  await cluster.kill(node);
  expect((await failureOf(redis.get('a'))).code).toBe('UNAVAILABLE');
  await until(ownerSeen);
  await cluster.healthy();
  expect(await redis.incr('a')).toBe(1);

  await cluster.kill(replica);
  expect((await failureOf(redis.get('a'))).code).toBe('UNAVAILABLE');
  await cluster.restart(replica);
  await until(() => redis.stats().nodes[replica.address].connected);
});

test('so is a frozen shard turned away, and a call that was already written is left to finish', async () => {
  const cluster = await ownCluster({ primaries: 1, nodeTimeoutMs: 15_000 });
  const redis = await connect(cluster, FAIL_FAST);
  const [node] = cluster.nodes;
  await cluster.freeze(node);
  const written = redis.incr('a');
  await until(() => !redis.stats().nodes[node.address].connected);
  expect(kindsOf([await failureOf(redis.incr('a')), await failureOf(redis.get('b'))])).toEqual(UNAVAILABLE);
  await cluster.thaw(node);
  expect(await written).toBe(1);
  await until(() => succeeds(redis.get('a')));
});

test('so is one that is busy, or whose slot has no owner, also behind a call that waits', async () => {
  const cluster = await ownCluster({ primaries: 1, config: { 'lua-time-limit': 50, ...PARTIAL.config } });
  const redis = await connect(cluster);
  const fast = redis.with(FAIL_FAST);
  const [node] = cluster.nodes;
  const script = node.call('EVAL', SPIN, 0, 1500);
  await until(async () => !(await succeeds(fast.get('a'))));
  const patient = redis.incr('a');
  const errors = [await failureOf(fast.incr('a')), await failureOf(fast.incr('a'))];
  expect([kindsOf(errors), errors[1].message]).toEqual([UNAVAILABLE, expect.stringContaining('BUSY')]);
  expect([await script, await patient]).toEqual([1, 1]);

  await node.call('CLUSTER', 'DELSLOTS', keySlot('a'));
  expect(kindsOf([await failureOf(fast.get('a'))])).toEqual(UNAVAILABLE);
  await node.call('CLUSTER', 'ADDSLOTS', keySlot('a'));
  await until(() => succeeds(fast.get('a')));
});

test('a first connection, a cut, a redirect and a half-migrated slot are waited for', async () => {
  const cluster = await ownCluster({});
  const redis = open(cluster.seeds, FAIL_FAST);
  await redis.mset({ '{a}1': 1, '{a}2': 2 });
  const cut = cluster.cutConnections(await cluster.ownerOf('a'));
  expect(await redis.get('{a}1')).toBe('1');
  await cut;
  const { release } = await holdSlotOf(cluster, '{a}1', ['{a}1']);
  const both = redis.mget('{a}1', '{a}2');
  const hasSettled = watchSettling(both);
  expect([await redis.incr('{a}3'), hasSettled()]).toEqual([1, false]);
  await release();
  expect(await both).toEqual(['1', '2']);
});

test('a key that has moved to a dead target is turned away, and one still on the source is served', async () => {
  const cluster = await ownCluster({ ...PARTIAL, nodeTimeoutMs: 15_000 });
  const redis = await connect(cluster, FAIL_FAST);
  await redis.mset({ '{a}1': 1, '{a}2': 2 });
  const target = await cluster.ownerOf('b');
  await cluster.holdSlot(keySlot('a'), target, { move: ['{a}1'] });
  await cluster.kill(target);
  expect(kindsOf([await failureOf(redis.get('{a}1'))])).toEqual(UNAVAILABLE);
  expect(await redis.get('{a}2')).toBe('2');
});

test('with every seed down, calls are turned away until one is back', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  await cluster.kill(cluster.nodes[0]);
  const redis = open(cluster.seeds, FAIL_FAST);
  const calls = [redis.get('a'), redis.ready(), redis.dbsize(), redis.subscribe('a', () => {})];
  expect(kindsOf(await Promise.all(calls.map(failureOf)))).toEqual(UNAVAILABLE);
  await cluster.restart(cluster.nodes[0]);
  await until(() => succeeds(redis.get('a')));
});

test('an exactly-once write that was lost with its node is not passed off as not applied', async () => {
  const cluster = await ownCluster({ primaries: 1 });
  const redis = await connect(cluster, { ...FAIL_FAST, exactlyOnce: true });
  await redis.incr('a');
  await cluster.freeze(cluster.nodes[0]);
  const lost = failureOf(redis.incr('a'));
  await until(() => !redis.stats().nodes[cluster.seeds[0]].connected);
  await cluster.kill(cluster.nodes[0]);
  expect(kindsOf([await lost])).toEqual(['CONNECTION_LOST unknown']);
});

test.each([
  { enableOfflineQueue: false },
  { redisOptions: { maxRetriesPerRequest: 0 } },
  { redisOptions: { maxRetriesPerRequest: 3 } },
])('the adapter gives up on a dead shard with %j', async (options) => {
  const cluster = await ownCluster(PARTIAL);
  const redis = adapt(cluster, options);
  onTestFinished(() => redis.disconnect());
  await until(() => redis.status === 'ready');
  await cluster.kill(await cluster.ownerOf('a'));
  await expect(redis.get('a')).rejects.toMatchObject({ name: 'SlotwiseError', code: 'UNAVAILABLE' });
  expect(await redis.get('b')).toBeNull();
});
