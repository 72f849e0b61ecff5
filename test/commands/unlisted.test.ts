import { beforeEach, expect, test } from 'vitest';
import { lookup } from '../../src/commands';
import type { TestCluster } from '../../src/testing';
import { record } from '../support/observe';
import { connect, numbered, resetCounts, shareCluster, timesRun } from '../support/real-cluster';

// BITOP's first argument is not a key, so a guess would send it to the wrong node.
let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { config: { 'rename-command': 'BITOP my.bitop' } },
);

const lookups = async () =>
  (await timesRun(cluster.nodes, 'command|info')) + (await timesRun(cluster.nodes, 'command'));
const tags = numbered('tag', 30).map((tag) => `{${tag}}`);

beforeEach(() => resetCounts(cluster));

test('a command that is not in the table is looked up once, and routed right from the first call', async () => {
  expect(lookup('my.bitop')).toBeUndefined();
  const redis = await connect(cluster);
  const redirects = record(redis, 'redirect');
  await redis.mset(tags.flatMap((tag) => [`${tag}from`, 'abc']));

  for (const name of ['my.bitop', 'MY.BITOP']) {
    const lengths = await Promise.all(tags.map((tag) => redis.call(name, 'OR', `${tag}to`, `${tag}from`)));
    expect(lengths).toEqual(tags.map(() => 3));
  }
  expect(await lookups()).toBe(1);
  expect(redirects).toEqual([]);
});

test.for([
  ['calls', (redis, queue) => Promise.all(queue(redis))],
  ['a pipeline', (redis, queue) => queue(redis.pipeline())[0].exec()],
  ['a transaction', (redis, queue) => queue(redis.multi())[0].exec()],
])('it keeps its place among %s while it is looked up', async ([name, run]) => {
  const redis = await connect(cluster);
  const [from, to] = [`{${name}}from`, `{${name}}to`];
  const replies = await run(redis, (target) => [
    target.set(from, 'first'),
    target.call('my.bitop', 'OR', to, from),
    target.set(from, 'the second'),
    target.get(to),
  ]);
  expect(replies).toEqual(['OK', 5, 'OK', 'first']);
  expect(await lookups()).toBe(1);
});

test('its keys in different slots are refused before it is sent', async () => {
  const redis = await connect(cluster);
  await expect(redis.call('my.bitop', 'OR', '{a}to', '{b}from')).rejects.toMatchObject({
    code: 'CROSSSLOT',
    outcome: 'not-applied',
    message: expect.stringContaining('{b}from'),
  });
});

test('a name that the server does not know is asked about once too', async () => {
  const redis = await connect(cluster);
  for (const key of ['a', 'b']) await expect(redis.call('nosuch', key)).rejects.toThrow(/unknown command/);
  expect(await lookups()).toBe(1);
});
