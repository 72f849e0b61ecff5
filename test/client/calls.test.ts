import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, printed, record } from '../support/observe';
import { connect, numbered, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

test('typed methods give each type of value in the shape of the server', async () => {
  const redis = await connect(cluster);
  expect(await redis.set('string', 'Ada', 'EX', 60)).toBe('OK');
  expect(await redis.set('string', 'Grace', 'NX')).toBeNull();
  expect(await redis.get('string')).toBe('Ada');
  expect(await redis.ttl('string')).toBeGreaterThan(50);
  expect(await redis.incrbyfloat('float', 1.5)).toBe('1.5');
  expect(await redis.hset('hash', { a: 1 })).toBe(1);
  expect(await redis.hset('hash', new Map([['b', 2]]))).toBe(1);
  expect(await redis.hgetall('hash')).toEqual({ a: '1', b: '2' });
  expect(await redis.hgetall('absent')).toEqual({});
  expect(await redis.hmget('hash', ['b', 'c'])).toEqual(['2', null]);
  expect(await redis.rpush('list', ['a', 'b'])).toBe(2);
  expect(await redis.lrange('list', 0, -1)).toEqual(['a', 'b']);
  expect(await redis.sadd('set', 'a', 'a')).toBe(1);
  expect(await redis.zadd('sorted', -Infinity, 'low', 2, 'two')).toBe(2);
  expect(await redis.zrange('sorted', 0, -1, 'WITHSCORES')).toEqual(['low', '-inf', 'two', '2']);
});

test('hgetall takes __proto__ as a field like any other', async () => {
  const redis = await connect(cluster);
  await redis.hset('proto', '__proto__', 'x');
  expect(Object.entries(await redis.hgetall('proto'))).toEqual([['__proto__', 'x']]);
});

test('call gives the raw reply, whatever the case of the name', async () => {
  const redis = await connect(cluster);
  await redis.call('hSet', 'raw', 'a', 1);
  expect(await redis.call('hgetall', 'raw')).toEqual(['a', '1']);
  expect(await redis.call('PING')).toBe('PONG');
});

test('finds the key wherever a command has it, first time', async () => {
  const redis = await connect(cluster);
  const redirects = record(redis, 'redirect');
  for (const key of numbered('found', 8)) {
    await redis.zadd(key, 1, '1');
    await redis.call('XADD', `{${key}}stream`, '1-1', 'a', 'b');
    expect(await redis.call('EVAL', 'return KEYS[1]', 1, key)).toBe(key);
    expect(await redis.call('OBJECT', 'ENCODING', key)).toMatch(/listpack|ziplist/);
    expect(await redis.call('MEMORY', 'USAGE', key)).toBeGreaterThan(0);
    expect(await redis.call('ZUNIONSTORE', `{${key}}union`, 1, key)).toBe(1);
    expect(await redis.call('SORT', key, 'STORE', `{${key}}sorted`)).toBe(1);
    expect(await redis.call('XREAD', 'COUNT', 1, 'STREAMS', `{${key}}stream`, 0)).toHaveLength(1);
  }
  expect(redirects).toEqual([]);
});

test('a view changes its own calls only, keeps the options it came from, and has no close', async () => {
  const redis = await connect(cluster);
  const view = redis.with({ buffers: true }).with({ bigints: true });
  const calls = [
    view.set('view', 1),
    view.get('view'),
    redis.get('view'),
    view.incr('view'),
    redis.incr('view'),
  ];
  expect(await Promise.all(calls)).toEqual(['OK', Buffer.from('1'), '1', 2n, 3]);
  expect(await view.pipeline().hset('view:h', 'a', 'b').hgetall('view:h').type('view').exec()).toEqual([
    1,
    { a: Buffer.from('b') },
    'string',
  ]);
  expect(view.close).toBeUndefined();
});

test('never rounds an integer', async () => {
  const redis = await connect(cluster);
  expect(await redis.incrby('wide', Number.MAX_SAFE_INTEGER)).toBe(Number.MAX_SAFE_INTEGER);
  expect(await failureOf(redis.incrby('wide', 2))).toMatchObject({
    code: 'INTEGER_RANGE',
    outcome: 'applied',
    value: 2n ** 53n + 1n,
  });
  expect(await redis.with({ bigints: true }).incrby('wide', 2n)).toBe(2n ** 53n + 3n);
});

test("a server's error has its code, the command, the node and a proven outcome", async () => {
  const redis = await connect(cluster);
  await redis.set('text', 'x');
  expect(await failureOf(redis.lpush('text', 'y'))).toMatchObject({
    name: 'SlotwiseError',
    code: 'WRONGTYPE',
    outcome: 'not-applied',
    command: 'LPUSH',
    node: (await cluster.ownerOf('text')).address,
  });
  const midway = "redis.call('SET', KEYS[1], 'y'); return redis.call('INCR', KEYS[1])";
  expect(await failureOf(redis.call('EVAL', midway, 1, 'text'))).toMatchObject({ outcome: 'unknown' });
});

test.for([
  ['NOSUCH', 'key', 'hunter2'],
  ['SET', 'key', 'hunter2', 'EX', 'never'],
  ['SET', 'key', { secret: 'hunter2' }],
  ['MSET', 'key', 'hunter2', 'odd'],
  ['MSETNX', 'a', 'hunter2', 'b', 'hunter2'],
  ['AUTH', 'hunter2'],
  ['AUTH hunter2'],
  ['ACL', 'SETUSER', 'ada', 'hunter2'],
  ['CONFIG', 'SET', 'maxmemory', 'hunter2'],
])('the error of %s %s shows no value', async (command) => {
  const redis = await connect(cluster);
  expect(printed(await failureOf(redis.call(...command)))).not.toContain('hunter2');
});

test.for(
  [undefined, null, Number.NaN, true, {}, ['a'], new Date(0), new Uint16Array(1), Symbol('s')].map(
    (value) => ({ value }),
  ),
)('refuses $value as a value, naming its place, and its neighbours get their replies', async ({ value }) => {
  const redis = await connect(cluster);
  const [before, error, after] = await Promise.all([
    redis.set('bad', 'good'),
    failureOf(redis.set('bad', value)),
    redis.get('bad'),
  ]);
  expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', outcome: 'not-applied', command: 'SET' });
  expect(error.message).toContain('Argument 2 of SET');
  expect([before, after]).toEqual(['OK', 'good']);
});

test.for([
  [['SELECT', 1], /URL/],
  [['monitor'], /redis-cli/],
  [['MULTI'], /multi\(\)/],
  [['WATCH', 'k'], /watch\(/],
  [['SUBSCRIBE', 'c'], /subscribe\(/],
  [['client', 'reply', 'off'], /pipeline\(\)/],
  [['CLIENT', Buffer.from('REPLY'), 'OFF'], /pipeline\(\)/],
  [['RESET'], /close\(\)/],
  [['HELLO', 3], /RESP2/],
  [['QUIT'], /close\(\)/],
])('refuses %j by every way in, and names the right call', async ([command, advice]) => {
  const redis = await connect(cluster);
  const [node] = await redis.nodes();
  const calls = [
    redis.call(...command),
    node.call(...command),
    redis
      .pipeline()
      .call(...command)
      .exec(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toMatchObject({ outcome: 'not-applied', message: expect.stringMatching(advice) });
  }
  expect(await node.call('PING')).toBe('PONG');
});

test('refuses a subcommand that an array would hide', async () => {
  const redis = await connect(cluster, { timeoutMs: 1000 });
  expect(await failureOf(redis.call('CLIENT', ['REPLY', 'OFF']))).toMatchObject({ outcome: 'not-applied' });
});

test.for([
  ['RENAME', 'a', 'b'],
  ['MSETNX', 'a', 1, 'b', 2],
  ['SINTER', 'a', 'b'],
  ['EVAL', 'return 1', 2, 'a', 'b'],
  ['BLPOP', 'a', 'b', 1],
])('%s is never split: it names the keys and suggests a hash tag', async (command) => {
  const error = await failureOf((await connect(cluster)).call(...command));
  expect(error).toMatchObject({ code: 'CROSSSLOT', outcome: 'not-applied' });
  expect(error.message).toMatch(/"a".*"b".*hash tag/);
});
