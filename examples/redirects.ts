// ASK and MOVED, one at a time. Run it with: npm run build && npx tsx examples/redirects.ts
import assert from 'node:assert/strict';
import { Cluster, keySlot } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster();
await using redis = new Cluster(cluster.url);

const seen: string[] = [];
redis.on('redirect', ({ kind, command, slot, from, to }) => {
  seen.push(kind);
  console.log(`${command} got ${kind} for slot ${slot}, from ${from} to ${to}`);
});

await redis.mset({ '{cart}:early': 'moved', '{cart}:late': 'not moved yet' });
const source = await cluster.ownerOf('cart');
const target = cluster.nodes.find((node) => node !== source);
assert(target);

// While the slot is half migrated, each call for a key that has left gets its own ASK.
const slot = await cluster.holdSlot(keySlot('cart'), target, { move: ['{cart}:early'] });
assert.equal(await redis.get('{cart}:late'), 'not moved yet');
assert.equal(await redis.get('{cart}:early'), 'moved');
assert.equal(await redis.get('{cart}:early'), 'moved');
assert.deepEqual(seen, ['ASK', 'ASK']);

// Once the slot has its new owner, one MOVED corrects the map.
await slot.release();
assert.equal(await redis.get('{cart}:early'), 'moved');
assert.equal(await redis.get('{cart}:early'), 'moved');
assert.deepEqual(seen, ['ASK', 'ASK', 'MOVED']);
