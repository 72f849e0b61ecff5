import fc from 'fast-check';
import { LRUCache } from 'lru-cache';
import { expect, test } from 'vitest';
import { Lru } from '../../src/cache/lru';

test('keeps and drops what lru-cache does', () => {
  const keys = [...'abcdef'];
  const methods = fc.constantFrom('set', 'set', 'set', 'set', 'get', 'get', 'peek', 'delete', 'clear');
  const step = fc.tuple(methods, fc.constantFrom(...keys), fc.integer({ min: 1, max: 22 }));
  fc.assert(
    fc.property(fc.array(step, { size: 'medium' }), (steps) => {
      const lru = new Lru(20);
      const model = new LRUCache({ maxSize: 20, sizeCalculation: ({ size }) => size });
      for (const [method, key, size] of steps) {
        const value = method === 'set' ? { size } : undefined;
        for (const cache of [lru, model]) cache[method](key, value);
        expect(keys.map((name) => lru.peek(name))).toEqual(keys.map((name) => model.peek(name)));
        expect(lru.totalSize).toBe(model.calculatedSize);
      }
    }),
  );
});
