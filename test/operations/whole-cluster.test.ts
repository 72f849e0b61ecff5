import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, holdSlotOf, numbered, shareCluster } from '../support/real-cluster';
import { scanned, withValues } from './scanning';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { nodeTimeoutMs: 15_000 });

const KEYS = numbered('key', 100);
const onEach = (...command) => Promise.all(cluster.nodes.map((node) => node.call(...command)));

async function filled() {
  const redis = await connect(cluster);
  await onEach('FLUSHALL');
  await redis.mset(withValues(KEYS));
  return redis;
}

test('dbsize and keys count each key once, in a half-moved slot too', async () => {
  const redis = await filled();
  await holdSlotOf(cluster, KEYS[0], [KEYS[0]]);
  expect(await redis.dbsize()).toBe(100);
  expect((await redis.keys('*')).sort()).toEqual(KEYS.toSorted());
  expect(await redis.with({ buffers: true }).keys('key:7')).toEqual([Buffer.from('key:7')]);
});

test.for(['flushall', 'flushdb'])('%s empties every node, in its place among other calls', async (flush) => {
  const redis = await filled();
  await Promise.all([redis.set('before', 1), redis[flush](), redis.set('after', 1)]);
  expect((await onEach('KEYS', '*')).flat()).toEqual(['after']);
  expect(await redis.pipeline().set('a', 1).dbsize()[flush]().set('b', 1).keys('*').exec()).toEqual([
    'OK',
    2,
    'OK',
    'OK',
    ['b'],
  ]);
});

test('randomkey is null only if every node is empty', async () => {
  const redis = await connect(cluster);
  for (const key of ['a', 'b', 'c']) {
    await redis.flushall();
    expect(await redis.randomkey()).toBeNull();
    await redis.set(key, 1);
    expect(await redis.randomkey()).toBe(key);
  }
});

test('a script exists only if every node has it', async () => {
  const redis = await connect(cluster);
  const [kept, lost] = [await redis.script('LOAD', 'return 1'), await redis.script('LOAD', 'return 2')];
  expect((await onEach('SCRIPT', 'EXISTS', kept, lost)).flat()).toEqual([1, 1, 1, 1, 1, 1]);
  await cluster.nodes[1].call('SCRIPT', 'FLUSH');
  await cluster.nodes[1].call('SCRIPT', 'LOAD', 'return 1');
  expect(await redis.script('EXISTS', kept, lost)).toEqual([1, 0]);
  await redis.script('FLUSH');
  expect((await onEach('SCRIPT', 'EXISTS', kept)).flat()).toEqual([0, 0, 0]);
});

test('a library is loaded on every node, and a failure on one is partial', async ({ skip }) => {
  skip(cluster.server.version.startsWith('6.'));
  const redis = await connect(cluster);
  const library = "#!lua name=one\nredis.register_function('one', function() return 1 end)";
  await cluster.nodes[1].call('FUNCTION', 'LOAD', library);
  const error = await failureOf(redis.function('LOAD', library));
  expect(error).toMatchObject({ code: 'ERR', outcome: 'partial', node: cluster.nodes[1].address });
  expect(await redis.function('LOAD', 'REPLACE', library)).toBe('one');
  expect(await onEach('FCALL', 'one', 0)).toEqual([1, 1, 1]);
  await redis.function('FLUSH');
  expect(await onEach('FUNCTION', 'LIST')).toEqual([[], [], []]);
});

test.for([
  ['INFO', 'nodes()'],
  ['SCAN 0', 'scanKeys()'],
  ['CONFIG GET maxmemory', 'nodes()'],
  ['CLIENT LIST', 'nodes()'],
  ['SLOWLOG GET', 'nodes()'],
  ['MEMORY STATS', 'nodes()'],
  ['WAIT 1 0', 'pipeline()'],
])('%s has no answer for the cluster, and points to %s', async ([command, advice]) => {
  const redis = await connect(cluster);
  const words = command.split(' ');
  const refusal = { code: 'UNSUPPORTED', message: expect.stringContaining(advice) };
  const pipeline = redis.pipeline().call(...words);
  expect(await failureOf(redis.call(...words))).toMatchObject(refusal);
  expect(await failureOf(pipeline.exec())).toMatchObject(refusal);
});

test.for([
  ['dbsize', (redis) => redis.dbsize()],
  ['scanKeys', async (redis) => (await scanned(redis.scanKeys())).size],
])('%s waits out a busy node', async ([, count]) => {
  const [redis, other] = [await filled(), await connect(cluster)];
  const owner = await cluster.ownerOf('busy');
  await owner.call('CONFIG', 'SET', 'lua-time-limit', 10);
  const retries = record(redis, 'retry');
  const script = failureOf(other.eval('while true do end', 1, 'busy'));
  await until(() =>
    owner.call('PING').then(
      () => false,
      ({ message }) => message.includes('BUSY'),
    ),
  );
  const counted = count(redis);
  await until(() => retries.some(({ reason }) => reason === 'BUSY')).finally(() =>
    owner.call('SCRIPT', 'KILL'),
  );
  await script;
  expect(await counted).toBe(100);
});

test("with a shard down, no answer of the others passes for the cluster's", async () => {
  const redis = (await filled()).with({ timeoutMs: 1000 });
  const lost = await cluster.ownerOf('a');
  await cluster.kill(lost);
  const errors = await Promise.all(
    [redis.dbsize(), redis.keys('*'), scanned(redis.scanKeys())].map(failureOf),
  );
  for (const error of errors) expect(error).toMatchObject({ code: 'TIMEOUT', node: lost.address });
  expect(await failureOf(redis.flushall())).toMatchObject({ code: 'TIMEOUT', outcome: 'partial' });
});
