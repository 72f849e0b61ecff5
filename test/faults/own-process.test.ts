import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { shareCluster } from '../support/real-cluster';
import { CUT, ScriptedCluster, SILENCE } from '../support/scripted-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { primaries: 1 });

/** What a scene found. Its input ends on the cue, and its process must exit by itself, with no warning. */
async function play(scene: string, seed = cluster.url, cue?: () => boolean) {
  const script = fileURLToPath(new URL('own-process.ts', import.meta.url));
  const args = ['--expose-gc', '--import', 'tsx', script, scene, seed];
  const running = promisify(execFile)(process.execPath, args, { timeout: 60_000 });
  const cued = cue && vi.waitUntil(cue, 60_000).then(() => running.child.stdin.end());
  const [{ stdout, stderr }] = await Promise.all([running, cued]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

async function scriptedNode(script) {
  const scripted = await ScriptedCluster.start(1);
  scripted.script = script;
  return { scripted, node: scripted.nodes[0] };
}

describe('memory', () => {
  test.for([
    ['down', CUT],
    ['frozen', (socket) => SILENCE(socket.pause())],
  ])('stays near the backlog limit while a node is %s under load', async ([, fault]) => {
    let failed = false;
    const { node } = await scriptedNode(({ name }) => {
      failed ||= name === 'SET';
      return failed ? fault : undefined;
    });
    const { grewBy, verdicts } = await play('backlog', node.address);
    expect(grewBy).toBeLessThan(20);
    expect(verdicts).toEqual(expect.arrayContaining(['QUEUE_FULL not-applied', 'TIMEOUT not-applied']));
  });

  test('a million calls that share a signal leave nothing behind', async () => {
    const { grewBy, listeners } = await play('oneSignal');
    expect(grewBy).toBeLessThan(5);
    expect(listeners).toBe(0);
  });

  test('calls of every kind share a signal without a warning', async () => {
    expect(await play('oneSignalForEveryKind')).toEqual({ listeners: 0 });
  });

  test('calls that each have their own timeoutMs leave nothing behind', async () => {
    expect((await play('ownTimeouts')).grewBy).toBeLessThan(5);
  });

  test('clients opened and closed in a loop leave no memory, socket or timer', async () => {
    const { grewBy, left } = await play('manyClients');
    expect(grewBy).toBeLessThan(5);
    expect(left).toEqual([]);
  });
});

const onCalls =
  (answer) =>
  ({ name }) =>
    name === 'SET' || name === 'BLPOP' ? answer : undefined;
const onceMapped = (answer) => {
  let mapped = false;
  return ({ name }) => {
    if (mapped) return answer;
    mapped = name === 'CLUSTER';
  };
};

test.for([
  ['a handshake is unanswered', () => SILENCE, ['PING', 1], 'not-applied'],
  ['it is redialling', () => CUT, ['PING', 4], 'not-applied'],
  [
    'calls are backing off',
    onCalls(new Error('CLUSTERDOWN The cluster is down')),
    ['SET', 8],
    expect.any(String),
  ],
  // The third handshake, after those of the shared connection and the lease, is the probe's.
  ['it is probing a silent node', onceMapped(SILENCE), ['PING', 3], 'unknown'],
] as const)(
  'the process exits by itself after close() while %s',
  async ([, script, [command, times], outcome]) => {
    const { scripted, node } = await scriptedNode(script);
    const verdicts = await play(
      'closeInTrouble',
      node.address,
      () => scripted.received(command).length >= times,
    );
    expect(verdicts.map((verdict) => verdict.split(' '))).toEqual([
      ['CLOSED', outcome],
      ['CLOSED', expect.any(String)],
    ]);
  },
);
