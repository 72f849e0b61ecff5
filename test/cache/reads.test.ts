import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, until } from '../support/observe';
import {
  connect,
  connectionsNamed,
  numbered,
  open,
  resetCounts,
  shareCluster,
  timesRun,
} from '../support/real-cluster';
import { eventually, isHit, warm } from './caching';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2, nodeTimeoutMs: 15_000 });

const caching = (options = {}) => connect(cluster, { cache: true, ...options });

describe('what is cached', () => {
  test.for([
    ['GET|GETRANGE 0 -1|STRLEN|BITCOUNT|BITPOS 0|GETBIT 9|BITFIELD_RO GET u16 0', 'SETBIT 0 1', 'SET ab'],
    ['EXISTS|TYPE', 'SET a', 'DEL'],
    ['HGET f|HGETALL|HKEYS|HVALS|HLEN|HMGET f g|HEXISTS g|HSTRLEN f', 'HSET f 1', 'HSET f 22 g 3'],
    ['LINDEX 0|LLEN|LPOS a|LRANGE 0 -1|LRANGE 0 0', 'RPUSH a', 'LPUSH b'],
    ['SCARD|SISMEMBER 2|SMEMBERS|SMISMEMBER 1 2', 'SADD 1', 'SADD 2'],
    ['ZCARD|ZCOUNT 0 9|ZRANGE 0 -1 WITHSCORES|ZRANK a|ZSCORE b|ZMSCORE a b', 'ZADD 2 a', 'ZADD 1 b'],
    ['GEOPOS a|GEOHASH a|GEOSEARCH FROMLONLAT 1 1 BYRADIUS 1 km', 'GEOADD 1 1 a', 'GEOADD 2 2 a'],
    ['XLEN|XRANGE - +|XREVRANGE + -', 'XADD 1-1 f v', 'XADD 2-1 f v'],
  ])("%s, until another client's write", async ([reads, create, change], { task }) => {
    const [redis, other] = [await caching(), open(cluster.url)];
    const run = (client, line: string) => {
      const [name, ...args] = line.split(' ');
      return client[name.toLowerCase()](task.id, ...args);
    };
    const readAll = (client) => Promise.all(reads.split('|').map((line) => run(client, line)));
    await run(other, create);
    await warm(redis, () => readAll(redis));
    expect(await readAll(redis)).toEqual(await readAll(other));
    await run(other, change);
    await eventually(() => readAll(redis)).toEqual(await readAll(other));
  });

  test.for([{}, { buffers: true }])('has the shapes of plain replies, with %j', async (options) => {
    const [redis, plain] = [await caching(options), open(cluster.url, options)];
    const fields = numbered('field', 57).flatMap((name) => [name, '']);
    await Promise.all([
      plain.hset('{s}hash', fields),
      plain.zadd('{s}scores', '-inf', 'low', 0.1, 'tenth', 3, 'three', 1e30, 'high'),
      plain.geoadd('{s}places', 13.361389, 38.115556, 'a', 15.087269, 37.502669, 'b'),
      plain.rpush('{s}list', 'invalidate', '{s}hash'),
      plain.call('VADD', '{s}vectors', 'VALUES', 2, 0.1, 3, 'a').catch(() => {}),
    ]);
    const reads =
      `HGETALL hash|HGETALL none|HMGET hash none field:1|LRANGE list 0 -1|SMEMBERS none|TYPE hash|ZSCORE scores low
      |ZSCORE scores none|ZMSCORE scores tenth none high|ZRANGEBYSCORE scores -inf +inf WITHSCORES|ZRANK scores tenth WITHSCORE
      |ZREVRANGE none 0 -1 WITHSCORES|GEOPOS places a none|GEODIST places a b|XRANGE none - +|VEMB vectors a|VEMB vectors a RAW
      |GEOSEARCH places FROMMEMBER a BYRADIUS 500 km WITHDIST WITHHASH|GEORADIUS_RO places 15 37 500 km withcoord
      |VISMEMBER vectors a|VISMEMBER vectors none`.split('|');
    for (const line of reads) {
      const [name, key, ...args] = line.trim().split(' ');
      const run = (client) => client[name.toLowerCase()](`{s}${key}`, ...args);
      const expected = await run(plain).catch(() => 'not on this server');
      if (expected !== 'not on this server')
        expect(await warm(redis, () => run(redis)), line).toEqual(expected);
    }
  });

  test('a miss is two commands', async () => {
    const redis = await caching();
    await warm(redis, () => redis.get('{two}'));
    await resetCounts(cluster);
    await redis.get('{two}other');
    const counts = ['get', 'pttl', 'client', 'client|caching'].map((name) => timesRun(cluster.nodes, name));
    expect(await Promise.all(counts)).toEqual([1, 1, 0, 0]);
  });

  test('a hit asks no server, and mget asks only for what it lacks', async () => {
    const redis = await caching();
    await redis.mset({ a: 1, b: 2, c: 3 });
    await redis.rpush('list', 'x');
    await warm(redis, () => redis.mget('a', 'b'));
    await resetCounts(cluster);
    expect(await redis.get('a')).toBe('1');
    expect(await redis.mget('c', 'a', 'none', 'c', 'list', 'b')).toEqual(['3', '1', null, '3', null, '2']);
    expect(await timesRun(cluster.nodes, 'get')).toBe(3);
    expect(await redis.mget([])).toEqual([]);
    expect((await failureOf(redis.get('list'))).code).toBe('WRONGTYPE');
  });

  test('reads that depend on more than the value, batches and views without it go to the server', async () => {
    const redis = await caching();
    await redis.sadd('{u}set', 1, 2);
    await warm(redis, () => redis.smembers('{u}set'));
    const { hits } = redis.stats().cache;
    for (let i = 0; i < 2; i++) {
      await Promise.all([redis.ttl('{u}set'), redis.srandmember('{u}set'), redis.sunion('{u}set', '{u}b')]);
      await redis.exists('{u}set', '{u}b');
      await redis.with({ cache: false }).smembers('{u}set');
      await redis.pipeline().smembers('{u}set').exec();
      await redis.multi().smembers('{u}set').exec();
      await redis.watch('{u}set', (tx) => tx.smembers('{u}set'));
    }
    expect(redis.stats().cache.hits).toBe(hits);
  });

  test.for([['é'], ['a\ud800b'], [''], [42], [Buffer.of(0xff, 0)]])(
    'the key %j is invalidated',
    async ([key]) => {
      const [redis, other] = [await caching(), open(cluster.url)];
      await other.set(key, 'old');
      await warm(redis, () => redis.get(key));
      await other.set(key, 'new');
      await eventually(() => redis.get(key)).toBe('new');
    },
  );

  test('keyPrefix is applied once, to reads, writes and invalidations', async () => {
    const [redis, other] = [await caching({ keyPrefix: 'é:' }), open(cluster.url)];
    await other.mset({ 'é:k': 'old', k: 'bare' });
    expect(await warm(redis, () => redis.get('k'))).toBe('old');
    expect(await redis.mget('k')).toEqual(['old']);
    await other.set('é:k', 'theirs');
    await eventually(() => redis.mget('k')).toEqual(['theirs']);
    expect(await Promise.all([redis.set('k', 'ours'), redis.get('k')])).toEqual(['OK', 'ours']);
  });

  test('changing a reply, from a miss or a hit, changes no other', async () => {
    const redis = await caching();
    const bytes = redis.with({ buffers: true });
    await Promise.all([
      redis.hset('hash', { f: 'v' }),
      redis.xadd('log', '1-1', 'f', 'v'),
      redis.set('s', 'v'),
    ]);
    const readAll = (view) =>
      Promise.all([
        view.hgetall('hash'),
        view.call('HGETALL', 'hash'),
        view.xrange('log', '-', '+'),
        view.get('s'),
        view.mget('s', 's'),
      ]);
    const spoil = (reply) => {
      if (Buffer.isBuffer(reply)) reply.fill(0);
      else if (typeof reply === 'object')
        for (const name of Object.keys(reply)) reply[name] = spoil(reply[name]);
    };
    for (const view of [redis, bytes]) {
      const expected = await readAll(view.with({ cache: false }));
      const [first, sharer] = await Promise.all([readAll(view), readAll(view)]);
      spoil(first);
      expect(sharer).toEqual(expected);
      await warm(redis, () => readAll(view));
      spoil(await readAll(view));
      expect(await readAll(view)).toEqual(expected);
    }
  });

  test('a loop that awaits only hits still learns of a change', async () => {
    const [redis, other] = [await caching(), await connect(cluster)];
    await other.set('spin', 'old');
    await warm(redis, () => redis.get('spin'));
    const write = sleep(1).then(() => other.set('spin', 'new'));
    const { misses } = redis.stats().cache;
    let reply = 'old';
    while (redis.stats().cache.misses === misses) reply = await redis.get('spin');
    expect(reply).toBe('new');
    await write;
  });
});

describe('limits', () => {
  test('maxBytes evicts the least recently used, and a larger reply is not kept', async () => {
    const redis = await caching({ cacheLimits: { maxBytes: 50_000 } });
    const keys = numbered('sized', 100);
    await redis.mset(new Map([...keys, 'hot'].map((key) => [key, 'x'.repeat(2000)])));
    await redis.set('huge', 'x'.repeat(60_000));
    for (const key of keys) {
      await Promise.all([redis.get(key), redis.get('hot')]);
      expect(redis.stats().cache.bytes).toBeLessThanOrEqual(50_000);
    }
    expect(await redis.get('huge')).toHaveLength(60_000);
    const areHits = ['hot', keys[99], keys[0], 'huge'].map((key) => isHit(redis, () => redis.get(key)));
    expect(areHits).toEqual([true, true, false, false]);
  });

  test('the many reads of one key count too', async () => {
    const redis = await caching({ cacheLimits: { maxBytes: 50_000 } });
    await redis.set('ranged', 'x'.repeat(3000));
    const readAll = () => Promise.all(numbered('', 100).map((_, i) => redis.getrange('ranged', i, -1)));
    await readAll();
    await readAll();
    expect(redis.stats().cache.hits).toBeLessThan(20);
  });

  test('ttlMs ends an entry, however often it is read', async () => {
    const redis = await caching({ cacheLimits: { ttlMs: 300 } });
    await redis.set('aging', 1);
    await warm(redis, () => redis.get('aging'));
    await until(() => !isHit(redis, () => redis.get('aging')));
  });

  test('an idle cache gives up its connections, and works again afterwards', async () => {
    const redis = await caching({ name: 'idle', cacheLimits: { ttlMs: 200 } });
    const count = async () => (await connectionsNamed(cluster.nodes, 'idle')).length;
    expect(await count()).toBe(2);
    await warm(redis, () => redis.mget('a', 'b'));
    expect(await count()).toBe(4);
    await eventually(count).toBe(2);
    await warm(redis, () => redis.mget('a', 'b'));
  });
});

describe('misses', () => {
  /** A client that is tracking on the node of `key`, which is then frozen. */
  async function frozenAt(key: string) {
    const redis = await caching();
    const node = await cluster.ownerOf(key);
    await redis.set(key, 'value');
    await warm(redis, () => redis.strlen(key));
    await resetCounts(cluster);
    await cluster.freeze(node);
    onTestFinished(() => cluster.thaw(node));
    return { redis, thaw: () => cluster.thaw(node) };
  }

  test('concurrent ones share a request, even before the client has connected', async () => {
    await open(cluster.url).set('shared', 'value');
    await resetCounts(cluster);
    const redis = open(cluster.url, { cache: true });
    const replies = await Promise.all(numbered('', 100).map(() => redis.get('shared')));
    expect(new Set(replies)).toEqual(new Set(['value']));
    expect(await timesRun(cluster.nodes, 'get')).toBe(1);
  });

  test("one caller's signal or shorter deadline ends only its own wait", async () => {
    const { redis, thaw } = await frozenAt('impatient');
    const controller = new AbortController();
    const aborted = failureOf(redis.with({ signal: controller.signal }).get('impatient'));
    const patient = redis.get('impatient');
    const late = failureOf(redis.with({ timeoutMs: 20 }).get('impatient'));
    controller.abort();
    expect([(await aborted).code, (await late).code]).toEqual(['ABORTED', 'TIMEOUT']);
    await thaw();
    expect(await patient).toBe('value');
    expect(await timesRun(cluster.nodes, 'get')).toBe(1);
    await warm(redis, () => redis.get('impatient'));
    expect((await failureOf(redis.with({ signal: controller.signal }).get('impatient'))).code).toBe(
      'ABORTED',
    );
  });

  test.for([
    ['a longer deadline', 20, 10_000, 0],
    ['the same timeoutMs, and comes later', 1500, 1500, 1000],
  ] as const)('a caller who has %s outlasts the first', async ([, firstMs, secondMs, laterByMs]) => {
    const { redis, thaw } = await frozenAt('patient');
    const first = failureOf(redis.with({ timeoutMs: firstMs }).get('patient'));
    await sleep(laterByMs);
    const second = redis
      .with({ timeoutMs: secondMs })
      .get('patient')
      .catch(({ code }) => code);
    expect((await first).code).toBe('TIMEOUT');
    await thaw();
    expect(await second).toBe('value');
  });

  test('the first one, on a frozen node, does not hold up the other shards', async () => {
    const redis = await caching();
    const node = await cluster.ownerOf('a');
    await cluster.freeze(node);
    onTestFinished(() => cluster.thaw(node));
    const healthy = cluster.nodes.find((other) => other !== node);
    const { commands } = redis.stats().nodes[healthy.address];
    const calls = [redis.get('a'), redis.set('b', 1)];
    expect(redis.stats().nodes[healthy.address].commands).toBe(commands + 1);
    await cluster.thaw(node);
    await Promise.all(calls);
  });
});

test('the permissions that the docs list are enough', async () => {
  const rules = '+client|tracking +pttl';
  const user = `ACL SETUSER least reset resetchannels on >pw ~* +cluster|slots +ping +get ${rules}`;
  await Promise.all(cluster.nodes.map((node) => node.call(...user.split(' '))));
  const redis = open(cluster.seeds, { cache: true, username: 'least', password: 'pw' });
  const other = open(cluster.url);
  await other.set('least', 'old');
  await warm(redis, () => redis.get('least'));
  await other.set('least', 'new');
  await eventually(() => redis.get('least')).toBe('new');
});

test.for([
  ['-client', 'refused CLIENT TRACKING: NOPERM'],
  ['-pttl', 'refused PTTL: NOPERM'],
])('a user with %s reads correctly, uncached, and is told why', async ([rule, reason]) => {
  const user = ['ACL', 'SETUSER', 'limited', 'reset', 'on', '>pw', '~*', '+@all', rule];
  await Promise.all(cluster.nodes.map((node) => node.call(...user)));
  const [redis, other] = [await caching({ username: 'limited', password: 'pw' }), open(cluster.url)];
  for (const value of ['1', '2', '3']) {
    await other.set('denied', value);
    expect([await redis.get('denied'), await redis.get('denied')]).toEqual([value, value]);
  }
  expect(redis.stats().cache).toMatchObject({ hits: 0, bypassReason: expect.stringContaining(reason) });
});

describe('at scale', () => {
  test('an mget with a signal may be larger than the backlog, and is ended by that signal', async () => {
    const redis = await caching({ maxQueuedCommands: 100 });
    const controller = new AbortController();
    const view = redis.with({ signal: controller.signal });
    expect(await view.mget(numbered('absent', 2000))).toEqual(new Array(2000).fill(null));
    const aborted = failureOf(view.mget(numbered('other', 50)));
    controller.abort();
    expect(await aborted).toMatchObject({ name: 'BatchError', code: 'ABORTED', failures: { length: 50 } });
  });

  test("a crowd that shares one miss counts toward its own node's backlog alone", async () => {
    const redis = await caching({ maxQueuedCommands: 100 });
    const crowd = Array.from({ length: 1000 }, () => redis.get('{a}:hot').catch(({ code }) => code));
    expect(await redis.with({ signal: new AbortController().signal }).get('{b}:cold')).toBeNull();
    expect(new Set(await Promise.all(crowd))).toEqual(new Set([null, 'QUEUE_FULL']));
  });

  test('an mget of over 10,000 keys passes the cache by', async () => {
    const redis = await caching();
    expect(await redis.mget(numbered('absent', 10_001))).toHaveLength(10_001);
    expect(redis.stats().cache.misses).toBe(0);
  });
});
