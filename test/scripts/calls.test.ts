import { createHash } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { connectTapped } from '../exactly-once/wire';
import { failureOf } from '../support/observe';
import { connect, holdSlotOf, numbered, resetCounts, shareCluster, timesRun } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started));

const PUSH = "return redis.call('RPUSH', KEYS[1], ARGV[1])";
const LENGTH = "return redis.call('LLEN', KEYS[1])";
const LIBRARY = `#!lua name=lists
redis.register_function('push', function(KEYS, ARGV) ${PUSH} end)
redis.register_function{ function_name = 'length', flags = { 'no-writes' }, callback = function(KEYS) ${LENGTH} end }`;

const isRedis6 = () => cluster.server.version.startsWith('6.');
/** Behind the client's back. */
const flush = (what = 'SCRIPT') => Promise.all(cluster.nodes.map((node) => node.call(what, 'FLUSH')));

describe.each([false, true])('defineScript with exactlyOnce: %s', (exactlyOnce) => {
  const tag = (name) => `{${name}:${exactlyOnce}}`;

  test.for([
    'return { KEYS[1], ARGV[1], #KEYS, #ARGV }',
    'return nil',
    'return { true, false, 3.9, { {}, redis.status_reply("FINE") }, nil, 1 }',
    "return redis.call('SET', KEYS[1], ARGV[1]) -- a last comment",
    'local ok, reply, script = 1, 2, 3 return ok + reply + script',
  ])('answers as EVAL does: %s', async (lua) => {
    const redis = await connect(cluster, { buffers: true });
    const [key, bytes] = [tag('same'), Buffer.from([0, 255])];
    const script = redis.with({ exactlyOnce }).defineScript(lua);
    expect(await script([key], [bytes])).toEqual(await redis.call('EVAL', lua, 1, key, bytes));
  });

  test.for([
    ['MOVED', "return redis.error_reply('MOVED 1 ' .. ARGV[1])"],
    ['TRYAGAIN', "error({ err = 'TRYAGAIN later' })"],
    ['NOSCRIPT', "return { err = 'NOSCRIPT none' }"],
    ['WRONGTYPE', "redis.call('LPOP', KEYS[1])"],
  ])("a script's own %s is unknown, and never resent", async ([code, fail]) => {
    const redis = await connect(cluster, { exactlyOnce });
    const key = tag(code);
    const script = redis.defineScript(`redis.call('INCR', KEYS[1]) ${fail}`);
    const args = [cluster.seeds[0]];
    expect(await failureOf(script([key], args))).toMatchObject({ code, outcome: 'unknown' });
    for (const batch of [redis.pipeline(), redis.multi()]) {
      expect(await failureOf(batch.run(script, [key], args).exec())).toMatchObject({
        code,
        outcome: 'unknown',
      });
    }
    expect(await redis.get(key)).toBe('3');
  });

  test("an error in the Lua is ERR, and gives the user's line", async () => {
    const redis = await connect(cluster, { exactlyOnce });
    for (const lua of ['\n\nreturn nil + 1', '\n\nreturn )']) {
      const error = await failureOf(redis.defineScript(lua)([tag('broken')]));
      expect(error).toMatchObject({ code: 'ERR', message: expect.stringContaining('user_script:3:') });
    }
  });

  test('runs once and in order on a flushed node: alone, in a pipeline and in a transaction', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [key, push] = [tag('flushed'), redis.defineScript(PUSH)];
    await push([key], [1]);
    await flush();
    expect(await Promise.all([push([key], [2]), redis.rpush(key, 3), push([key], [4])])).toEqual([2, 3, 4]);
    for (const [batch, first] of [
      [redis.pipeline(), 5],
      [redis.multi(), 7],
    ]) {
      await flush();
      expect(await batch.run(push, [key], ['a']).rpush(key, 'b').exec()).toEqual([first, first + 1]);
    }
  });

  test('keeps order when something else loads the flushed script between two calls', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [key, other] = numbered(tag('reloaded'), 2);
    const push = redis.defineScript(PUSH);
    await push([key], [1]);
    await flush();
    await Promise.all([push([key], [2]), redis.multi().run(push, [other], [0]).exec(), push([key], [3])]);
    expect(await redis.lrange(key, 0, -1)).toEqual(['1', '2', '3']);
  });

  test('follows ASK to a node that lacks the script', async () => {
    const redis = await connect(cluster, { exactlyOnce });
    const [key, push] = [`asked:${exactlyOnce}`, redis.defineScript(PUSH)];
    await push([key], [1]);
    await holdSlotOf(cluster, key, [key]);
    expect(await push([key], [2])).toBe(2);
    await flush();
    expect(await push([key], [3])).toBe(3);
  });
});

test('a script that waits for one of its keys is not overtaken on another', async () => {
  const redis = await connect(cluster);
  await redis.eval('return 1', 1, '{t}a');
  await Promise.all([
    redis.defineScript(LENGTH)(['{t}b']),
    redis.eval(PUSH, 2, '{t}a', '{t}b', 'first'),
    redis.eval(PUSH, 1, '{t}a', 'second'),
  ]);
  expect(await redis.lrange('{t}a', 0, -1)).toEqual(['first', 'second']);
});

test('evalsha finds a script that eval ran in a transaction', async () => {
  const redis = await connect(cluster);
  const lua = `${PUSH} -- in a transaction`;
  const sha = createHash('sha1').update(lua).digest('hex');
  expect(await redis.multi().eval(lua, 1, 'own', 1).evalsha(sha, 1, 'own', 2).exec()).toEqual([1, 2]);
  expect(await redis.evalsha(sha, 1, 'own', 3)).toBe(3);
});

test('a script is sent whole only once', async () => {
  const redis = await connect(cluster);
  const push = redis.defineScript(PUSH);
  await resetCounts(cluster);
  for (const item of numbered('item', 5)) await push(['cached'], [item]);
  expect(await timesRun(cluster.nodes, 'evalsha')).toBe(4);
});

test("a script's integers are not rounded again by the client", async () => {
  const redis = await connect(cluster);
  const lua = 'return { 2 ^ 60 }';
  expect(await redis.with({ bigints: true }).defineScript(lua)()).toEqual([2n ** 60n]);
  expect(await failureOf(redis.defineScript(lua)())).toMatchObject({ code: 'INTEGER_RANGE' });
});

test.for([
  ['CROSSSLOT', (script) => script(['a', 'b'])],
  ['INVALID_ARGUMENT', (script) => script('a', 'b')],
  ['INVALID_ARGUMENT', (script) => script(['a'], [undefined])],
  ['INVALID_ARGUMENT', (_, redis) => redis.pipeline().run(PUSH, ['a']).exec()],
  ['UNSUPPORTED', (_, redis) => redis.with({ exactlyOnce: true }).defineScript(PUSH)()],
  ['NOSCRIPT', (_, redis) => redis.evalsha('0'.repeat(40), 1, 'a')],
])('misuse is %s (%#)', async ([code, misuse]) => {
  const redis = await connect(cluster);
  const error = await failureOf(misuse(redis.defineScript(PUSH), redis));
  expect(error).toMatchObject({ code, outcome: 'not-applied' });
});

describe('when its connection is cut, a script', () => {
  test('is unknown, and is not sent again', async () => {
    const { redis, losing } = await connectTapped(cluster, { exactlyOnce: false });
    const error = await failureOf(losing('replies', 'cut', () => redis.defineScript(PUSH)(['cut'], [1])));
    expect([error.outcome, await redis.llen('cut')]).toEqual(['unknown', 1]);
  });

  test('is sent again if it declares no-writes', async ({ skip }) => {
    skip(isRedis6());
    const { redis, losing } = await connectTapped(cluster, { exactlyOnce: false });
    const length = redis.defineScript(`\n  #!lua flags=no-writes\n${LENGTH}`);
    expect(await losing('replies', 'read', () => length(['read']))).toBe(0);
  });

  test.for(['requests', 'replies'] as const)(
    'runs once with exactlyOnce if the %s are lost',
    async (cargo) => {
      const { redis, losing } = await connectTapped(cluster);
      const push = redis.defineScript(`return { redis.call('RPUSH', KEYS[1], ARGV[1]), false, { ARGV[1] } }`);
      await push([cargo], ['a']);
      expect(await losing(cargo, cargo, () => push([cargo], ['b']), flush)).toEqual([2, null, ['b']]);
      expect(await redis.lrange(cargo, 0, -1)).toEqual(['a', 'b']);
    },
  );
});

test('evalsha of a script that this client loaded works on a flushed node', async () => {
  const redis = await connect(cluster);
  const [push, length] = [await redis.script('LOAD', PUSH), await redis.script('LOAD', LENGTH)];
  const read = isRedis6() ? 'evalsha' : 'evalsha_ro';
  for (const [round, batch] of [redis.pipeline(), redis.pipeline(), redis.multi()].entries()) {
    await flush();
    const replies = await batch.evalsha(push, 1, 'sha', 'x')[read](length, 1, 'sha').llen('sha').exec();
    expect(replies).toEqual([round + 1, round + 1, round + 1]);
  }
});

describe('functions that this client loaded', () => {
  beforeEach(async ({ skip }) => {
    skip(isRedis6());
    await flush('FUNCTION');
  });

  test.for(['pipeline', 'multi'])('work in a %s on a flushed node', async (batch) => {
    const redis = await connect(cluster);
    await redis.function('LOAD', LIBRARY);
    const run = () => redis[batch]().fcall('push', 1, batch, 'x').fcall_ro('length', 1, batch).exec();
    expect(await run()).toEqual([1, 1]);
    await flush('FUNCTION');
    expect(await run()).toEqual([2, 2]);
  });

  test('stay deleted once it has deleted them', async () => {
    const redis = await connect(cluster);
    await redis.function('LOAD', LIBRARY);
    await redis.function('DELETE', 'lists');
    expect((await failureOf(redis.fcall('push', 1, 'gone', 'x'))).message).toContain('Function not found');
  });
});

test('scripts and functions reach a node that joined after they were loaded', async () => {
  const redis = await connect(cluster);
  const [push, sha] = [redis.defineScript(PUSH), await redis.script('LOAD', LENGTH)];
  if (!isRedis6()) await redis.function('LOAD', 'REPLACE', LIBRARY);
  await push(['new'], ['a']);
  await cluster.moveSlots([keySlot('new')], await cluster.addNode());
  expect(await Promise.all([push(['new'], ['b']), redis.evalsha(sha, 1, 'new')])).toEqual([2, 2]);
  if (!isRedis6()) expect(await redis.fcall('push', 1, 'new', 'c')).toBe(3);
});
