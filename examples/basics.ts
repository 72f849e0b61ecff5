// Single commands, views and errors. Run it with: npm run build && npx tsx examples/basics.ts
import assert from 'node:assert/strict';
import { Cluster } from 'slotwise';
import { startCluster } from 'slotwise/testing';

await using cluster = await startCluster();
await using redis = new Cluster(cluster.url);

// Arguments are in the server's order.
await redis.set('greeting', 'hello', 'EX', 60);
assert.equal(await redis.get('greeting'), 'hello');

// Fields and values may be an object, and a list may be an array.
await redis.hset('user:1', { name: 'Ada', born: 1815 });
assert.deepEqual(await redis.hgetall('user:1'), { name: 'Ada', born: '1815' });
assert.equal(await redis.rpush('jobs', ['resize', 'upload']), 2);

// A blocking command has a connection to itself, so other calls go past it.
const waiting = redis.blpop('mail', 5);
await redis.rpush('mail', 'welcome');
assert.deepEqual(await waiting, ['mail', 'welcome']);

// A view changes the options of some calls, and their return types with them.
assert.deepEqual(await redis.with({ buffers: true }).get('greeting'), Buffer.from('hello'));
assert.equal(await redis.with({ bigints: true }).incrby('big', 2n ** 60n), 2n ** 60n);

// `call` takes any command.
assert.equal(await redis.call('PFADD', 'visitors', 'ada', 'grace'), 1);

// An error says what went wrong, and whether the command ran.
await assert.rejects(redis.incr('user:1'), { code: 'WRONGTYPE', outcome: 'not-applied' });
await assert.rejects(redis.incr('big'), { code: 'INTEGER_RANGE', outcome: 'applied', value: 2n ** 60n + 1n });

console.log(`${await redis.dbsize()} keys on ${(await redis.nodes('primary')).length} primaries`);
