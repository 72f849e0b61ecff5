import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Member } from '../../src/admin/member';
import { createCluster, forgetNode, joinNode } from '../../src/admin/membership';
import { readView, readViews } from '../../src/admin/view';
import { keySlot } from '../../src/protocol/slot';
import { startCluster, type TestCluster } from '../../src/testing';
import { drawBlueprint } from '../../src/testing/blueprint';
import { LocalNode } from '../../src/testing/local-node';
import { moveSlots, rebalance } from '../../src/testing/moves';

let cluster: TestCluster;
let members: Member[];

beforeAll(async () => {
  // The server's own default, under which a primary that loses its last slot turns replica.
  cluster = await startCluster({ password: 'pw', config: { 'cluster-allow-replica-migration': 'yes' } });
  const settings = { credentials: () => ({ password: 'pw' }) };
  members = await Promise.all(cluster.nodes.map(({ host, port }) => Member.open({ host, port }, settings)));
});
afterAll(() => cluster?.stop());

test('refuses to create from, or join, a node that is in a cluster', async () => {
  const refusal = { code: 'CLUSTER_STATE', message: expect.stringMatching(/already part of a cluster/) };
  await expect(createCluster([{ primary: members[0], replicas: [] }])).rejects.toMatchObject(refusal);
  await expect(joinNode(members.slice(1), members[0])).rejects.toMatchObject(refusal);
});

test('refuses to forget a node that owns slots', async () => {
  await expect(forgetNode(members, members[0])).rejects.toThrow(/still owns slots/);
});

test('keeps both copies of a key that the target already holds', async () => {
  const [source, target] = members;
  const slot = keySlot('b');
  await source.call('SET', 'b', 'source');
  await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', source.id);
  await Promise.all([target.call('ASKING'), target.call('SET', 'b', 'target')]);
  await target.call('CLUSTER', 'SETSLOT', slot, 'STABLE');

  await expect(moveSlots(members, [slot], target)).rejects.toThrow(/BUSYKEY/);
  expect(await source.call('GET', 'b')).toBe('source');
  const [, copy] = await Promise.all([target.call('ASKING'), target.call('GETDEL', 'b')]);
  expect(copy).toBe('target');
  for (const member of [source, target]) await member.call('CLUSTER', 'SETSLOT', slot, 'STABLE');
});

test('drains a primary that turns replica on losing its last slot', async () => {
  await rebalance(members, { slotsPerStep: 1024 }, members[0]);
  expect((await readView(members[0])).self.ranges).toEqual([]);
  expect(await (await cluster.ownerOf('b')).call('GET', 'b')).toBe('source');
});

test('leaves out a node that is down', async () => {
  await cluster.kill(cluster.nodes[0]);
  expect([...(await readViews(members)).keys()].map(String)).toEqual(cluster.seeds.slice(1));
});

test('creates a cluster of servers that are given by name, and do not know their own address', async () => {
  const blueprint = await drawBlueprint({ config: { 'cluster-announce-ip': '' } }, true);
  onTestFinished(() => blueprint.workspace.close());
  const nodes = await Promise.all([0, 1].map(() => LocalNode.launch(blueprint)));
  onTestFinished(async () => void (await Promise.all(nodes.map((node) => node.kill()))));
  const named = await Promise.all(nodes.map(({ port }) => Member.open({ host: 'localhost', port })));
  expect((await readView(named[0])).self.address.host).toBe('');
  await createCluster(named.map((primary) => ({ primary, replicas: [] })));
  expect((await readView(named[0])).entries).toHaveLength(2);
});
