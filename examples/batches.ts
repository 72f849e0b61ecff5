// Batches across slots, and a partial failure. Run it with: npm run build && npx tsx examples/batches.ts
import assert from 'node:assert/strict';
import { BatchError, Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster();
await using redis = new Cluster(cluster.url);

// These keys are in different slots. Replies come back in the order asked.
await redis.mset({ 'user:1': 'Ada', 'user:2': 'Grace' }, { ttlMs: 60_000 });
assert.deepEqual(await redis.mget('user:2', 'nobody', 'user:1'), ['Grace', null, 'Ada']);
assert.deepEqual(await redis.pipeline().incr('hits').get('user:1').exec(), [1, 'Ada']);

// A command that cannot be split needs its keys in one slot, which a hash tag ensures.
await assert.rejects(redis.rename('user:1', 'user:2'), { code: 'CROSSSLOT', outcome: 'not-applied' });
await redis.set('{post:7}:draft', 'Hello');
await redis.rename('{post:7}:draft', '{post:7}:live');

// A pipeline is not atomic: a command that fails does not stop the others.
const error = await redis
  .pipeline()
  .incr('hits')
  .incr('user:1')
  .get('user:2')
  .exec()
  .catch((reason: unknown) => reason);
assert(error instanceof BatchError);
assert.equal(error.outcome, 'partial');
assert.deepEqual(error.results, [2, undefined, 'Grace']);
for (const { index, key, error: cause } of error.failures) {
  console.log(`Command ${index}, on ${key}, failed as it should: ${cause.message}`);
}

// `settle` reports the same without throwing.
const [hits, name] = await redis.pipeline().incr('hits').incr('user:1').settle();
assert.deepEqual(hits, { status: 'fulfilled', value: 3 });
assert.equal(name.status, 'rejected');
