import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Link } from '../../src/connection/link';
import { keySlot } from '../../src/protocol/slot';
import { startCluster } from '../../src/testing';
import { until } from '../support/observe';

const clusters = new Map();

beforeAll(async () => {
  const start = async (proxy) =>
    clusters.set(proxy, await startCluster({ primaries: 2, replicas: 1, proxy }));
  await Promise.all([start(false), start(true)]);
});
afterAll(() => Promise.all([...clusters.values()].map((cluster) => cluster.stop())));

async function connect(node) {
  const link = await Link.open(node);
  await link.call('PING');
  return link;
}

describe.each([false, true])('with proxy: %s', (proxy) => {
  test('every write in a cut runs, and every reply is lost', async () => {
    const cluster = clusters.get(proxy);
    const node = await cluster.ownerOf('cut');
    for (let round = 1; round <= 20; round++) {
      const links = await Promise.all([node, node, node].map(connect));
      const cut = cluster.cutConnections(node, { afterMs: 20 });
      const writes = [...links, ...links].map((link) => link.call('INCR', 'cut').catch(({ code }) => code));
      await cut;
      expect(await Promise.all(writes)).toEqual(Array(6).fill('CONNECTION_LOST'));
      await expect.poll(() => node.call('GET', 'cut'), { timeout: 10_000 }).toBe(String(6 * round));
    }
  });

  test('so does one that this process, held up, has not sent when the time is over', async () => {
    const cluster = clusters.get(proxy);
    const node = await cluster.ownerOf('late');
    const link = await connect(node);
    const cut = cluster.cutConnections(node, { afterMs: 1 });
    const write = link.call('INCR', 'late').catch(({ code }) => code);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    await cut;
    expect(await write).toBe('CONNECTION_LOST');
    await until(() => node.call('EXISTS', 'late'));
  });

  test('a cut closes subscribers and other users too', async () => {
    const cluster = clusters.get(proxy);
    const [node] = cluster.nodes;
    await node.call('ACL', 'SETUSER', 'app', 'on', '>pw', '+@all');
    const user = await Link.open(node, { credentials: () => ({ username: 'app', password: 'pw' }) });
    const subscriber = await connect(node);
    await subscriber.call('SUBSCRIBE', 'news');
    await cluster.cutConnections(node);
    await until(() => user.closed && subscriber.closed);
  });

  test.for(['keys', 'atomic'])(
    'replication and a move by %s go on through cuts',
    async (method, { skip }) => {
      const cluster = clusters.get(proxy);
      if (method === 'atomic' && !cluster.server.atomicMigration) skip();
      const primaries = await cluster.primaries();
      const from = await cluster.ownerOf('b');
      const to = primaries.find((node) => node !== from);
      const keys = Array.from({ length: 2000 }, (_, i) => `{b}${i}`);
      await from.call('MSET', ...keys.flatMap((key) => [key, method]));
      const replicaConnections = async () =>
        String(await to.call('CLIENT', 'LIST', 'TYPE', 'replica')).match(/^id=\d+/gm);
      const before = await replicaConnections();

      let moving = true;
      const slots = Array.from({ length: 6 }, (_, i) => keySlot('b') + i);
      const move = cluster.moveSlots(slots, to, { method, slotsPerStep: 2 }).finally(() => {
        moving = false;
      });
      const cuts = async () => {
        for (let turn = 0; moving; turn++) {
          await cluster.cutConnections(turn % 2 ? from : to, { afterMs: 5 });
          await sleep(5);
        }
      };
      await Promise.all([move, cuts()]);

      expect(await to.call('MGET', ...keys)).toEqual(keys.map(() => method));
      expect(await replicaConnections()).toEqual(expect.arrayContaining(before));
    },
  );
});

test('a silenced connection stays open and carries nothing, while a new one works', async () => {
  const cluster = clusters.get(true);
  const node = await cluster.ownerOf('quiet');
  const old = await connect(node);
  await cluster.silenceConnections(node);
  const write = old.call('SET', 'quiet', 'old').catch(({ code }) => code);

  expect(await (await connect(node)).call('SET', 'quiet', 'new', 'NX')).toBe('OK');
  expect(await node.call('SET', '{quiet}replicated', 1)).toBe('OK');
  expect(await node.call('WAIT', 1, 10_000)).toBe(1);
  expect(await Promise.race([write, sleep(100, 'silent')])).toBe('silent');
  expect(await node.call('GET', 'quiet')).toBe('new');
  old.close();
});

test('redirects name the relay, which goes down and comes up with its node', async () => {
  const cluster = clusters.get(true);
  const owner = await cluster.ownerOf('a');
  const other = (await cluster.primaries()).find((node) => node !== owner);
  await expect(other.call('GET', 'a')).rejects.toThrow(owner.address);

  await cluster.kill(owner);
  await expect(Link.open(owner)).rejects.toThrow(/ECONNREFUSED/);
  await cluster.restart(owner);
  expect(await (await connect(owner)).call('CLUSTER', 'MYID')).toBe(owner.id);
});
