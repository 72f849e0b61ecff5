import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { keySlot } from '../../src';
import { NOT_RUN } from '../../src/operations/exactly-once/lua';
import { until } from '../support/observe';
import { type Command, redirect } from '../support/scripted-cluster';
import { CALLS } from './calls';
import { shareCappedProcess } from './capped-client';
import { expectSound, forSamples } from './fuzzing';
import { about, Stage } from './stage';

shareCappedProcess();

const member = ({ host, port }) => [host, port, `id-${port}`];
const everySlotAt = (...members) => [[0, 16_383, ...members]];

describe('slot maps', () => {
  test.for([
    ['no list', () => 'abc', 'an array was expected'],
    ['no ranges', () => [], 'serves no slots'],
    ['overlapping ranges', (node) => [...everySlotAt(node), [5, 9, node]], 'overlap'],
    ['a reversed range', (node) => [[9, 5, node]], 'out of bounds'],
    ['a slot past the last', (node) => [[0, 2 ** 40, node]], 'out of bounds'],
    ['a negative slot', (node) => [[-1, 5, node]], 'out of bounds'],
    ['a fraction', (node) => [[0, '1.5', node]], 'out of bounds'],
    ['no primary', () => everySlotAt(), 'no primary'],
    ['a port as text', ([host, port]) => everySlotAt([host, String(port)]), 'no host and port'],
    ['a port past the last', ([host]) => everySlotAt([host, 65_536]), 'no address'],
    ['control characters in a host', ([, port]) => everySlotAt(['\0\x1b[2J', port]), 'no address'],
    [
      'too many nodes',
      (node) => everySlotAt(...Array.from({ length: 16_385 }, (_, id) => node.with(2, String(id)))),
      'more than 16384 nodes',
    ],
  ])('with %s, calls stay unsent and say why', async ([, map, reason]) => {
    const stage = await Stage.start('set', ({ name, node }) =>
      name === 'CLUSTER' ? map(member(node)) : undefined,
    );
    await expect
      .poll(() => stage.client.call(50), { timeout: 10_000, interval: 1 })
      .toMatchObject({
        code: 'TIMEOUT',
        outcome: 'not-applied',
        message: expect.stringMatching(`${stage.address} .*${reason}`),
      });
    expect(stage.cluster.received('SET')).toEqual([]);
    await stage.expectRecovery();
  });

  test('what is no map at all may be the reply to another command, and ends the connection', async () => {
    const stage = await Stage.warm('get');
    stage.lie = ({ name, connection }) =>
      connection === 1 ? { GET: new Error('CLUSTERDOWN'), CLUSTER: 'a value' }[name] : undefined;
    expect(await stage.client.call()).toEqual({ value: 'a' });
  });

  test('a bad map does not replace a good one', async () => {
    const stage = await Stage.warm('set', 2);
    stage.cluster.owners[keySlot('a')] = stage.cluster.nodes[1];
    stage.lie = about('CLUSTER', [[9, 5]]);
    await stage.client.call();
    await until(() => stage.cluster.received('CLUSTER').length > 0);
    expect(await stage.client.call()).toEqual({ value: 'OK' });
  });
});

describe('redirects', () => {
  test.for([
    'MOVED',
    'MOVED 1',
    'MOVED 16384 127.0.0.1:1',
    'ASK -1 127.0.0.1:1',
    'ASK 1 127.0.0.1',
    'ASK x y',
  ])('"%s" is not followed, but passed on', async (text) => {
    const stage = await Stage.start('set', about('SET', new Error(text)));
    expect(await stage.client.call()).toEqual({
      code: text.split(' ')[0],
      outcome: 'not-applied',
      node: stage.address,
      message: text,
    });
    expect(stage.cluster.received('SET')).toHaveLength(1);
  });

  test.for(['MOVED', 'ASK'])('%s to ever new nodes does not have the client hold them all', async (kind) => {
    const stage = await Stage.warm('crowd', 200);
    const { nodes } = stage.cluster;
    let turn = 0;
    let mostOpen = 0;
    stage.lie = ({ name, args }) => {
      // With no map, nothing tells the client which nodes to let go.
      if (name === 'CLUSTER') return new Error('ERR no map');
      mostOpen = Math.max(mostOpen, nodes.filter((node) => node.openConnections > 0).length);
      return name === 'GET' ? redirect(kind, args[0], nodes[turn++ % nodes.length]) : undefined;
    };
    expect(await stage.client.call(500)).toMatchObject({ code: 'TIMEOUT' });
    await until(() => turn > nodes.length);
    expect(mostOpen).toBeLessThan(70);
    await stage.expectRecovery();
  });

  const LOOPS: Record<string, (command: Command, other: Command['node']) => string> = {
    'MOVED to itself': ({ node }) => `MOVED ${keySlot('a')} ${node.address}`,
    'ASK to itself': ({ node }) => `ASK ${keySlot('a')} ${node.address}`,
    'MOVED in a circle': (_, other) => `MOVED ${keySlot('a')} ${other.address}`,
    'ASK in a circle': (_, other) => `ASK ${keySlot('a')} ${other.address}`,
    'MOVED and ASK in turn': ({ asking }, other) =>
      `${asking ? 'MOVED' : 'ASK'} ${keySlot('a')} ${other.address}`,
    'MOVED of ever other slots': ({ at }, other) =>
      `MOVED ${Math.floor(at * 1000) % 16_384} ${other.address}`,
    'ASK of ever other slots': ({ at }, other) => `ASK ${Math.floor(at * 1000) % 16_384} ${other.address}`,
    'MOVED to port 0': () => 'MOVED 1 127.0.0.1:0',
    'MOVED to a port past the last': () => 'MOVED 1 127.0.0.1:65536',
    'MOVED to a host with control characters': () => 'MOVED 1 \0\x1b:1',
    TRYAGAIN: () => 'TRYAGAIN later',
    NOSCRIPT: () => 'NOSCRIPT No matching script',
    CLUSTERDOWN: () => 'CLUSTERDOWN The cluster is down',
    LOADING: () => 'LOADING the dataset',
  };
  const SETTING_UP = /^(ASKING|CLIENT|CLUSTER|COMMAND|HELLO|MULTI|PING|PUBLISH|PUSH|UNWATCH)$/;
  /** Backoff allows about 15 attempts in the time, of a few commands each. A loop without it makes thousands. */
  const MOST_COMMANDS = 300;
  const MOST_CONNECTIONS = 50;

  test('whatever a server refuses for ever, the call backs off, fails clearly, and then works again', async () => {
    const calls = Object.keys(CALLS).filter((call) => call !== 'crowd');
    const cases = fc.tuple(fc.constantFrom(...calls), fc.constantFrom(...Object.keys(LOOPS)));
    await forSamples(cases, 100, async ([call, loop]) => {
      const stage = await Stage.warm(call, 2);
      const { nodes, log } = stage.cluster;
      stage.lie = (command) =>
        SETTING_UP.test(command.name)
          ? undefined
          : new Error(LOOPS[loop](command, nodes[1 - nodes.indexOf(command.node)]));
      const ending = await stage.client.call(300);
      const story = `${call}, with ${loop},`;
      expectSound(call, ending, story);
      if (call !== 'a cached read') expect(ending.code, story).toMatch(/^(TIMEOUT|NOSCRIPT|MOVED|ASK)$/);
      expect(log.length, story).toBeLessThan(MOST_COMMANDS);
      expect(nodes[0].connections + nodes[1].connections, story).toBeLessThan(MOST_CONNECTIONS);
      await stage.expectRecovery(story);
      await stage.client.close();
    });
  });

  test('a ledger that for ever refuses its groups is not asked flat out', async () => {
    const stage = await Stage.warm('exactlyOnce');
    stage.lie = ({ args }) => (args.includes('INCR') ? NOT_RUN : undefined);
    expect(await stage.client.call(200)).toMatchObject({ code: 'TIMEOUT' });
    expect(stage.cluster.log.length).toBeLessThan(30);
    await stage.expectRecovery();
  });
});
