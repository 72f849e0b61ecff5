import { getEventListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { failureOf, record, until } from '../support/observe';
import { connect, numbered, open } from '../support/real-cluster';
import { CUT, rawBytes, redirect, ScriptedCluster, SILENCE } from '../support/scripted-cluster';

async function start(size, options?) {
  const cluster = await ScriptedCluster.start(size);
  return { cluster, nodes: cluster.nodes, redis: await connect(cluster, options) };
}

const gaps = (commands) => commands.slice(1).map(({ at }, i) => at - commands[i].at);

test.for(['TRYAGAIN', 'CLUSTERDOWN', 'LOADING', 'MASTERDOWN', 'READONLY', 'BUSY'])(
  'a write is resent after %s',
  async (code) => {
    const { cluster, redis } = await start(1);
    const retries = record(redis, 'retry');
    cluster.answerNext('SET', new Error(`${code} not now`), new Error(`${code} not now`));
    expect(await redis.set('k', 'v')).toBe('OK');
    expect(retries.map(({ reason }) => reason)).toEqual([code, code]);
    expect(cluster.executed).toHaveLength(1);
  },
);

test.for([
  ['TRYAGAIN', () => new Error('TRYAGAIN later')],
  ['MOVED to itself', ({ node }) => redirect('MOVED', 'k', node)],
  ['MOVED in a circle', ({ node }, nodes) => redirect('MOVED', 'k', nodes[1 - nodes.indexOf(node)])],
  ['ASK in a circle', ({ node }, nodes) => redirect('ASK', 'k', nodes[1 - nodes.indexOf(node)])],
  [
    'ASK, then TRYAGAIN',
    ({ asking }, nodes) => (asking ? new Error('TRYAGAIN later') : redirect('ASK', 'k', nodes[1])),
  ],
  ['MOVED to an unknown host', () => redirect('MOVED', 'k', { address: '?:7000' })],
])('backs off from %s, and gives up at the deadline', async ([, answer]) => {
  const { cluster, nodes, redis } = await start(2);
  cluster.script = (command) => (command.name === 'SET' ? answer(command, nodes) : undefined);
  expect(await failureOf(redis.with({ timeoutMs: 300 }).set('k', 'v'))).toMatchObject({ code: 'TIMEOUT' });
  expect(cluster.received('SET').length).toBeGreaterThan(1);
  expect(cluster.received('SET').length).toBeLessThan(30);
});

test('thousands of redirects cause a few refreshes, spaced apart', async () => {
  const { cluster, nodes, redis } = await start(2);
  const redirects = record(redis, 'redirect');
  const keys = numbered('storm', 500);
  for (let turn = 1; cluster.received('CLUSTER').length < 5 || redirects.length < 2000; turn++) {
    cluster.owners.fill(nodes[turn % 2]);
    expect(await Promise.all(keys.map((key) => redis.get(key)))).toEqual(keys);
  }
  // Gaps are measured on arrival, and a node that takes 200 ms to answer has another asked as well.
  const [, ...between] = gaps(cluster.received('CLUSTER'));
  expect(between.reduce((sum, gap) => sum + gap) / between.length).toBeGreaterThan(150);
});

test('a refresh is not repeated while it is in flight', async () => {
  const { cluster, redis } = await start(1);
  let answer: ((map: unknown) => void) | undefined;
  cluster.script = ({ name }) => {
    if (name === 'CLUSTER') return new Promise((resolve) => (answer = resolve));
    // A probe that was answered would end the connection, and the refresh with it.
    if (name === 'EVAL') return SILENCE;
    return name === 'SET' ? new Error('CLUSTERDOWN The cluster is down') : undefined;
  };
  await failureOf(redis.with({ timeoutMs: 1000 }).set('k', 'v'));
  expect(cluster.received('CLUSTER')).toHaveLength(2);
  cluster.script = () => undefined;
  answer(cluster.slotMap());
  expect(await redis.set('k', 'v')).toBe('OK');
});

test('a call that waits for a healthy node to connect causes no refresh', async () => {
  const cluster = await ScriptedCluster.start(2);
  cluster.owners.fill(cluster.nodes[1]);
  await open(cluster.seeds[0]).get('k');
  await sleep(400);
  expect(cluster.received('CLUSTER')).toHaveLength(1);
});

test('ASK causes no refresh', async () => {
  const { cluster, nodes, redis } = await start(2);
  cluster.answerNext('GET', redirect('ASK', 'k', nodes[1]));
  await redis.get('k');
  await sleep(400);
  await redis.get('k');
  expect(cluster.executed).toMatchObject([
    { node: { port: nodes[1].port }, asking: true },
    { node: { port: nodes[0].port }, asking: false },
  ]);
  expect(cluster.received('CLUSTER')).toHaveLength(1);
});

test('a refresh that began before a MOVED cannot undo it', async () => {
  const { cluster, nodes, redis } = await start(3);
  const [first, second, third] = nodes;
  cluster.owners[keySlot('other')] = second;
  const oldMap = cluster.slotMap();
  let answerRefresh: ((map: unknown) => void) | undefined;
  const refresh = new Promise((resolve) => (answerRefresh = resolve));
  let refreshes = 0;
  cluster.script = ({ name }) => (name !== 'CLUSTER' ? undefined : ++refreshes === 1 ? refresh : SILENCE);
  await redis.get('other');
  await until(() => refreshes > 0);
  expect(cluster.received('CLUSTER')[1].node).not.toBe(first);

  cluster.owners[keySlot('k')] = third;
  await redis.get('k');
  const [maps, redirects] = [record(redis, 'topology'), record(redis, 'redirect')];
  answerRefresh(oldMap);
  await until(() => maps.length > 0);
  await redis.get('k');
  expect(redirects).toEqual([]);
});

test('new commands wait for those still in flight to the old owner', async () => {
  const { cluster, nodes, redis } = await start(2);
  const redirects = record(redis, 'redirect');
  cluster.owners.fill(nodes[1]);
  cluster.script = ({ node, args }) => (node === nodes[0] && args[1] === '2' ? sleep(100) : undefined);
  const writes = [redis.set('k', 1), redis.set('k', 2)];
  await until(() => redirects.length > 0);
  await Promise.all([...writes, redis.set('k', 3)]);
  expect(cluster.executed.map(({ args }) => args[1])).toEqual(['1', '2', '3']);
});

test('in a pipeline, a DEL that got TRYAGAIN does not overtake the SET before it', async () => {
  const { cluster, nodes, redis } = await start(2);
  const [, target] = nodes;
  const tags = numbered('tag', 100);
  cluster.script = ({ name, node, args }) => {
    if (name !== 'SET' && name !== 'DEL') return undefined;
    if (cluster.owners[0] === target) return name === 'DEL' && node === target ? runDel(args[0]) : undefined;
    if (node === target) return new Error('CLUSTERDOWN The cluster is down');
    return name === 'SET' ? redirect('ASK', args[0], target) : new Error('TRYAGAIN later');
  };
  const overtaken = [];
  const runDel = (key) => {
    if (!cluster.executed.some(({ args }) => args[0] === key)) overtaken.push(key);
    return 2;
  };
  const pipelines = tags.map((tag) =>
    redis.pipeline().set(`{${tag}}a`, 1).del(`{${tag}}a`, `{${tag}}b`).exec(),
  );
  await until(() => cluster.received('SET').length > tags.length * 6);
  cluster.owners.fill(target);
  await Promise.all(pipelines);
  expect(overtaken).toEqual([]);
});

test('finds the cluster again by a seed when every known node is gone', async () => {
  const { cluster, nodes, redis } = await start(2);
  const downs = record(redis, 'nodeDown');
  cluster.owners.fill(nodes[1]);
  await nodes[0].stop();
  await until(() => downs.length > 0);
  expect(await redis.set('k', 'v')).toBe('OK');
});

test('a node that drops each connection is not dialled flat out', async () => {
  const { cluster, nodes, redis } = await start(1);
  cluster.script = () => CUT;
  const view = redis.with({ timeoutMs: 500 });
  const errors = await Promise.all(numbered('k', 200).map((key) => failureOf(view.get(key))));
  expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(['TIMEOUT']));
  expect(nodes[0].connections).toBeLessThan(12);
});

test('no later refusal turns an unknown attempt into not-applied', async () => {
  const { cluster, redis } = await start(1);
  cluster.answerNext('SET', CUT, new Error('OOM no room'));
  const error = await failureOf(redis.with({ idempotent: true }).set('k', 'v'));
  expect(error).toMatchObject({ code: 'OOM', outcome: 'unknown' });
});

test.for([
  ['text', 'HTTP/1.1 400 Bad Request\r\n'],
  ['absurd nesting', '*1\r\n'.repeat(200_000)],
  ['an absurd array', '*99999999999\r\n'],
])('a reply of %s ends its connection, and the next call works', async ([, bytes]) => {
  const { cluster, redis } = await start(1);
  cluster.answerNext('SET', rawBytes(bytes));
  expect(await failureOf(redis.set('k', 'v'))).toMatchObject({ code: 'PROTOCOL', outcome: 'unknown' });
  expect(await redis.get('next')).toBe('next');
});

test('a reply that comes after its call timed out or was aborted goes to no other caller', async () => {
  const { cluster, redis } = await start(1);
  let answer: ((value: string) => void) | undefined;
  cluster.answerNext('INCR', new Promise((resolve) => (answer = resolve)));
  const controller = new AbortController();
  const late = failureOf(redis.with({ timeoutMs: 100, buffers: true }).incr('late'));
  const aborted = failureOf(redis.with({ signal: controller.signal }).incr('aborted'));
  const next = redis.get('next');
  expect(await late).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });
  controller.abort('why');
  expect(await aborted).toMatchObject({ code: 'ABORTED', outcome: 'unknown', cause: 'why' });
  answer('late');
  expect(await next).toBe('next');
});

test('a call aborted while it waits is never sent', async () => {
  const cluster = await ScriptedCluster.start(1);
  const redis = open(cluster.seeds);
  const controller = new AbortController();
  const view = redis.with({ signal: controller.signal });
  const calls = [view.set('a', 1), view.del(numbered('k', 5000))];
  controller.abort();
  for (const error of await Promise.all([...calls, view.set('b', 1)].map(failureOf))) {
    expect(error).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
  }
  await redis.get('a');
  expect(cluster.executed.map(({ name }) => name)).toEqual(['GET']);
});

test('calls that share a signal share one listener, which goes with the last of them', async () => {
  const { redis } = await start(1);
  const { signal } = new AbortController();
  const calls = numbered('k', 100).map((key) => redis.with({ signal }).get(key));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await Promise.all(calls);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test.for([{ maxQueuedCommands: 10 }, { maxQueuedBytes: 10_000 }])(
  'past %o a node rejects new calls at once, the others carry on, and it recovers',
  async (limit) => {
    const cluster = await ScriptedCluster.start(2);
    cluster.owners[keySlot('other')] = cluster.nodes[1];
    const redis = await connect(cluster, limit);
    const accepted = Array.from({ length: 10 }, () => redis.set('k', 'v'.repeat(1000)));
    const [refused, other] = [failureOf(redis.set('k', 'v')), redis.get('other')];
    expect(await refused).toMatchObject({
      code: 'QUEUE_FULL',
      outcome: 'not-applied',
      node: cluster.seeds[0],
    });
    expect(await other).toBe('other');
    await Promise.all(accepted);
    expect(await redis.set('k', 'v')).toBe('OK');
    expect(cluster.received('SET')).toHaveLength(11);
  },
);
