import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Resp, Status, toResp } from '../support/resp';
import { OK, rawBytes } from '../support/scripted-cluster';
import { CALLS } from './calls';
import { shareCappedProcess } from './capped-client';
import { expectSound, forSamples } from './fuzzing';
import { about, commandInfo, invalidation, type Lie, Stage } from './stage';

shareCappedProcess();

test.for([
  ['mget', 'MGET', ['too few']],
  ['mget', 'MGET', 'abc'],
  ['mget', 'MGET', [new Error('ERR inside'), 1]],
  ['del', 'DEL', 'abc'],
  ['mset', 'MSET', null],
  ['mset with an expiry', 'EXEC', [OK]],
  ['hgetall', 'HGETALL', ['a field with no value']],
  ['hgetall', 'HGETALL', 5],
  ['incr', 'INCR', '1'],
  ['multi', 'MULTI', 1],
  ['multi', 'EXEC', null],
  ['multi', 'EXEC', [[]]],
  ['multi', 'EXEC', ['no hash', 1]],
  ['watch', 'EXEC', OK],
  ['wait', 'WAIT', [1]],
  ['blpop', 'BLPOP', [null]],
  ['xread', 'XREAD', [null]],
  ['scanHash', 'HSCAN', ['0', ['a field with no value']]],
  ['scanHash', 'HSCAN', ['5', []]],
  ['scanKeys', 'SCAN', ['0', [null]]],
  ['scanKeys', 'SCAN', null],
  ['scanKeys', 'CLUSTER NODES', OK],
  ['scanKeys', 'CLUSTER NODES', 'id 127.0.0.1:1@1 myself,master - 0 0 1 connected 0-99999999999'],
  ['dbsize', 'DBSIZE', '1'],
  ['keys', 'KEYS', [[]]],
  ['randomkey', 'RANDOMKEY', 1],
  ['script exists', 'SCRIPT', []],
  ['pubsub numsub', 'PUBSUB', ['a', 'b']],
  ['a cached read', 'HGETALL', OK],
])('%s fails when %s gives %j, and then works again', async ([call, command, reply]) => {
  const stage = await Stage.start(call, about(command, reply));
  const { code, outcome, node, message } = await stage.client.call();
  expect({ code, outcome, node }).toEqual({ code: 'PROTOCOL', outcome: 'unknown', node: stage.address });
  expect(message).toMatch(/is not of the form that .+ gives/);
  await stage.expectRecovery();
});

test('a ledger that is opened with a wrong answer fails its write unsent, and then works again', async () => {
  const stage = await Stage.start('exactlyOnce', about('EVAL', OK));
  expect(await stage.client.call()).toMatchObject({ code: 'PROTOCOL', outcome: 'not-applied' });
  await stage.expectRecovery();
});

test.for([[[]], [[1, 1]], [[[0, 1, 0, 1]]], [[[9, 1]]], [[[2, 'no integer']]], ['abc']])(
  'the receipt %j is not taken for a result, and the write is not sent again',
  async ([receipt]) => {
    const stage = await Stage.warm('exactlyOnce');
    stage.lie = ({ name }) => (name.startsWith('EVAL') ? receipt : undefined);
    expect(await stage.client.call()).toMatchObject({ code: 'PROTOCOL', outcome: 'unknown' });
    expect(stage.cluster.log.filter(({ args }) => args.includes('INCR'))).toHaveLength(1);
  },
);

test.for([
  ["a module's command", 'COMMAND', 5],
  ["a module's command", 'COMMAND', commandInfo(-9)],
  ["a module's command", 'COMMAND', commandInfo('0.5')],
  ['xread', 'XREVRANGE', null],
  ['xread', 'XREVRANGE', [[[]]]],
  ['a cached read', 'HELLO', null],
  ['a cached read', 'PTTL', []],
  ['a replica read', 'HELLO', null],
])('%s does without a nonsensical answer to %s (%#)', async ([call, command, reply]) => {
  const stage = await Stage.start(call, about(command, reply));
  expect(await stage.client.call()).toEqual({ value: CALLS[call].gives });
});

test('a way of merging that does not exist is not tried', async () => {
  const tips = ['request_policy:all_shards', 'response_policy:constructor'];
  const stage = await Stage.start(
    "a module's command",
    about('COMMAND', [['module.do', 1, [], 0, 0, 0, [], tips]]),
  );
  expect(await stage.client.call()).toMatchObject({ code: 'UNSUPPORTED', outcome: 'not-applied' });
});

test.for([
  ['a greeting', rawBytes('+OK ready\r\n')],
  ['a number', 1],
])('a server that answers PING with %s is sent no call', async ([, answer]) => {
  const stage = await Stage.start('set', about('PING', answer));
  await expect
    .poll(() => stage.client.call(50), { timeout: 10_000 })
    .toMatchObject({
      code: 'TIMEOUT',
      outcome: 'not-applied',
      message: expect.stringContaining(`${stage.address} does not answer PING`),
    });
  expect(stage.cluster.received('SET')).toEqual([]);
  await stage.expectRecovery();
});

test.for([[OK], [['pong', '']], [['subscribe', 'another', 1]]])(
  '%j confirms no subscription',
  async ([reply]) => {
    const stage = await Stage.start('subscribe', about('SUBSCRIBE', reply));
    expect(await stage.client.call(200)).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
    await stage.expectRecovery();
  },
);

test.for([
  ['subscribe', ['message', 'a', null]],
  ['subscribe', ['message', 'a', ['hello']]],
  ['psubscribe', ['pmessage', 'a', 'a']],
])('%s does not deliver %j', async ([call, push]) => {
  const stage = await Stage.start(call, about('PUSH', push));
  expect(await stage.client.call()).toEqual({ value: [] });
  await stage.expectRecovery();
});

test.for([[5], [[['a']]]])('an invalidation of %j empties the cache', async ([keys]) => {
  const stage = await Stage.warm('a cached read');
  await expect
    .poll(
      async () => {
        stage.cluster.log.length = 0;
        await stage.client.call();
        return stage.cluster.received('HGETALL');
      },
      { timeout: 10_000 },
    )
    .toEqual([]);
  stage.lie = ({ name }, honest) => {
    if (name === 'HGETALL') return ['field', 'changed'];
    return name === 'PING' ? rawBytes(Buffer.concat([invalidation(keys), toResp(honest)])) : undefined;
  };
  await expect.poll(() => stage.client.call(), { timeout: 10_000 }).toEqual({ value: { field: 'changed' } });
});

const SCRAPS: Resp[] = [
  ...[null, 0, 1, -1, 16_384, 2 ** 40, -(2 ** 40), 2n ** 63n - 1n],
  ...['', '0', '1.5', 'abc', '__proto__', 'request_policy:constructor', OK, new Status('QUEUED')],
  ...[new Error(''), new Error('ERR no'), new Error('EXECABORT no'), new Error('NOSCRIPT no'), []],
];
const scrap = fc.constantFrom(...SCRAPS);
const damage = fc.record({
  /** The way down to the item that is changed. */
  path: fc.array(fc.nat(11), { maxLength: 7, size: 'max' }),
  /** What takes that item's place: none, one or two. */
  items: fc.array(fc.oneof(scrap, scrap, fc.array(scrap, { maxLength: 3 })), { maxLength: 2 }),
});

function damaged(reply: Resp, { path: [step, ...path], items }): Resp[] {
  if (step === undefined || !Array.isArray(reply) || reply.length === 0) return items;
  const at = step % reply.length;
  return [reply.toSpliced(at, 1, ...damaged(reply[at], { path, items }))];
}

test('whichever reply is damaged, a call gives a sound result or a clear error, and then works again', async () => {
  const calls = Object.keys(CALLS).filter((call) => call !== 'crowd');
  const heard = new Map<string, string[]>();
  const subjectOf = ({ name, args, connection }) =>
    `${['CLIENT', 'CLUSTER'].includes(name) ? `${name} ${args[0]}` : name} on ${connection === 1 ? 'the first' : 'another'} connection`;
  for (const call of calls) {
    const subjects = new Set<string>();
    const stage = await Stage.start(call, (command) => void subjects.add(subjectOf(command)));
    await stage.client.expectRecovery(call);
    await stage.client.close();
    // What every call begins with is left to one of them.
    if (call !== 'get') for (const common of heard.get('get').slice(0, -1)) subjects.delete(common);
    heard.set(call, [...subjects]);
  }
  const targets = [...heard].flatMap(([call, subjects]) => subjects.map((subject) => ({ call, subject })));
  await forSamples(fc.tuple(fc.constantFrom(...targets), damage), 250, async ([{ call, subject }, how]) => {
    let told: Resp | undefined;
    const lie: Lie = (command, honest) => {
      if (subjectOf(command) !== subject) return undefined;
      [told = null] = damaged(honest, how);
      return told;
    };
    const stage = await Stage.start(call, lie);
    const ending = await stage.client.call(400);
    const story = `${call}, with ${subject} giving ${JSON.stringify(told === undefined ? '' : String(toResp(told)))},`;
    expectSound(call, ending, story);
    await stage.expectRecovery(story);
    await stage.client.close();
  });
});
