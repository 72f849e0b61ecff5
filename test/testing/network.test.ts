import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Link } from '../../src/connection/link';
import { keySlot } from '../../src/protocol/slot';
import { startCluster, type TestCluster, type TestNode } from '../../src/testing';
import { until } from '../support/observe';
import { ownCluster } from '../support/real-cluster';

let cluster: TestCluster;
let node: TestNode;
let replica: TestNode;

beforeAll(async () => {
  cluster = await startCluster({ primaries: 1, replicas: 1, proxy: true });
  [node, replica] = cluster.nodes;
});
afterEach(() => cluster.shapeLink(node));
afterAll(() => cluster.stop());

async function dial(to = node): Promise<Link> {
  const link = await Link.open(to);
  onTestFinished(() => link.close());
  await link.call('PING');
  return link;
}

async function rawSocket(): Promise<Socket> {
  const socket = connect(node.port, node.host).on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return socket;
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function partition(...args: Parameters<TestCluster['partition']>) {
  const made = await cluster.partition(...args);
  onTestFinished(made.heal);
  return made;
}

const isSilent = (reply: Promise<unknown>) => Promise.race([reply.then(() => false), sleep(200, true)]);
const filler = (bytes: number) => 'x'.repeat(bytes);
const bigSet = (bytes: number) => `*3\r\n$3\r\nSET\r\n$3\r\nbig\r\n$${bytes}\r\n${filler(bytes)}\r\n`;

async function relinkReplica(): Promise<void> {
  await node.call('CLIENT', 'KILL', 'TYPE', 'replica');
  await node.call('SET', 'replicated', 1);
  expect(await node.call('WAIT', 1, 10_000)).toBe(1);
}

describe('shapeLink', () => {
  test('delays open and new connections, and pipelined requests share the delay', async () => {
    const old = await dial();
    await cluster.shapeLink(node, { roundTripMs: 200 });
    for (const link of [old, await dial()]) {
      const ms = await timed(() => Promise.all(Array.from({ length: 100 }, () => link.call('PING'))));
      expect(ms).toBeGreaterThanOrEqual(200);
      expect(ms).toBeLessThan(3000);
    }
  });

  test.for(['upload', 'download'])(
    'connections share the %s bandwidth, and idling earns none',
    async (way) => {
      const value = filler(100_000);
      await node.call('SET', 'value', value);
      const links = await Promise.all([dial(), dial(), dial()]);
      await cluster.shapeLink(node, { [`${way}BytesPerSecond`]: 500_000 });
      await sleep(300);
      const command = way === 'upload' ? ['SET', 'value', value] : ['GET', 'value'];
      const ms = await timed(() => Promise.all(links.map((link) => link.call(...command))));
      expect(ms).toBeGreaterThanOrEqual(590);
      expect(ms).toBeLessThan(3000);
    },
  );

  test('a short reply does not wait behind a long one, and a new shape applies to what is held', async () => {
    await node.call('SET', 'value', filler(1_000_000));
    const [busy, other] = await Promise.all([dial(), dial()]);
    await cluster.shapeLink(node, { downloadBytesPerSecond: 5000 });
    const long = busy.call('GET', 'value');
    expect(await isSilent(long)).toBe(true);
    expect(await timed(() => other.call('PING'))).toBeLessThan(2000);
    await cluster.shapeLink(node, {});
    expect(await long).toHaveLength(1_000_000);
  });

  test('bytes keep their order as the shape changes', async () => {
    const link = await dial();
    const shapes = [{ roundTripMs: 60_000 }, { roundTripMs: 8 }, { uploadBytesPerSecond: 300 }, {}];
    const replies = [];
    for (let i = 0; i < 60; i++) {
      await cluster.shapeLink(node, shapes[i % shapes.length]);
      replies.push(link.call('ECHO', i));
      await sleep(2);
    }
    expect(await Promise.all(replies)).toEqual(replies.map((_, i) => String(i)));
  });

  test('a full link pushes back, so the server holds the replies', async () => {
    await node.call('SET', 'value', filler(1_000_000));
    await cluster.shapeLink(node, { downloadBytesPerSecond: 10_000 });
    (await rawSocket()).resume().write('GET value\r\n'.repeat(50));
    const holdsMost = async () => /omem=[3-9]\d{7}/.test(String(await node.call('CLIENT', 'LIST')));
    await until(holdsMost);
    await sleep(300);
    expect(await holdsMost()).toBe(true);
  });

  test('a close travels behind the bytes, in both directions', async () => {
    await cluster.shapeLink(node, { roundTripMs: 100, uploadBytesPerSecond: 100_000 });
    const socket = await rawSocket();
    socket.end(bigSet(20_000));
    expect(String(Buffer.concat(await socket.toArray()))).toBe('+OK\r\n');
  });

  test('a reset drops what was held, even from a sender that is not being read', async () => {
    await cluster.shapeLink(node, { uploadBytesPerSecond: 5000 });
    const socket = await rawSocket();
    socket.write(`CLIENT SETNAME doomed\r\n${bigSet(2_000_000)}`);
    await once(socket, 'data');
    socket.resetAndDestroy();
    await until(async () => !String(await node.call('CLIENT', 'LIST')).includes('doomed'));
  });

  test('spares replication, and survives a restart', async () => {
    await cluster.shapeLink(node, { roundTripMs: 60_000 });
    await relinkReplica();
    await cluster.shapeLink(node, { roundTripMs: 200 });
    await cluster.restart(node);
    await cluster.healthy();
    expect(await timed(dial)).toBeGreaterThanOrEqual(200);
  });
});

describe('a partition from clients', () => {
  test('holds the bytes of open and new connections until the last one heals', async () => {
    const old = await dial();
    const [first, second] = [await partition(node, { from: 'clients' }), await partition(cluster.nodes)];
    const write = old.call('INCR', 'held');
    const fresh = dial();
    await relinkReplica();
    await first.heal();
    await first.heal();
    expect(await Promise.all([write, fresh].map(isSilent))).toEqual([true, true]);
    expect(await node.call('GET', 'held')).toBe(null);
    await second.heal();
    expect(await write).toBe(1);
    await fresh;
  });

  test.for(['resetAndDestroy', 'destroy'])(
    '%s drops what was held, even just before the healing',
    async (close) => {
      const socket = await rawSocket();
      socket.write('CLIENT SETNAME leaver\r\n');
      await once(socket, 'data');
      const isListed = async () => String(await node.call('CLIENT', 'LIST')).includes('leaver');
      const { heal } = await partition(node, { from: 'clients' });
      socket.write('INCR dropped\r\n');
      await sleep(50);
      socket[close]();
      await heal();
      await until(async () => !(await isListed()));
      expect(await node.call('GET', 'dropped')).toBe(null);
    },
  );
});

test('a server learns of a close behind a partition only when it heals', async () => {
  const link = await dial();
  await link.call('SUBSCRIBE', 'news');
  const { heal } = await partition(node, { from: 'clients' });
  link.close();
  await sleep(100);
  expect(await node.call('PUBLISH', 'news', 'unheard')).toBe(1);
  await heal();
  await until(async () => (await node.call('PUBLISH', 'news', 'unheard')) === 0);
});

describe('a partition from peers', () => {
  test('stops replication, through a restart, and spares clients', async () => {
    const { heal } = await partition(replica, { from: 'peers' });
    await node.call('SET', 'unreplicated', 1);
    expect(await node.call('WAIT', 1, 300)).toBe(0);
    await cluster.restart(replica);
    expect(await node.call('WAIT', 1, 1500)).toBe(0);
    await dial(replica);
    await heal();
    await cluster.healthy();
    expect(await node.call('WAIT', 1, 10_000)).toBe(1);
  });

  test('has a primary replaced, while the rest can be changed, and it rejoins as a replica', async () => {
    const own = await ownCluster({ replicas: 1, nodeTimeoutMs: 1000, proxy: true });
    const primary = await own.ownerOf('k');
    const [heir] = await own.replicasOf(primary);
    const { heal } = await own.partition(primary);
    await own.healthy();
    expect((await own.ownerOf('k')).id).toBe(heir.id);
    expect((await own.primaries()).includes(primary)).toBe(false);
    expect((await primary.call('ROLE'))[0]).toBe('master');
    await expect(own.moveSlots([0], primary)).rejects.toThrow('is cut off from its peers');
    await expect(own.addNode({ replicaOf: primary })).rejects.toThrow('is cut off from its peers');

    const added = await own.addNode();
    await own.moveSlots([keySlot('b')], added);
    expect(await primary.call('CLUSTER', 'NODES')).not.toContain(added.id);
    await heal();
    await own.healthy();
    expect((await own.replicasOf(heir)).map(({ id }) => id)).toEqual([primary.id]);
  });

  test('stops a migration between its sides, but not within one', async () => {
    const own = await ownCluster({ nodeTimeoutMs: 60_000, proxy: true });
    const from = await own.ownerOf('k');
    const to = own.nodes.find((other) => other !== from);
    await from.call('SET', 'k', 1);
    const { release } = await own.holdSlot(keySlot('k'), to, { move: [] });
    await own.partition([from, to]);
    const { heal } = await own.partition(to);
    const released = release();
    released.catch(() => {});
    const arrived = () => to.call('CLUSTER', 'COUNTKEYSINSLOT', keySlot('k'));
    await sleep(300);
    expect(await arrived()).toBe(0);
    await heal();
    await until(arrived);
  });
});

test('bad arguments are refused', async () => {
  const plain = await ownCluster({ primaries: 1 });
  const refusals: [() => Promise<unknown>, string][] = [
    [() => plain.shapeLink(plain.nodes[0]), 'shapeLink needs startCluster({ proxy: true })'],
    [() => plain.partition(plain.nodes), 'partition needs startCluster({ proxy: true })'],
    [() => cluster.shapeLink(node, { roundTripMs: -1 }), 'roundTripMs must be a number from 0'],
    [() => cluster.shapeLink(node, { uploadBytesPerSecond: 0 }), 'must be a number of at least 1, not 0'],
    [() => cluster.shapeLink(node, { roundTrip: 1 } as never), 'Did you mean "roundTripMs"'],
    [() => cluster.partition([]), 'at least one node'],
    [() => cluster.partition([node, plain.nodes[0]]), 'one of cluster.nodes'],
    [() => cluster.partition(node, { from: 'nodes' as never }), 'The option from must be'],
  ];
  for (const [call, message] of refusals) await expect(call()).rejects.toThrow(message);
});
