import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toResp } from '../support/resp';
import { rawBytes } from '../support/scripted-cluster';
import { CALLS } from './calls';
import { shareCappedProcess } from './capped-client';
import { expectSound, forSamples } from './fuzzing';
import { about, Stage } from './stage';

shareCappedProcess();

/** Writes `start`, and then `filler` for as long as the client takes it. */
const endless = (start: string, filler: string) => async (socket) => {
  const chunk = Buffer.alloc(filler.length * 16_384, filler);
  socket.write(start);
  while (!socket.destroyed) await new Promise((resolve) => socket.write(chunk, resolve));
};

test.for([
  ['an unknown type', rawBytes('?what\r\n')],
  ['a type of RESP3', rawBytes('%0\r\n')],
  ['a length that is no number', rawBytes('$abc\r\n')],
  ['a length below -1', rawBytes('*-2\r\n')],
  ['an integer with no digits', rawBytes(':\r\n')],
  ['a string that is longer than it says', rawBytes('$1\r\nabc\r\n')],
  ['a string longer than any server holds', rawBytes('$99999999999\r\n')],
  ['an array longer than any server holds', rawBytes('*99999999999\r\n')],
  ['nesting without end', endless('', '*1\r\n')],
  ['nesting that is too deep to read', rawBytes(`${'*2\r\n:1\r\n'.repeat(100_000)}:1\r\n`)],
  ['a status without end', endless('+', 'a')],
  ['an error without end', endless('-', 'a')],
  ['an integer without end', endless(':', '1')],
  ['a length without end', endless('$', '0')],
])('%s fails its call, and the next one works', async ([, answer]) => {
  const stage = await Stage.start('set', about('SET', answer));
  expect(await stage.client.call()).toMatchObject({
    code: 'PROTOCOL',
    outcome: 'unknown',
    node: stage.address,
  });
  expect(stage.cluster.received('SET')).toHaveLength(1);
  await stage.expectRecovery();
});

test.for([
  ['a long string', '$500000000\r\nabc'],
  ['a long array', '*400000000\r\n:1\r\n'],
  ['many arrays', '*30000000\r\n'.repeat(20)],
])('no memory is taken for %s that never comes', async ([, start]) => {
  const stage = await Stage.start(
    'set',
    about('SET', (socket) => socket.end(start)),
  );
  expect(await stage.client.call()).toMatchObject({ code: 'CONNECTION_LOST', outcome: 'unknown' });
  await stage.expectRecovery();
});

test('a long error does not stall the client', async () => {
  const text = `ERR unknown command ${', with args modifier '.repeat(40_000)}`;
  const stage = await Stage.start('set', about('SET', new Error(text)));
  expect(await stage.client.call()).toMatchObject({ code: 'ERR' });
});

test('a reply that stops short gets its connection replaced', async () => {
  const stage = await Stage.start('get', ({ name, connection }) =>
    name === 'GET' && connection === 1 ? rawBytes('$5000\r\nab') : undefined,
  );
  expect(await stage.client.call()).toEqual({ value: 'a' });
});

test('a reply or a slot map that trickles for ever holds neither a call nor, in the end, its node', async () => {
  const trickle = async (socket) => {
    for (socket.write('$100000\r\n'); !socket.destroyed; await sleep(20)) socket.write('a');
  };
  const lies = [
    about('SET', trickle),
    ({ name }) => ({ SET: new Error('CLUSTERDOWN'), CLUSTER: trickle })[name],
  ];
  await Promise.all(
    lies.map(async (lie) => {
      const stage = await Stage.warm('set');
      stage.lie = lie;
      expect(await stage.client.call(500)).toMatchObject({ code: 'TIMEOUT', node: stage.address });
      await stage.expectRecovery();
    }),
  );
});

test('a reply that nobody asked for ends the connection, and goes to no caller', async () => {
  const stage = await Stage.warm('get');
  stage.lie = about('GET', rawBytes(Buffer.concat(['a', 'extra'].map(toResp))));
  expect(await stage.client.call()).toEqual({ value: 'a' });
  stage.lie = () => undefined;
  expect(await stage.client.call()).toEqual({ value: 'a' });
  expect(stage.cluster.received('GET').map(({ connection }) => connection)).toEqual([1, 2]);
});

test('of many calls on one connection, none is given the reply of another after a broken one', async () => {
  const stage = await Stage.start('crowd', ({ args }) =>
    args[0] === 'key:100' ? rawBytes('$3\r\nkey:100\r\n') : undefined,
  );
  expect(await stage.client.call()).toMatchObject({ code: 'PROTOCOL' });
  await stage.expectRecovery();
});

test('whichever bytes are damaged, a call gives a sound result or a clear error, and then works again', async () => {
  const cases = fc.record({
    call: fc.constantFrom(...Object.keys(CALLS)),
    /** Which reply, counted from the last of the first connection's setting up. */
    reply: fc.nat(5),
    at: fc.nat(1000),
    removed: fc.nat(2),
    added: fc.string({ unit: fc.constantFrom(...'*$:+-\r\n019a\0'), maxLength: 3 }),
  });
  await forSamples(cases, 75, async (sample) => {
    const { call, reply, at, removed, added } = sample;
    let replies = -2;
    const stage = await Stage.start(call, (_, honest) => {
      if (replies++ !== reply) return undefined;
      const bytes = [...toResp(honest)];
      return rawBytes(Buffer.from(bytes.toSpliced(at % bytes.length, removed, ...Buffer.from(added))));
    });
    const story = fc.stringify(sample);
    expectSound(call, await stage.client.call(400), story);
    await stage.expectRecovery(story);
    await stage.client.close();
  });
});
