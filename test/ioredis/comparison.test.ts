// The same calls go to ioredis and to the adapter, each on an empty cluster, and must come to the same.
import fc from 'fast-check';
import { Cluster as Original } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { shareCluster } from '../support/real-cluster';
import { connected, startupNodes } from './adapter';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { nodeTimeoutMs: 10_000 });

// Any command may meet a key of any type, so errors are compared as often as replies.
const KEYS = ['a', 'b', 'c', 'd', 'e', 'f'].map((name) => `{t}${name}`);
const key = fc.constantFrom(...KEYS, Buffer.from('{t}a'));
const value = fc.constantFrom(
  'x',
  'é☃',
  '',
  '7',
  3,
  -1.5,
  10n,
  true,
  null,
  undefined,
  Buffer.of(255, 0),
  {},
  '__proto__',
);
const parts = {
  K: key,
  KS: fc.array(key, { minLength: 1, maxLength: 3 }),
  V: value,
  VS: fc.array(value, { minLength: 1, maxLength: 3 }),
  N: fc.constantFrom(0, 1, 2, -1, '3', 'x', 1.5),
  M: fc.constantFrom(1, 2, '3'),
  O: fc.constantFrom({ x: 1, y: null }, { list: [1, 2], z: Buffer.of(200) }, new Map([['x', false]])),
  KO: fc.constantFrom({ '{t}a': 1, '{t}b': [1, 2] }, new Map([['{t}c', true]])),
  ID: fc.integer({ min: 1, max: 99 }).map((n) => `${n}-1`),
  LUA: fc.constantFrom(
    'return {KEYS[1], ARGV, 3.7, false, redis.status_reply("FINE")}',
    'return redis.error_reply("MINE no good")',
    'return redis.pcall("incr", KEYS[1])',
  ),
};

const FORMS =
  `set K V|set K V NX|set K V EX 9999 GET|set K|get K|get K V|getset K V|getdel K|getex K PERSIST|append K V|strlen K
  |incr K|decrby K N|incrbyfloat K N|setnx K V|setex K 9999 V|setrange K M V|getrange K N N|mget KS|mget K K|mset KO|mset K V K V
  |msetnx KO|setbit K M 1|bitcount K|bitop OR K KS|bitfield K INCRBY u8 0 M|del KS|unlink K K|exists KS|touch KS|type K|rename K K
  |copy K K|expire K 9999|persist K|object REFCOUNT K|hset K O|hset K V V|hmset K O|hmset K V V|hsetnx K V V|hget K V|hmget K VS
  |hgetall K|hkeys K|hvals K|hdel K VS|hincrby K V N|hincrbyfloat K V N|hscan K 0|hlen K|lpush K VS|rpush K V V|lpop K|rpop K M
  |lrange K N N|lindex K N|lset K N V|lrem K N V|lpos K V|ltrim K N N|lmove K K LEFT RIGHT|rpoplpush K K|sort K ALPHA|sort K ALPHA STORE K
  |sadd K M M|srem K M|smembers K|smismember K M M|scard K|sinterstore K KS|smove K K M|zadd K N V|zadd K INCR N V|zincrby K N V
  |zscore K V|zmscore K VS|zrank K V|zrange K 0 -1 WITHSCORES|zrevrange K N N|zrangebyscore K -inf +inf WITHSCORES|zpopmin K|zpopmax K M
  |zunionstore K 2 K K|zunion 2 K K WITHSCORES|zrem K VS|zscan K 0|zcount K N N|xadd K ID V V|xrange K - +|xlen K|xread COUNT M STREAMS K 0
  |xgroup CREATE K g 0|xreadgroup GROUP g c STREAMS K >|xack K g ID|xtrim K MAXLEN M|geoadd K M M V|geopos K V|geodist K V V
  |pfadd K VS|eval LUA 1 K VS|evalsha ffffffffffffffffffffffffffffffffffffffff 1 K|custom K VS|counted 1 K V|call get K|call hgetall K
  |call HGETALL K|call hset K O|call SET K V|echo V|ping|ping V|publish news V|cluster KEYSLOT V`
    .split('|')
    .map((form) => form.trim().split(' '));

const command = fc.oneof(
  ...FORMS.map(([name, ...args]) =>
    fc.tuple(
      fc.constantFrom(name, name, `${name}Buffer`),
      ...args.map((arg) => parts[arg] ?? fc.constant(arg)),
    ),
  ),
);

const batch = fc.array(command, { minLength: 1, maxLength: 6 });

const ways = {
  singly: (redis, [[name, ...args]]) => redis[name](...args),
  'with a callback': (redis, [[name, ...args]]) =>
    new Promise((resolve) => redis[name](...args, (...given) => resolve(given))),
  'in a pipeline': (redis, commands) => redis.pipeline(commands).exec(),
  'in a transaction': (redis, commands) => redis.multi(commands).exec(),
};

/** Errors by what code can tell of them. */
function plain(reply: unknown): unknown {
  if (reply instanceof Error)
    return { name: reply.name, message: reply.message, previous: plain(reply.previousErrors?.[0]) };
  return Array.isArray(reply) ? reply.map(plain) : reply;
}

const scripts = {
  custom: { numberOfKeys: 1, lua: 'return {KEYS, ARGV, redis.call("type", KEYS[1])}' },
  counted: { lua: 'return redis.error_reply("OOPS " .. KEYS[1])' },
};

test.each(
  Object.keys(ways).flatMap((way) => [
    [way, {}],
    [way, { keyPrefix: 'app:', redisOptions: { protocol: 2, stringNumbers: way !== 'with a callback' } }],
  ]),
)('answers as ioredis does, %s, with %j', async (way, options) => {
  const original = new Original(startupNodes(cluster), { ...options, scripts });
  onTestFinished(() => original.disconnect());
  const sample = fc.sample(batch, {
    seed: 8 + way.length + Object.keys(options).length,
    numRuns: way.startsWith('in') ? 400 : 1200,
  });
  const outcomes: unknown[][] = [];
  for (const redis of [original, await connected(cluster, { ...options, scripts })]) {
    await Promise.all(cluster.nodes.map((node) => node.call('FLUSHALL')));
    const seen: unknown[] = [];
    for (const [i, commands] of sample.entries()) {
      if (i % 25 === 0) await redis.del(KEYS);
      seen.push(plain(await ways[way](redis, commands).catch((error) => ({ rejected: plain(error) }))));
    }
    outcomes.push(seen);
  }
  const [theirs, ours] = outcomes;
  for (const [i, commands] of sample.entries())
    expect({ commands, outcome: ours[i] }).toEqual({ commands, outcome: theirs[i] });
});

test("has ioredis's methods for the commands that this server has", async () => {
  const original = new Original(startupNodes(cluster), { lazyConnect: true });
  const redis = await connected(cluster);
  const known = new Set((await redis.call('COMMAND')).map(([name]) => name));
  const leftOut = [
    'exec',
    'pfdebug',
    'pfselftest',
    'psync',
    'replconf',
    'restore-asking',
    'sync',
    'xidmprecord',
  ];
  const wanted = original.getBuiltinCommands().filter((name) => known.has(name) && !leftOut.includes(name));
  expect(wanted.length).toBeGreaterThan(200);
  expect(wanted.filter((name) => typeof redis[name] !== 'function')).toEqual([]);
});
