import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { AdminNode } from '../../src/admin/cluster/admin-node';
import { createCluster, forgetNode, joinNode } from '../../src/admin/cluster/membership';
import { readNodeList, readNodeLists } from '../../src/admin/cluster/node-lists';
import { keySlot } from '../../src/protocol/slot';
import { startCluster, type TestCluster } from '../../src/testing';
import { LocalNode } from '../../src/testing/local-node';
import { moveSlots, rebalance } from '../../src/testing/moves';
import { createTemplate } from '../../src/testing/node-template';

let cluster: TestCluster;
let adminNodes: AdminNode[];

beforeAll(async () => {
  // The server's own default, under which a primary that loses its last slot turns replica.
  cluster = await startCluster({ password: 'pw', config: { 'cluster-allow-replica-migration': 'yes' } });
  const settings = { credentials: () => ({ password: 'pw' }) };
  adminNodes = await Promise.all(
    cluster.nodes.map(({ host, port }) => AdminNode.open({ host, port }, settings)),
  );
});
afterAll(() => cluster?.stop());

test('refuses to create from, or join, a node that is in a cluster', async () => {
  const refusal = { code: 'CLUSTER_STATE', message: expect.stringMatching(/already part of a cluster/) };
  await expect(createCluster([{ primary: adminNodes[0], replicas: [] }])).rejects.toMatchObject(refusal);
  await expect(joinNode(adminNodes.slice(1), adminNodes[0])).rejects.toMatchObject(refusal);
});

test('refuses to forget a node that owns slots', async () => {
  await expect(forgetNode(adminNodes, adminNodes[0])).rejects.toThrow(/still owns slots/);
});

test('keeps both copies of a key that the target already holds', async () => {
  const [source, target] = adminNodes;
  const slot = keySlot('b');
  await source.call('SET', 'b', 'source');
  await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', source.id);
  await Promise.all([target.call('ASKING'), target.call('SET', 'b', 'target')]);
  await target.call('CLUSTER', 'SETSLOT', slot, 'STABLE');

  await expect(moveSlots(adminNodes, [slot], target)).rejects.toThrow(/BUSYKEY/);
  expect(await source.call('GET', 'b')).toBe('source');
  const [, copy] = await Promise.all([target.call('ASKING'), target.call('GETDEL', 'b')]);
  expect(copy).toBe('target');
  for (const adminNode of [source, target]) await adminNode.call('CLUSTER', 'SETSLOT', slot, 'STABLE');
});

test('drains a primary that turns replica on losing its last slot', async () => {
  await rebalance(adminNodes, { slotsPerStep: 1024 }, adminNodes[0]);
  expect((await readNodeList(adminNodes[0])).self.ranges).toEqual([]);
  expect(await (await cluster.ownerOf('b')).call('GET', 'b')).toBe('source');
});

test('leaves out a node that is down', async () => {
  await cluster.kill(cluster.nodes[0]);
  expect([...(await readNodeLists(adminNodes)).keys()].map(String)).toEqual(cluster.seeds.slice(1));
});

test('creates a cluster of servers that are given by name, and do not know their own address', async () => {
  const template = await createTemplate({ config: { 'cluster-announce-ip': '' } }, true);
  onTestFinished(() => template.workspace.close());
  const nodes = await Promise.all([0, 1].map(() => LocalNode.launch(template)));
  onTestFinished(async () => void (await Promise.all(nodes.map((node) => node.kill()))));
  const named = await Promise.all(nodes.map(({ port }) => AdminNode.open({ host: 'localhost', port })));
  expect((await readNodeList(named[0])).self.address.host).toBe('');
  await createCluster(named.map((primary) => ({ primary, replicas: [] })));
  expect((await readNodeList(named[0])).entries).toHaveLength(2);
});
