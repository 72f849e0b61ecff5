// A listener that catches up after a gap. Run it with: npm run build && npx tsx examples/subscriptions.ts
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster({ primaries: 2 });
await using redis = new Cluster(cluster.url);

// Messages are not stored, so the price is also kept in a key, which says what a gap has hidden.
const prices = new EventEmitter();
const nextPrice = async () => (await once(prices, 'price', { signal: AbortSignal.timeout(10_000) }))[0];

const subscription = await redis.subscribe('price', (price) => prices.emit('price', price), {
  onGap: async () => prices.emit('price', await redis.get('price')),
});

await redis.set('price', 100);
const [published] = await Promise.all([nextPrice(), redis.publish('price', 100)]);
assert.equal(published, '100');

// A change whose message never arrives, and then the subscriber's connection is cut.
await redis.set('price', 105);
const cut = cluster.nodes.map((node) => node.call('CLIENT', 'KILL', 'TYPE', 'pubsub'));
const [caughtUp] = await Promise.all([nextPrice(), ...cut]);
assert.equal(caughtUp, '105');

await redis.set('price', 110);
const [resumed] = await Promise.all([nextPrice(), redis.publish('price', 110)]);
assert.equal(resumed, '110');

await subscription.unsubscribe();
console.log(`Heard ${published}, caught up with ${caughtUp} after a cut, then heard ${resumed}`);
