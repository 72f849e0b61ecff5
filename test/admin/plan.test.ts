import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRebalance } from '../../src/admin/plan';
import { toRanges, toSlots } from '../../src/admin/slot-ranges';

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
      const moves = planRebalance(holdings, drained);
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
