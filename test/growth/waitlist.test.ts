import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Waitlist } from '../../src/routing/waitlist';

test('a waitlist keeps the order of arrival, whoever leaves it', () => {
  const property = fc.property(fc.array(fc.nat(7), { size: 'medium' }), (comingsAndGoings) => {
    const waitlist = new Waitlist<number>();
    const model = new Set<number>();
    for (const item of comingsAndGoings) {
      const wasWaiting = model.delete(item);
      expect(waitlist.delete(item)).toBe(wasWaiting);
      if (!wasWaiting) for (const list of [waitlist, model]) list.add(item);
      expect([waitlist.first, ...waitlist]).toEqual([[...model][0], ...model]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
