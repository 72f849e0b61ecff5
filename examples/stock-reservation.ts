// Many buyers, few items, none sold twice. Run it with: npm run build && npx tsx examples/stock-reservation.ts
import assert from 'node:assert/strict';
import { Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster({ primaries: 2 });
await using redis = new Cluster(cluster.url);

// A transaction needs its keys in one slot, so they share the product as their hash tag.
const stockOf = (product: string): string => `{${product}}:stock`;
const buyersOf = (product: string): string => `{${product}}:buyers`;

/** If another buyer changes the stock between the read and the commit, the function runs again. */
function reserve(product: string, buyer: string, quantity: number): Promise<boolean> {
  return redis.watch(stockOf(product), async (tx) => {
    if (Number(await tx.get(stockOf(product))) < quantity) return false;
    await tx.multi().decrby(stockOf(product), quantity).hset(buyersOf(product), buyer, quantity).exec();
    return true;
  });
}

await redis.set(stockOf('lamp'), 15);
const buyers = Array.from({ length: 20 }, (_, i) => `buyer:${i}`);
const reserved = await Promise.all(buyers.map((buyer) => reserve('lamp', buyer, 2)));
const served = buyers.filter((_, i) => reserved[i]);

assert.equal(served.length, 7);
assert.equal(await redis.get(stockOf('lamp')), '1');
assert.deepEqual((await redis.hkeys(buyersOf('lamp'))).sort(), served.sort());
console.log(`${served.length} of ${buyers.length} buyers got two lamps each, and one lamp is left`);
