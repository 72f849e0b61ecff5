import { describe, expect, onTestFinished, test } from 'vitest';
import { BatchError } from '../../src';
import type { TestCluster } from '../../src/testing';
import { connectTapped } from '../exactly-once/wire';
import { failureOf, record, until } from '../support/observe';
import { connect, endsOfAMove, holdSlotOf, numbered, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

describe.each([false, true])('with exactlyOnce: %s', (exactlyOnce) => {
  const tag = (name) => `{${name}:${exactlyOnce}}`;

  test('gives the replies that the commands give alone', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [a, b, hash] = numbered(tag('shapes'), 3);
    const replies = await redis
      .multi()
      .mset({ [a]: 1, [b]: 2 }, { ttlMs: 60_000 })
      .mget([])
      .incr(a)
      .mget(a, hash, b)
      .hset(hash, new Map([['__proto__', 'x']]))
      .hgetall(hash)
      .call('HGETALL', hash)
      .exec();
    const [fields] = replies.splice(5, 1);
    expect(replies).toEqual(['OK', [], 2, ['2', null, '2'], 1, ['__proto__', 'x']]);
    expect(Object.entries(fields)).toEqual([['__proto__', 'x']]);
    expect(await redis.pttl(b)).toBeGreaterThan(0);
    expect(await redis.with({ buffers: true }).multi().set(a, 'é').get(a).exec()).toEqual([
      'OK',
      Buffer.from('é'),
    ]);
    expect(await redis.multi().exec()).toEqual([]);
  });

  test('rounds no integer, and fails only the command whose reply is too wide', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [key, wide] = [tag('wide'), 2n ** 60n + 1n];
    const exact = redis.with({ bigints: true });
    expect(await exact.multi().incr(key).incrby(key, wide).strlen(key).exec()).toEqual([1n, wide + 1n, 19]);
    const error = await failureOf(redis.multi().incr(key).strlen(key).exec());
    expect(error).toMatchObject({ code: 'INTEGER_RANGE', outcome: 'applied', results: [undefined, 19] });
    expect(error.failures[0].error.value).toBe(wide + 2n);
  });

  test('a command that fails inside EXEC does not undo the others', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const key = tag('partial');
    const error = await failureOf(redis.multi().incr(key).lpush(key, 'x').incr(key).exec());
    expect(error).toBeInstanceOf(BatchError);
    expect(error).toMatchObject({ code: 'WRONGTYPE', outcome: 'partial', results: [1, undefined, 2] });
    expect(error.failures).toMatchObject([{ index: 1, key }]);
  });

  test('a command that cannot be queued keeps them all from running', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const key = tag('unqueued');
    const error = await failureOf(redis.multi().incr(key).call('SET', key).exec());
    expect([error.outcome, await redis.get(key)]).toEqual(['not-applied', null]);
  });

  test('follows MOVED, runs once, and keeps its place among the commands on its key', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const key = tag('moved');
    const { slot, target } = await endsOfAMove(cluster, key);
    await cluster.moveSlots([slot], target);
    const calls = [redis.incr(key), redis.multi().incr(key).incr(key).exec(), redis.incr(key)];
    expect(await Promise.all(calls)).toEqual([1, [2, 3], 4]);
    expect(redis.stats().moved).toBeGreaterThan(0);
  });

  test('follows ASK when all its keys have moved', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [a, b] = numbered(tag('asked'), 2);
    await redis.mset(a, 0, b, 10);
    await holdSlotOf(cluster, a, [a, b]);
    expect(await redis.multi().incr(a).incr(b).exec()).toEqual([1, 11]);
    expect(redis.stats().ask).toBeGreaterThan(0);
  });

  test('waits while its keys are apart, or times out as not applied', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [a, b] = numbered(tag('apart'), 2);
    await redis.mset(a, 0, b, 10);
    const { slot, release } = await holdSlotOf(cluster, a, [a]);
    const error = await failureOf(redis.with({ timeoutMs: 1000 }).multi().incr(a).incr(b).exec());
    expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
    expect(error.message).toContain(`slot ${slot}`);

    const [retries, redirects] = [record(redis, 'retry'), record(redis, 'redirect')];
    const patient = redis.multi().incr(a).incr(b).exec();
    await until(() => retries.length + redirects.length > 2);
    await release();
    expect(await patient).toEqual([1, 11]);
  });
});

test.for([
  ['CROSSSLOT', (multi) => multi.incr('elsewhere')],
  ['CROSSSLOT', (multi) => multi.mget('unsent', 'elsewhere')],
  ['INVALID_ARGUMENT', (multi) => multi.set('unsent', undefined)],
  ['UNSUPPORTED', (multi) => multi.dbsize()],
  ['UNSUPPORTED', (multi) => multi.call('EXEC')],
  ['UNSUPPORTED', (multi) => multi.call('WAIT', 1, 0)],
])('%s keeps a transaction from being sent (%#)', async ([code, spoil]) => {
  const redis = await connect(cluster);
  const error = await failureOf(spoil(redis.multi().incr('unsent')).exec());
  expect(error).toMatchObject({ code, outcome: 'not-applied' });
  expect(await redis.get('unsent')).toBeNull();
});

test('a blocking command in a transaction does not wait', async () => {
  const redis = await connect(cluster);
  expect(await redis.multi().blpop('nothing', 0).llen('nothing').exec()).toEqual([null, 0]);
});

test('does not claim that nothing ran when the user may not run MULTI', async () => {
  const owner = await cluster.ownerOf('denied');
  const redis = await connect(cluster);
  await owner.call('ACL', 'SETUSER', 'default', '-multi');
  onTestFinished(() => owner.call('ACL', 'SETUSER', 'default', '+@all'));
  const error = await failureOf(redis.multi().incr('denied').exec());
  expect([error.code, error.outcome, await redis.get('denied')]).toEqual(['NOPERM', 'unknown', '1']);
});

describe('when its connection is cut', () => {
  test('is unknown, and is not sent again', async () => {
    const { redis, losing } = await connectTapped(cluster, { exactlyOnce: false });
    const error = await failureOf(
      losing('replies', 'cut', () => redis.multi().incr('cut').incr('cut').exec()),
    );
    expect(error).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
    expect(await redis.get('cut')).toBe('2');
  });

  test('is sent again if it only reads', async () => {
    const { redis, losing } = await connectTapped(cluster, { exactlyOnce: false });
    expect(await losing('replies', 'read', () => redis.multi().get('read').exec())).toEqual([null]);
  });

  test.for(['requests', 'replies'] as const)('exactlyOnce runs it once if the %s are lost', async (cargo) => {
    const { redis, losing } = await connectTapped(cluster);
    const [counter, list] = numbered(`{${cargo}}`, 2);
    const push = redis.defineScript("return redis.call('RPUSH', KEYS[1], ARGV[1])");
    await redis.set(counter, 0);
    const settled = await losing(cargo, counter, () =>
      redis.multi().incr(counter).run(push, [list], ['a']).incr(list).settle(),
    );
    expect(settled).toMatchObject([{ value: 1 }, { value: 1 }, { reason: { code: 'WRONGTYPE' } }]);
    expect([await redis.get(counter), await redis.lrange(list, 0, -1)]).toEqual(['1', ['a']]);
  });
});
