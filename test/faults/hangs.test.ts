import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import { failureOf, record, until } from '../support/observe';
import { numbered, open } from '../support/real-cluster';
import { ScriptedCluster, SILENCE, startScripted } from '../support/scripted-cluster';

/** Long enough for the refresh that a silence starts to have found the map unchanged. */
const ELECTION_MS = 1200;

const noticed = (redis, node) => until(() => !redis.stats().nodes[node.address].connected);

test('a silent node is sent nothing more, so later writes time out as not applied', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  cluster.script = () => SILENCE;
  const sent = failureOf(redis.with({ timeoutMs: 1000 }).set('sent', 1));
  await noticed(redis, nodes[0]);
  const held = await failureOf(redis.with({ timeoutMs: 200 }).set('held', 1));
  expect(held).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied', node: nodes[0].address });
  expect(held.message).toContain('not answering');
  expect(await sent).toMatchObject({ code: 'TIMEOUT', outcome: 'unknown' });

  cluster.script = () => undefined;
  nodes[0].cutConnections();
  await redis.get('held');
  expect(cluster.received('SET').map(({ args }) => args[0])).toEqual(['sent']);
});

test('a handshake that is never answered is dialled again, and no call was written behind it', async () => {
  const { cluster, nodes, redis } = await startScripted(1, { connectTimeoutMs: 300 });
  const downs = record(redis, 'nodeDown');
  const unanswered = nodes[0].connections + 1;
  cluster.script = ({ connection }) => (connection === unanswered ? SILENCE : undefined);
  nodes[0].cutConnections();
  await until(() => downs.length > 0);
  expect(await redis.set('k', 'v')).toBe('OK');
  expect(cluster.log.filter(({ connection }) => connection === unanswered).map(({ name }) => name)).toEqual([
    'PING',
    'CLIENT',
    'CLIENT',
  ]);
});

test('a write that waits for a handshake moves to the successor without waiting it out', async () => {
  const cluster = await ScriptedCluster.start(2);
  const [silent, successor] = cluster.nodes;
  cluster.script = ({ node }) => (node === silent ? SILENCE : undefined);
  const redis = open(successor.address, { connectTimeoutMs: 60_000 });
  const write = redis.set('k', 'v');
  await until(() => silent.connections > 0);
  cluster.owners.fill(successor);
  expect(await write).toBe('OK');
});

test.for([
  ['made with the map loaded', (redis) => redis.ready()],
  ['made before the map was loaded', () => {}],
  [
    'redirected there',
    async (redis, cluster) => {
      const [silent, , other] = cluster.nodes;
      cluster.owners[keySlot('k')] = other;
      await redis.ready();
      cluster.owners[keySlot('k')] = silent;
    },
  ],
])('a lone read on a node that falls silent follows its successor: %s', async ([, prepare]) => {
  const cluster = await ScriptedCluster.start(3);
  const [silent, successor] = cluster.nodes;
  const redis = open(successor.address, { timeoutMs: 6000 });
  cluster.script = ({ node }) =>
    node === silent && cluster.received('GET').some((get) => get.node === silent) ? SILENCE : undefined;
  const preparing = prepare(redis, cluster);
  if (preparing) await preparing;
  const read = redis.get('k');
  await sleep(ELECTION_MS);
  cluster.owners.fill(successor);
  expect(await read).toBe('k');
});

test('a dead socket is replaced even if the first probe dies in silence too', async () => {
  const { cluster, redis } = await startScripted(1, { connectTimeoutMs: 500 });
  cluster.script = ({ connection, name }) =>
    connection === 1 || (connection === 2 && name !== 'PING') ? SILENCE : undefined;
  expect(await redis.get('k')).toBe('k');
});

test('a dead socket is replaced when its only call has timed out', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  cluster.script = ({ connection }) => (connection === 1 ? SILENCE : undefined);
  await failureOf(redis.with({ timeoutMs: 100 }).get('k'));
  await noticed(redis, nodes[0]);
  expect(await redis.set('k', 'v')).toBe('OK');
  await until(() => nodes[0].openConnections === 1);
});

test('a reply that stops halfway is given up, and its bytes reach no other caller', async () => {
  const { cluster, redis } = await startScripted(1);
  cluster.answerNext('GET', (socket) => SILENCE(socket.write('$100\r\nhalf') && socket));
  const keys = numbered('k', 5);
  expect(await Promise.all(keys.map((key) => redis.get(key)))).toEqual(keys);
});

test('a reply that trickles in is waited for', async () => {
  const { cluster, nodes, redis } = await startScripted(1);
  cluster.answerNext('GETDEL', async (socket) => {
    for (const byte of '$9\r\ntrickling\r\n') await sleep(100, socket.write(byte));
  });
  expect(await redis.getdel('k')).toBe('trickling');
  expect(redis.stats().nodes[nodes[0].address].connects).toBe(1);
});
