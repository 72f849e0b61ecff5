import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { failureOf } from '../support/observe';
import { connect, shareCluster } from '../support/real-cluster';
import { FORMS, lacksForm } from './forms';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1 });

const COUNT = "redis.call('INCR', KEYS[1])";
const FAILURES = [
  'error(ARGV[1], 0)',
  'error(ARGV[1])',
  'error({ err = ARGV[1] })',
  'error(redis.error_reply(ARGV[1]))',
  'return redis.error_reply(ARGV[1])',
  'return { ok = ARGV[1] }',
  'return { 1, { err = ARGV[1] } }',
];
/** Chooses among them by `ARGV[2]`. */
const FAIL = `${COUNT} ${FAILURES.map((lua, i) => `if ARGV[2] == '${i}' then ${lua} end`).join(' ')}`;

const PIECES = ['\r\n', '\r', '\n', '+y', '-BUSY now', ':1', '$3', '$-1', '*2', 'x', 'é', ' script: '];
const text = fc.array(fc.constantFrom(...PIECES), { minLength: 1 }).map((pieces) => `x${pieces.join('')}`);

let names = 0;
const fresh = () => `name:${++names}`;

/** Makes a call between those of others, and checks that each of them gets its own reply from one run. */
async function amongOthers(redis, call) {
  const [alice, bob, count] = [fresh(), fresh(), fresh()];
  await redis.mset(alice, 'Alice', bob, 'Bob');
  const { connects } = redis.stats();
  const [before, own, ...after] = await Promise.allSettled([
    redis.incr(count),
    call(),
    redis.get(alice),
    redis.incr(count),
    redis.get(bob),
  ]);
  expect([before, ...after].map(({ value }) => value)).toEqual([1, 'Alice', 2, 'Bob']);
  expect(redis.stats().connects).toBe(connects);
  return own;
}

describe.each(Object.entries(FORMS))('%s', (form, define) => {
  async function start(lua: string, skip) {
    skip(lacksForm(cluster, form));
    const redis = await connect(cluster);
    const script = await define(lua, redis, cluster);
    // The first call on a connection takes more steps, and would not be among the others.
    await script([fresh()], ['x', 'none']).catch(() => {});
    return { redis, script };
  }

  test("runs once, and is unknown, when its error reads like the server's", async ({ skip }) => {
    const { redis, script } = await start(`${COUNT} return redis.error_reply(ARGV[1])`, skip);
    const key = fresh();
    const there = `${keySlot(key)} ${cluster.seeds[0]}`;
    const errors = [
      ...[`MOVED ${there}`, `ASK ${there}`, 'BUSY try another seat', 'TRYAGAIN later', 'LOADING up'],
      ...['CLUSTERDOWN now', 'NOSCRIPT No matching script', 'ERR Function not found', 'NOPERM to you'],
      ...['CROSSSLOT keys', 'ERR unknown command', 'EXECABORT because of: -BUSY now', 'OOM again'],
    ];
    for (const message of errors)
      await expect(script([key], [message])).rejects.toMatchObject({ message, outcome: 'unknown' });
    expect(await redis.get(key)).toBe(String(errors.length));
  });

  test('affects only its own call, whatever bytes it puts in an error or a status', async ({ skip }) => {
    const { redis, script } = await start(FAIL, skip);
    const property = fc.asyncProperty(text, fc.nat(FAILURES.length - 1), async (message, how) => {
      const key = fresh();
      const { status, reason } = await amongOthers(redis, () => script([key], [message, how]));
      expect([status, await redis.get(key)]).toEqual([how < 5 ? 'rejected' : 'fulfilled', '1']);
      if (reason) expect(reason.message).not.toContain('slotwise-');
    });
    const examples = [
      ['x\r\n+y', 0],
      ['x\r\n-BUSY now', 0],
    ];
    await fc.assert(property, { seed: 12, numRuns: 60, examples });
  });

  test('affects only its own call, however deep its reply', async ({ skip }) => {
    const { redis, script } = await start(
      'local t = { 2 ^ 60 } for i = 1, tonumber(ARGV[1]) or 0 do t = { t } end return t',
      skip,
    );
    for (const depth of [1500, 20_000]) {
      const { reason } = await amongOthers(redis, () => script([fresh()], [depth]));
      expect(reason).toMatchObject({ outcome: 'unknown' });
    }
  });
});

test.for(['defineScript', 'eval'])('an error or a status of 20 MB from %s is its own', async (form) => {
  const redis = await connect(cluster);
  const script = FORMS[form](FAIL, redis);
  await script([fresh()], ['x', 'none']);
  for (const how of [0, 4, 5]) {
    const { value, reason } = await amongOthers(redis, () => script([fresh()], ['x\r\n+'.repeat(5e6), how]));
    expect((value ?? reason.message).length).toBeGreaterThan(19e6);
  }
});

test("line breaks in one script's error leave a transaction's other commands their replies", async () => {
  const redis = await connect(cluster);
  const sha = await cluster.nodes[0].call('SCRIPT', 'LOAD', 'error(ARGV[1], 0)');
  const batch = redis.multi().incr('n').evalsha(sha, 1, 'n', 'x\r\n:7').incr('n').evalsha(sha, 0, 'x\r\n*5');
  const { value } = await amongOthers(redis, () => batch.incr('n').settle());
  expect(value.map((result) => result.value ?? result.reason.code)).toEqual([1, 'ERR', 2, 'ERR', 3]);
});

test("a script's error stays its own when its caller has gone", async () => {
  const redis = await connect(cluster);
  await redis.eval('return 1', 1, 'k');
  await cluster.freeze(cluster.nodes[0]);
  const late = failureOf(redis.with({ timeoutMs: 50 }).eval('error(ARGV[1], 0)', 1, 'k', 'x\r\n+y'));
  const echo = redis.echo('mine');
  await late.finally(() => cluster.thaw(cluster.nodes[0]));
  expect(await echo).toBe('mine');
});

test.for([
  ['a script on a named node', (_, node) => node.call('EVAL', 'error(ARGV[1], 0)', 0, 'x\r\n+y')],
  ['a script with no key', (redis) => redis.eval('error(ARGV[1], 0)', 0, 'x\r\n+y')],
  ['SCRIPT LOAD', (redis) => redis.script('LOAD', '#!lua flags="a\\r\\n+b"\nreturn 1')],
  ['FUNCTION LOAD', (redis) => redis.function('LOAD', '#!lua name=a "x\\r\\n+y"\nreturn')],
  ['defineScript', (redis) => redis.defineScript('#!lua flags="a\\r\\n+b"\nreturn 1')(['k'])],
  [
    'a metamethod',
    (redis) =>
      redis.defineScript('error(setmetatable({}, { __tostring = function() error("x\\r\\n+y") end }))')([
        'k',
      ]),
  ],
])('line breaks in an error from %s are its own', async ([, call]) => {
  const redis = await connect(cluster);
  const [node] = await redis.nodes();
  expect(await amongOthers(redis, () => call(redis, node))).toMatchObject({ status: 'rejected' });
});

test('a node that is out of memory still runs a script that frees some', async () => {
  const redis = await connect(cluster);
  const [node] = cluster.nodes;
  const lua = "return redis.call('DEL', KEYS[1])";
  const sha = await node.call('SCRIPT', 'LOAD', lua);
  await redis.mset('lock:1', 1, 'lock:2', 1);
  await node.call('CONFIG', 'SET', 'maxmemory', 1);
  onTestFinished(() => node.call('CONFIG', 'SET', 'maxmemory', 0));
  expect([await redis.eval(lua, 1, 'lock:1'), await redis.evalsha(sha, 1, 'lock:2')]).toEqual([1, 1]);
});
