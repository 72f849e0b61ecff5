// A fixed-window rate limiter in one script. Run it with: npm run build && npx tsx examples/rate-limiter.ts
import assert from 'node:assert/strict';
import { Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

const LIMIT = 10;
const WINDOW_MS = 60_000;

await using cluster = await startCluster({ primaries: 2 });
await using redis = new Cluster(cluster.url);

// The count and its expiry are set in one step, so a crash cannot leave a count that never expires.
const countRequest = redis.defineScript<[count: number, resetsInMs: number]>(`
  local count = redis.call('INCR', KEYS[1])
  if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
  return { count, redis.call('PTTL', KEYS[1]) }
`);

async function admit(user: string): Promise<{ allowed: boolean; resetsInMs: number }> {
  const [count, resetsInMs] = await countRequest([`rate:${user}`], [WINDOW_MS]);
  return { allowed: count <= LIMIT, resetsInMs };
}

const burst = await Promise.all(Array.from({ length: 25 }, () => admit('ada')));
assert.equal(burst.filter(({ allowed }) => allowed).length, LIMIT);
assert(burst.every(({ resetsInMs }) => resetsInMs > 0 && resetsInMs <= WINDOW_MS));
assert.equal((await admit('grace')).allowed, true);

// A node that has lost the script, as after a restart, is sent it again.
await redis.script('FLUSH');
assert.equal((await admit('ada')).allowed, false);
console.log(`Allowed ${LIMIT} of ${burst.length} requests in a burst`);
