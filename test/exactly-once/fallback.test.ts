import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import type { View } from '../../src';
import { serve } from '../connecting/network';
import {
  declaredKeys,
  scriptsDeclareTheirKeys,
  scriptsInFull,
  scriptsKeepToOneSlot,
  slotsOf,
} from '../hosted/habits';
import { type Habit, headOf, Relay } from '../hosted/relay';
import { until, watchSettling } from '../support/observe';
import { holdSlotOf, numbered, open, ownCluster } from '../support/real-cluster';
import { Status } from '../support/resp';
import { ledgersOn, upTo } from './ledgers';

/** A client of some servers that have been given these habits. */
async function imitate(servers: { port: number }[], habits: Habit[], standalone = false) {
  /** The keys that each script with a ledger declared. */
  const declared: string[][] = [];
  const noting: Habit = (command) => {
    if (command[1]?.includes('cmsgpack.pack')) declared.push(declaredKeys(command));
    return undefined;
  };
  const relay = await Relay.before(servers, { others: [scriptsInFull, noting, ...habits] });
  onTestFinished(() => relay[Symbol.asyncDispose]());
  /** Loses the replies to these calls, and then ends the connections. */
  async function cutting<T>(calls: () => Promise<T>): Promise<T> {
    const cut = relay.loseReplies();
    const result = calls();
    await sleep(50);
    cut();
    return result;
  }
  return { redis: open(relay.seed, { exactlyOnce: true, standalone }), cutting, declared };
}

const KEYS = numbered('spread', 40);

async function expectExactlyOnce({ redis, cutting }: { redis: View; cutting }) {
  const count = () => Promise.all([...KEYS, ...KEYS].map((key) => redis.incr(key)));
  const counted = (from: number) => [...KEYS.map(() => from), ...KEYS.map(() => from + 1)];
  expect(await count()).toEqual(counted(1));
  expect(await cutting(count)).toEqual(counted(3));
  expect(await cutting(() => redis.multi().incr(KEYS[0]).incr(KEYS[0]).exec())).toEqual([5, 6]);
  expect(await redis.mget(KEYS)).toEqual(['6', ...KEYS.slice(1).map(() => '4')]);
}

test('on a cluster that forbids undeclared keys, each slot has a ledger, and a half-migrated one is waited for', async () => {
  const cluster = await ownCluster({});
  const imitated = await imitate(cluster.nodes, [scriptsDeclareTheirKeys]);
  const { redis } = imitated;
  await expectExactlyOnce(imitated);

  await redis.mset({ '{h}stays': 0, '{h}moved': 0 });
  const { release } = await holdSlotOf(cluster, '{h}', ['{h}moved']);
  expect(await redis.incr('{h}moved')).toBe(1);
  const calls = Promise.all(upTo(3).flatMap(() => [redis.incr('{h}stays'), redis.incr('{h}new')]));
  const hasSettled = watchSettling(calls);
  expect([await redis.get('{h}moved'), hasSettled()]).toEqual(['1', false]);
  await release();
  expect(await calls).toEqual([1, 1, 2, 2, 3, 3]);
  await redis.close();
  expect(await ledgersOn(...cluster.nodes)).toEqual([]);
});

test('on a cluster that does not check keys inside a script, every key is declared', async () => {
  const shards = [await serve(), await serve()];
  const ranges = shards.map(({ port }, i) => [i * 8192, i * 8192 + 8191, ['127.0.0.1', port, `shard${i}`]]);
  const answers = { 'CLUSTER SLOTS': { reply: ranges }, ASKING: { reply: new Status('OK') } };
  const imitated = await imitate(shards, [(command) => answers[headOf(command)], scriptsKeepToOneSlot]);
  await expectExactlyOnce(imitated);
  expect(imitated.declared.filter((keys) => keys.length < 2 || slotsOf(keys) > 1)).toEqual([]);
});

test.each(
  [false, true].flatMap((standalone) => [
    ['takes keys of any slots has one ledger', standalone, [], 1],
    [
      'is a proxy that wants one slot has a ledger for each',
      standalone,
      [scriptsKeepToOneSlot],
      slotsOf(KEYS),
    ],
  ]),
)(
  'a standalone server that %s, and is told every key (option: %s)',
  async (_, standalone, habits, ledgers) => {
    const server = await serve();
    const imitated = await imitate([server], habits, standalone);
    await expectExactlyOnce(imitated);
    await Promise.all(KEYS.map((key) => imitated.redis.del(key)));
    expect(imitated.declared.filter((keys) => keys.length < 2)).toEqual([]);
    await until(async () => (await ledgersOn(server)).length === ledgers);
  },
);

test('with standalone, a write across slots runs once', async () => {
  const { redis, cutting } = await imitate([await serve()], [], true);
  await redis.mset({ a: 1, b: 2 });
  expect(await cutting(() => redis.multi().incr('a').incr('b').exec())).toEqual([2, 3]);
  expect(await cutting(() => redis.del('a', 'b'))).toBe(2);
});

test('with standalone, a write across slots that a proxy refuses fails alone', async () => {
  const { redis } = await imitate([await serve()], [scriptsKeepToOneSlot], true);
  await redis.incr('{a}1');
  const calls = [redis.incr('{a}1'), redis.mset({ '{a}2': 1, b: 1 }), redis.incr('{a}3')];
  expect(await Promise.allSettled(calls)).toMatchObject([
    { value: 2 },
    { reason: { code: 'CROSSSLOT', outcome: 'not-applied' } },
    { value: 1 },
  ]);
});
