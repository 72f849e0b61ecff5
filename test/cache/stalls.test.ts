import { describe, expect, onTestFinished, test, vi } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { from, PHASES, runWhileStalled, stall } from '../process/stalling';
import { connect, numbered, resetCounts, shareCluster, timesRun } from '../support/real-cluster';
import { isHit, warm } from './caching';
import { connectWithTaps } from './taps';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1, nodeTimeoutMs: 15_000 });

async function holding(key: string) {
  const held = await connectWithTaps(cluster, key);
  await held.node.call('SET', key, 'old');
  await warm(held.redis, () => held.redis.get(key));
  return held;
}

describe('the first read after a stall sees a change made during it', () => {
  const phases = Object.keys(PHASES);

  test.for(phases)('in the same turn, from %s', async (phase) => {
    const { redis, node } = await holding('{s}a');
    const readAll = () => Promise.all([redis.get('{s}a'), redis.mget('{s}a'), redis.mget('{s}a', '{s}b')]);
    await warm(redis, readAll);
    const replies = await from(phase, () => {
      runWhileStalled(node, 'SET {s}a new');
      return readAll();
    });
    expect(replies).toEqual(['new', ['new'], ['new', null]]);
  });

  test.for(phases)('after the overdue timers, from %s', async (phase) => {
    const { redis, node } = await holding('late');
    const reply = await from('an immediate', () => {
      runWhileStalled(node, 'SET late new');
      stall(700);
      return from(phase, () => redis.get('late'));
    });
    expect(reply).toBe('new');
    await warm(redis, () => redis.get('late'));
  });

  test('when it could share a miss that was answered before the change', async () => {
    const { redis, node, tap } = await holding('shared');
    const reads = await tap('tracked');
    await resetCounts(cluster);
    reads.pause();
    const first = redis.getrange('shared', 0, -1);
    await vi.waitUntil(() => timesRun([node], 'getrange'), 10_000);
    runWhileStalled(node, 'SET shared new');
    const second = redis.getrange('shared', 0, -1);
    reads.resume();
    expect(await Promise.all([first, second])).toEqual(['old', 'new']);
  });

  test('behind more invalidations than the socket holds', async () => {
    const { redis, node } = await holding('last');
    const prefix = 'k'.repeat(2000);
    await redis.mget(numbered(`{last}${prefix}`, 5000));
    await warm(redis, () => redis.get('last'));
    const lua = `for i = 0, 4999 do redis.call('SET', '{last}${prefix}:' .. i, 1) end redis.call('SET', 'last', 'new')`;
    runWhileStalled(node, `EVAL "${lua}" 1 last`);
    expect(await redis.get('last')).toBe('new');
  });
});

describe('after a freeze that only the wall clock shows', () => {
  function skip(ms: number) {
    const { now } = Date;
    const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + ms);
    onTestFinished(() => spy.mockRestore());
  }

  test('an invalidation that has yet to be delivered is not overlooked', async () => {
    const { redis, node, tap } = await holding('frozen');
    (await tap('tracked')).pause();
    await node.call('SET', 'frozen', 'new');
    skip(3000);
    expect(await redis.get('frozen')).toBe('new');
  });

  test('keys that did not change are served from memory again, without being read', async () => {
    const { redis } = await holding('kept');
    skip(3000);
    await warm(redis, () => redis.strlen('kept'));
    expect(isHit(redis, () => redis.get('kept'))).toBe(true);
  });
});

describe('a hit that waits for the sockets to be read', () => {
  test('does not see a write that was issued after it', async () => {
    const { redis } = await holding('order');
    stall(20);
    const calls = [redis.get('order'), redis.mget('order'), redis.set('order', 'new'), redis.get('order')];
    expect(await Promise.all(calls)).toEqual(['old', ['old'], 'OK', 'new']);
  });

  test('is answered before close() ends', async () => {
    const redis = await connect(cluster, { cache: true });
    await redis.set('closing', 'old');
    await warm(redis, () => redis.get('closing'));
    stall(20);
    expect(await Promise.all([redis.get('closing'), redis.close()])).toEqual(['old', undefined]);
  });
});
