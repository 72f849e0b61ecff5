import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AdminNode } from '../../src/admin/cluster/admin-node';
import { Discovery } from '../../src/admin/cluster/discovery';
import { toRanges, toSlots } from '../../src/admin/cluster/slot-ranges';
import { placeReplicas } from '../../src/admin/node-plans';
import { balanceLoad, balanceSlots } from '../../src/admin/reshard/balance';

const SEEDED = { seed: 1, numRuns: 300 };
const ascending = (a, b) => a - b;

test('ranges hold exactly the slots that they were made of, and never touch', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(40)), (slots) => {
      const ranges = toRanges(slots);
      expect(toSlots(ranges)).toEqual([...new Set(slots)].sort(ascending));
      for (let i = 1; i < ranges.length; i++) expect(ranges[i][0]).toBeGreaterThan(ranges[i - 1][1] + 1);
    }),
    SEEDED,
  );
});

test('a plan evens out the slots, empties the drained node, and moves no slot needlessly', () => {
  const sizes = fc.array(fc.nat(50), { minLength: 2, maxLength: 7 });
  fc.assert(
    fc.property(sizes, fc.option(fc.nat(1), { nil: undefined }), (counts, drained) => {
      let next = 0;
      const holdings = new Map(
        counts.map((count, node) => [node, Array.from({ length: count }, () => next++)]),
      );
      const owners = counts.flatMap((count, node) => Array(count).fill(node));
      const moves = balanceSlots(holdings, (node) => (node === drained ? 0 : 1));
      for (const { from, to, slots } of moves) {
        for (const slot of slots) {
          expect(owners[slot]).toBe(from);
          owners[slot] = to;
        }
      }

      const staying = [...holdings.keys()].filter((node) => node !== drained);
      const after = staying.map((node) => owners.filter((owner) => owner === node).length);
      expect(owners).not.toContain(drained);
      expect(Math.max(...after) - Math.min(...after)).toBeLessThanOrEqual(1);

      const share = Math.floor(next / staying.length);
      const keptWithinShare = staying.reduce((sum, node) => sum + Math.min(counts[node], share), 0);
      const keptBeyond = Math.min(
        next % staying.length,
        staying.filter((node) => counts[node] > share).length,
      );
      expect(moves.flatMap(({ slots }) => slots)).toHaveLength(next - keptWithinShare - keptBeyond);
    }),
    SEEDED,
  );
});

test('a plan by load empties a node of weight 0, and takes nothing from one below its share', () => {
  const loads = fc.array(fc.array(fc.nat(20), { maxLength: 30 }), { minLength: 3, maxLength: 6 });
  fc.assert(
    fc.property(loads, (byNode) => {
      const holdings = new Map(byNode.map((slots, node) => [node, slots.map((_, i) => 100 * node + i)]));
      const loadOf = (slot) => byNode[Math.floor(slot / 100)][slot % 100];
      const total = byNode.flat().reduce((a, b) => a + b, 0);
      fc.pre(total > 0);
      const moves = balanceLoad(holdings, (node) => Math.min(node, 1), loadOf);
      const leaving = (node) => moves.filter(({ from }) => from === node).flatMap(({ slots }) => slots);
      expect(leaving(0).sort(ascending)).toEqual(holdings.get(0));
      expect(moves.map(({ to }) => to)).not.toContain(0);
      for (const [node, slots] of byNode.entries())
        if (node > 0 && slots.reduce((a, b) => a + b, 0) <= total / (byNode.length - 1))
          expect(leaving(node)).toEqual([]);
    }),
    SEEDED,
  );
});

test("replicas stay off their primary's host whenever the hosts are equal in size", () => {
  const range = (min, max) => fc.integer({ min, max });
  fc.assert(
    fc.property(range(2, 5), range(1, 3), range(1, 2), (hosts, shardsPerHost, replicas) => {
      const perHost = shardsPerHost * (1 + replicas);
      const nodes = Array.from({ length: hosts * perHost }, (_, i) => ({
        host: `h${Math.floor(i / perHost)}`,
      }));
      const shards = placeReplicas(nodes, hosts * shardsPerHost, ({ host }) => host);
      expect(new Set(shards.flatMap((shard) => [shard.primary, ...shard.replicas])).size).toBe(nodes.length);
      for (const shard of shards)
        expect(shard.replicas.map(({ host }) => host)).not.toContain(shard.primary.host);
    }),
    SEEDED,
  );
});

test('a name that fits two nodes is refused', () => {
  const nodes = ['ab1', 'ab2'].map((id, i) => new AdminNode(id, { host: '127.0.0.1', port: i + 1 }, {}));
  const discovery = new Discovery('127.0.0.1:1', {});
  expect(discovery.find(nodes, 'AB2')).toBe(nodes[1]);
  expect(() => discovery.find(nodes, 'ab')).toThrow(/More than one node.*ab1.*ab2/);
});
