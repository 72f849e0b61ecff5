// Feature flags read from memory. Run it with: npm run build && npx tsx examples/cache.ts
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster({ primaries: 2 });
await using redis = new Cluster(cluster.url, { cacheLimits: { maxBytes: 8 * 2 ** 20 } });
await using elsewhere = new Cluster(cluster.url);
const cached = redis.with({ cache: true });

await redis.hset('flags', { search: 'off' });
for (let i = 0; i < 10_000; i++) assert.deepEqual(await cached.hgetall('flags'), { search: 'off' });
const { hits, misses } = redis.stats().cache;
assert(hits > misses);

// This client's own write, through any view, shows at once.
await redis.hset('flags', { search: 'beta' });
assert.equal(await cached.hget('flags', 'search'), 'beta');

// Another client's shows as soon as the server's invalidation arrives.
await elsewhere.hset('flags', { search: 'on' });
const signal = AbortSignal.timeout(10_000);
while ((await cached.hget('flags', 'search')) !== 'on') await sleep(1, undefined, { signal });

console.log(`Served ${hits} of ${hits + misses} reads from memory, and saw both changes`);
