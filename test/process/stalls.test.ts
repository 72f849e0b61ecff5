import { describe, expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, infoCount, open, shareCluster } from '../support/real-cluster';
import { from, runWhileStalled, stall } from './stalling';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, nodeTimeoutMs: 15_000 });

const blocked = (count: number) =>
  until(async () => (await infoCount(cluster.nodes[0], 'blocked_clients:')) === count);

describe('a stall after a blocked call was told to end', () => {
  test.for(['abort', 'close', 'close with a timeout'])(
    '%s: the items in the sockets are not lost',
    async (how) => {
      const [node] = cluster.nodes;
      await node.call('FLUSHALL');
      await node.call('XGROUP', 'CREATE', '{b}log', 'group', '$', 'MKSTREAM');
      const redis = await connect(cluster);
      const controller = new AbortController();
      const view = redis.with({ signal: controller.signal });
      const calls = Promise.all([
        view.blpop('{b}list', 0),
        view.blmove('{b}from', '{b}to', 'LEFT', 'LEFT', 0),
        view.bzpopmin('{b}set', 0),
        view.xreadgroup('GROUP', 'group', 'me', 'BLOCK', 0, 'STREAMS', '{b}log', '>'),
        view.blpop('{b}large', 0).then(([, item]) => item.length),
      ]);
      await blocked(5);
      await from('an immediate', () => {
        const lua = `redis.call('RPUSH', '{b}list', 'a') redis.call('RPUSH', '{b}from', 'b') redis.call('ZADD', '{b}set', 1, 'c')
        redis.call('XADD', '{b}log', '1-1', 'f', 'd') redis.call('RPUSH', '{b}large', string.rep('x', ARGV[1]))`;
        const size = how === 'close with a timeout' ? 50_000 : 20_000_000;
        runWhileStalled(node, `EVAL "${lua.replaceAll('\n', ' ')}" 1 b ${size}`);
        if (how === 'abort') controller.abort();
        else void redis.close(how === 'close' ? {} : { timeoutMs: 500 });
        stall(1200);
      });
      expect(await calls).toEqual([
        ['{b}list', 'a'],
        'b',
        ['{b}set', 'c', '1'],
        [['{b}log', [['1-1', ['f', 'd']]]]],
        how === 'close with a timeout' ? 50_000 : 20_000_000,
      ]);
    },
  );

  test('with no item, it is still withdrawn with proof', async () => {
    const redis = await connect(cluster);
    const controller = new AbortController();
    const call = failureOf(redis.with({ signal: controller.signal }).blpop('empty', 0));
    await blocked(1);
    await from('an immediate', () => {
      controller.abort();
      stall(1200);
    });
    expect(await call).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
  });
});

test('a deadline that passes in a stall just after the sockets were polled waits for another poll', async () => {
  const [node] = cluster.nodes;
  const redis = await connect(cluster, { timeoutMs: 30_000 });
  const view = redis.with({ timeoutMs: 1500 });
  await node.call('CLIENT', 'PAUSE', 30_000, 'WRITE');
  const write = view.incr('count');
  await blocked(1);
  // The deadlines are first looked at after a second. This runs between that timer and its immediate.
  await from('an immediate', () => {
    setTimeout(() => {
      setImmediate(() => {
        runWhileStalled(node, 'CLIENT UNPAUSE');
        stall(600);
      });
    }, 0);
    stall(1000);
  });
  expect(await write).toBe(1);
});

test('a stall while UNWATCH is on its way does not cost the connection', async () => {
  // With room for two, the second watch would dial if the first one's UNWATCH were still on its way.
  const redis = await connect(cluster, { pool: { max: 1 } });
  const dialled = () => infoCount(cluster.nodes[0], 'total_connections_received:');
  await redis.watch('watched', () => {});
  const before = await dialled();
  await redis.watch('watched', () => void setImmediate(stall, 1200));
  await redis.ping();
  await until(async () => !String(await cluster.nodes[0].call('CLIENT', 'LIST')).includes('cmd=watch'));
  expect(String(await cluster.nodes[0].call('CLIENT', 'LIST'))).toContain('cmd=unwatch');
  expect(await dialled()).toBe(before);
});

test('a large reply that a stall held up wins over its deadline', async () => {
  const redis = await connect(cluster);
  await redis.setrange('large', 40_000_000, 'x');
  const reading = redis.with({ timeoutMs: 300, buffers: true }).get('large');
  await from('an immediate', () => stall(1500));
  expect((await reading).length).toBe(40_000_001);
});

test('a stall longer than connectTimeoutMs does not fail the login', async () => {
  await cluster.nodes[0].call('ACL', 'SETUSER', 'slow', 'on', '>pw', '~*', '+@all');
  let logins = 0;
  const credentials = async () => {
    if (logins++ === 0) await from('an immediate', () => stall(1200));
    return { username: 'slow', password: 'pw' };
  };
  const redis = open(cluster.url, { connectTimeoutMs: 1000, credentials });
  const failures = record(redis, 'nodeDown');
  await redis.get('k');
  expect(failures).toEqual([]);
});
