import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import { absentKeyBeside } from '../../src/protocol/slot';
import type { TestCluster } from '../../src/testing';
import { failureOf, kindsOf, record, until, watchSettling } from '../support/observe';
import { connect, holdSlotOf, keysSharingASlot, numbered, shareCluster } from '../support/real-cluster';
import { FORMS, lacksForm } from './forms';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 2 });

const ROTATE = "return redis.call('RPUSH', KEYS[1], redis.call('LPOP', KEYS[1]))";
const PUSH = "return redis.call('RPUSH', KEYS[1], ARGV[1])";
const READ_UNDECLARED = "return redis.call('GET', ARGV[1])";

let names = 0;
const fresh = () => `name:${++names}`;

/** Resolves once the client has been turned away a few times, which only a call that waits can cause. */
async function turnedAway(redis) {
  const retries = record(redis, 'retry');
  await until(() => retries.filter(({ reason }) => reason === 'TRYAGAIN').length >= 3);
}

describe.each(Object.entries(FORMS))('%s', (form, define) => {
  async function start(lua: string, skip) {
    skip(lacksForm(cluster, form));
    const redis = await connect(cluster);
    // This one waits alongside, since the adapter's client has no events.
    const witness = (key) =>
      Promise.all([turnedAway(redis), void redis.eval('return 1', 1, key).catch(() => {})]);
    return { redis, script: await define(lua, redis, cluster), witness };
  }

  test('waits for the move to end, and then runs whole', async ({ skip }) => {
    const { redis, script, witness } = await start(ROTATE, skip);
    const key = fresh();
    await redis.rpush(key, 'item');
    const { release } = await holdSlotOf(cluster, key, []);
    const call = script([key], []);
    const hasSettled = watchSettling(call);
    await witness(`{${key}}witness`);
    expect(hasSettled()).toBe(false);
    await release();
    expect([await call, await redis.lrange(key, 0, -1)]).toEqual([1, ['item']]);
  });

  test('sees a key that it does not declare, which moves later than its own', async ({ skip }) => {
    const { redis, script, witness } = await start(READ_UNDECLARED, skip);
    const [head, job, other] = numbered(`{${fresh()}}`, 3);
    await redis.mset(head, 'head', job, 'job');
    const { release } = await holdSlotOf(cluster, head, [head]);
    const call = script([head], [job]);
    await witness(other);
    await release();
    expect(await call).toBe('job');
  });

  test('is served on the target, in order, once its one untagged key is there', async ({ skip }) => {
    const { redis, script } = await start(PUSH, skip);
    const [moved, absent] = keysSharingASlot(fresh(), 2);
    await redis.rpush(moved, 'first');
    await holdSlotOf(cluster, moved, [moved]);
    const calls = [moved, absent, moved, absent, moved].map((key) => script([key], ['item']));
    expect(await Promise.all(calls)).toEqual([2, 1, 3, 2, 4]);
  });
});

test.for(['tagged', 'untagged'])(
  'a transaction with exactlyOnce on a %s key waits, and runs whole',
  async (kind) => {
    const redis = await connect(cluster, { exactlyOnce: true });
    const key = kind === 'tagged' ? `{${fresh()}}` : fresh();
    await redis.rpush(key, 'old');
    const { release } = await holdSlotOf(cluster, key, []);
    const call = redis.multi().del(key).rpush(key, 'new').exec();
    await turnedAway(redis);
    await release();
    expect([await call, await redis.lrange(key, 0, -1)]).toEqual([[1, 1], ['new']]);
  },
);

test('waiting scripts hold up later calls on their keys, in order, and nothing else in their slot', async () => {
  const redis = await connect(cluster);
  const [key, other, absent] = numbered(`{${fresh()}}`, 3);
  const push = redis.defineScript(PUSH);
  await redis.set(other, 0);
  const { release } = await holdSlotOf(cluster, key, []);
  const forms = [() => push([key], [1]), () => redis.rpush(key, 1), () => redis.eval(PUSH, 1, key, 1)];
  const calls = Promise.all([0, 0, 0, 1, 2, 2, 0, 1, 0, 0].map((form) => forms[form]()));
  const hasSettled = watchSettling(calls);
  for (let count = 1; count <= 20; count++)
    expect(await Promise.all([redis.incr(other), redis.incr(absent)])).toEqual([count, count]);
  expect(hasSettled()).toBe(false);
  await release();
  expect(await calls).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
});

test('of many scripts that wait on one key, only the oldest is tried again', async () => {
  const redis = await connect(cluster);
  const key = `{${fresh()}}`;
  const push = redis.defineScript(PUSH);
  const { release } = await holdSlotOf(cluster, key, []);
  const calls = Promise.all(numbered('item', 500).map((item) => push([key], [item])));
  await until(() => redis.stats().retries > 500);
  const before = redis.stats().retries;
  await until(() => redis.stats().retries > before + 2);
  expect(redis.stats().retries).toBeLessThan(700);
  await release();
  await calls;
  expect(await redis.lrange(key, 0, -1)).toEqual(numbered('item', 500));
});

test('past its deadline a script is not applied, names the slot, and lets the next call go', async () => {
  const redis = await connect(cluster);
  const key = fresh();
  await redis.rpush(key, 'item');
  await holdSlotOf(cluster, key, []);
  const hasty = redis.with({ timeoutMs: 1000 });
  const calls = [hasty.defineScript(PUSH)([key], [1]), hasty.defineScript(PUSH)([key], [2])].map(failureOf);
  expect(await redis.llen(key)).toBe(1);
  for (const error of await Promise.all(calls)) {
    expect(error).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
    expect(error.message).toContain(`slot ${keySlot(key)}`);
  }
});

test('scripts that expire one behind another are all not applied', async () => {
  const redis = await connect(cluster, { timeoutMs: 1000 });
  const key = `{${fresh()}}`;
  await holdSlotOf(cluster, key, []);
  const forms = [redis.defineScript(PUSH), redis.defineScript(`${PUSH} `), FORMS.eval(PUSH, redis)];
  const errors = await Promise.all(
    numbered('item', 200).map((item, i) => failureOf(forms[i % 3]([key], [item]))),
  );
  expect(kindsOf(errors)).toEqual(['TIMEOUT not-applied']);
});

test.for([
  ['its source', "return redis.call('GET', '{' .. KEYS[1] .. '}job')"],
  ['its arguments', READ_UNDECLARED],
])('a script on an untagged key waits if %s make that key a tag', async ([, lua]) => {
  const redis = await connect(cluster);
  const key = fresh();
  await redis.set(`{${key}}job`, 'job');
  const { release } = await holdSlotOf(cluster, key, []);
  const call = redis.eval(lua, 1, key, lua === READ_UNDECLARED ? `{${key}}job` : '');
  await turnedAway(redis);
  await release();
  expect(await call).toBe('job');
});

test('a script in a watched transaction waits too', async () => {
  const redis = await connect(cluster);
  const key = fresh();
  await redis.rpush(key, 'item');
  const { release } = await holdSlotOf(cluster, key, []);
  let runs = 0;
  const call = redis.watch(key, (tx) => {
    runs++;
    return tx.multi().eval(ROTATE, 1, key).exec();
  });
  await until(() => runs > 2);
  await release();
  expect([await call, await redis.lrange(key, 0, -1)]).toEqual([[1], ['item']]);
});

test('SORT waits to read the keys that its pattern names', async ({ skip }) => {
  skip(/^[67]\./.test(cluster.server.version), 'A cluster takes patterns from Redis 7.4 on');
  const redis = await connect(cluster);
  const tag = `{${fresh()}}`;
  await redis.rpush(tag, 1);
  await redis.set(`${tag}name:1`, 'Ada');
  const { release } = await holdSlotOf(cluster, tag, [tag]);
  const call = redis.sort(tag, 'GET', `${tag}name:*`);
  await turnedAway(redis);
  await release();
  expect(await call).toEqual(['Ada']);
});

describe('a user with few rights', () => {
  async function connectAs(...rules: string[]) {
    const username = fresh();
    const all = ['on', '>secret', '+cluster|slots', '+asking', '+rpush', '+lpop', ...rules];
    await Promise.all(cluster.nodes.map((node) => node.call('ACL', 'SETUSER', username, ...all)));
    return connect(cluster, { username, password: 'secret' });
  }

  test.for([
    ['defineScript', '+eval +evalsha'],
    ['eval', '+eval'],
    ['eval', '+eval +multi +exec'],
    ["evalsha of another's script", '+eval +evalsha'],
    ["fcall of another's function", '+fcall +exists'],
  ])('has %s run whole with %s', async ([form, rules], { skip }) => {
    skip(lacksForm(cluster, form));
    const redis = await connectAs('~name:*', '+ping', ...rules.split(' '));
    const script = await FORMS[form](ROTATE, redis, cluster);
    const [key, moved] = keysSharingASlot(fresh(), 2);
    await Promise.all([redis.rpush(key, 'item'), redis.rpush(moved, 'item')]);
    const { release } = await holdSlotOf(cluster, key, [moved]);
    const call = script([key], []);
    await turnedAway(redis);
    expect(await script([moved], [])).toBe(1);
    await release();
    expect([await call, await redis.lpop(key)]).toEqual([1, 'item']);
  });

  test.for(['~*:jobs', '~name:*:jobs'])('has a script run whole with %s', async (pattern) => {
    const redis = await connectAs(pattern, '+ping', '+@scripting');
    const key = `${fresh()}:jobs`;
    await redis.rpush(key, 'item');
    const { release } = await holdSlotOf(cluster, key, []);
    const call = redis.defineScript(ROTATE)([key]);
    await turnedAway(redis);
    await release();
    expect([await call, await redis.lpop(key)]).toEqual([1, 'item']);
  });

  test.for(['defineScript', 'defineScript in multi', 'eval', "evalsha of another's script"])(
    'runs %s on the one key that it may use, and no other',
    async (form) => {
      const key = fresh();
      const redis = await connectAs(`~${key}`, '+@scripting', '+@transaction', '+ping', '+exists');
      const script = await FORMS[form](PUSH, redis, cluster);
      expect(await Promise.all([script([key], [1]), script([key], [2])])).toEqual([1, 2]);
      expect(await failureOf(script(['other'], [1]))).toMatchObject({ code: 'NOPERM' });
    },
  );
});

test("the guard's key is in the slot of any key, and is another key", () => {
  const text = fc.string({ unit: fc.constantFrom('{', '}', 'a', 'é', '\ud800', ':') });
  fc.assert(
    fc.property(fc.oneof(text, text.map(Buffer.from), fc.uint8Array().map(Buffer.from)), (key) => {
      const guard = absentKeyBeside(key);
      expect([keySlot(guard), String(guard) === String(key)]).toEqual([keySlot(key), false]);
    }),
    { seed: 12, numRuns: 500 },
  );
});
