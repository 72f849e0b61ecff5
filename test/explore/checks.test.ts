import { expect, test } from 'vitest';
import { CHANNEL, FIRST_TOKEN, tagOf } from '../../explore/keys';
import { failure, KEYS, OTHER_KEYS, Story } from './histories';

type Tell = (story: Story) => unknown;

const times = (count: number, tell: (i: number) => unknown) =>
  Array.from({ length: count }, (_, i) => tell(i));
const killed: Tell = (it) => it.trouble('killed', 9900, 12_000);
const held = (it: Story, stayed: string[]) =>
  it.trouble('migrating', 9000, 20_000, { tag: tagOf(KEYS.log), nodes: ['primary0', 'primary1'], stayed });

function missMessage(story: Story, key: string): void {
  story.see(1000, { type: 'subscribed', channel: key });
  story.ran(story.call(10_000, { effect: 'publish', key, client: 'c0' }), 10_001);
}

/** Each check, a history that fails it, and what would excuse that history, if anything. */
const CASES: [check: string, breach: Tell, excuse?: Tell][] = [
  ['a write ran twice', (it) => it.ran(it.append(10_000), 10_002)],
  ['a write ran twice', (it) => it.ran(it.append(10_000, { exactlyOnce: true }), 10_002), killed],
  [
    "a write was 'not-applied', and ran",
    (it) => it.append(10_000, { ...failure('ABORTED', 'not-applied'), abortedAt: 10_000 }),
  ],
  ['a write was acknowledged, and never ran', (it) => it.call(10_000, { effect: 'append' }), killed],
  ['an acknowledged write is gone', (it) => it.ran(it.call(10_000, { effect: 'append' }), 10_001), killed],
  [
    'a write went to another cluster',
    (it) => it.ran(it.call(10_000, { effect: 'publish', key: CHANNEL }), 10_001, 'stranger'),
  ],
  [
    "an item was popped, and neither given nor 'unknown'",
    (it) => it.ran(it.call(10_000, { effect: 'push', key: KEYS.queue }), 10_001),
    (it) => {
      it.trouble('cut', 10_000, 10_050);
      it.call(10_000, { effect: 'pop', key: KEYS.queue, ...failure('CONNECTION_LOST', 'unknown') });
    },
  ],
  [
    'an item was given twice',
    (it) => {
      const { token } = it.ran(it.call(10_000, { effect: 'push', key: KEYS.queue }), 10_001);
      times(2, () => it.call(10_010, { effect: 'pop', key: KEYS.queue, reply: token }));
    },
  ],
  [
    'a write overtook an earlier one',
    (it) => [it.append(10_000, {}, 10_050), it.append(10_001)],
    (it) => it.see(10_003, { type: 'refusal', node: 'primary0', reason: 'LOADING' }),
  ],
  ['a wrong reply', (it) => it.append(10_000, { reply: 1 })],
  ['a wrong reply', (it) => it.call(10_000, { wrong: 'got y' })],
  ['a wrong reply', (it) => it.read(10_000, it.append(9000, { key: KEYS.scriptLog }).token)],
  ['a wrong reply', (it) => it.read(10_000, it.append(11_000).token)],
  [
    'a script gave a wrong result',
    (it) => [held(it, []), it.call(10_000, { work: 'script', wrong: 'got nil' })],
    killed,
  ],
  [
    'keys with one tag were read apart',
    (it) => it.call(10_000, { work: 'read pair', keys: [KEYS.debit, KEYS.credit], reply: ['1', '2'] }),
  ],
  ['a key that exists was read as missing', (it) => it.read(10_000, null, { source: 'replica' })],
  ['a stale read', (it) => [it.append(9950), it.read(10_000, FIRST_TOKEN)], killed],
  [
    'a stale value from the cache',
    (it) => [it.append(7000), it.read(10_000, FIRST_TOKEN, { source: 'cache' })],
    (it) => Object.assign(it.history.calls[1], { start: 7100, end: 7100 }),
  ],
  [
    "a read overtook its client's write",
    (it) => [it.append(10_000, {}, 10_020), it.read(10_001, FIRST_TOKEN, { client: 'c1' })],
  ],
  [
    'an error with no cause: CONNECTION_LOST',
    (it) => [it.trouble('failover', 9000, 11_000), it.call(10_000, failure('CONNECTION_LOST', 'unknown'))],
    (it) => it.trouble('cut', 10_000, 10_050),
  ],
  [
    'an error with no cause: CONNECTION_LOST',
    (it) => [
      it.trouble('cut', 10_000, 10_050),
      it.call(10_000, { exactlyOnce: true, ...failure('CONNECTION_LOST', 'unknown') }),
    ],
    (it) => it.trouble('killed', 10_000, 10_050),
  ],
  ['an error with no cause: TIMEOUT', (it) => it.call(10_000, failure('TIMEOUT', 'unknown'))],
  [
    'an error with no cause: TRYAGAIN',
    (it) => [held(it, []), it.call(10_000, failure('TRYAGAIN', 'unknown'))],
  ],
  [
    'an error with no cause: UNAVAILABLE',
    (it) => it.call(10_000, { failFast: true, ...failure('UNAVAILABLE', 'not-applied') }),
    killed,
  ],
  [
    'an error with no cause: ABORTED',
    (it) => it.call(10_000, { effect: 'pop', abortedAt: 10_001, ...failure('ABORTED', 'unknown') }),
    killed,
  ],
  ['a call outlasted close()', (it) => it.call(59_900, { end: undefined })],
  [
    'a call outlasted its deadline',
    (it) => it.call(10_000, { timeoutMs: 100, end: 11_000 }),
    (it) => it.see(11_000, { type: 'stall', from: 10_050 }),
  ],
  [
    'a call to a healthy shard was held up',
    (it) => [killed(it), it.call(10_000, { key: OTHER_KEYS.log, end: 12_000 })],
    (it) => it.trouble('slow', 10_000, 12_000, { nodes: ['primary1'] }),
  ],
  [
    'a call to a healthy shard was held up',
    (it) => {
      held(it, [KEYS.log]);
      it.trouble('refusing', 9000, 20_000, { nodes: ['primary1'] });
      it.call(10_000, { end: 20_000 });
    },
    (it) => it.history.troubles[0].stayed.pop(),
  ],
  [
    'a call went on waiting after its trouble ended',
    (it) => [it.trouble('frozen', 9000, 30_000), it.promote(12_000), it.call(10_000, { end: 16_000 })],
    (it) => it.trouble('refusing', 12_000, 15_000, { nodes: ['replica0'] }),
  ],
  [
    'overload starved the callers',
    (it) => {
      it.trouble('congested', 10_000, 14_000);
      const timedOut = { work: 'burst', timeoutMs: 5, ...failure('TIMEOUT', 'unknown') };
      times(400, (i) => it.call(10_000 + 10 * i, timedOut));
    },
    (it) => times(50, (i) => it.call(12_000 + 10 * i, { work: 'burst' })),
  ],
  ['a message was missed with nothing in its way', (it) => missMessage(it, CHANNEL), killed],
  [
    'a message was missed, and no gap reported',
    (it) => [it.trouble('cut', 10_000, 10_050), missMessage(it, KEYS.shardedChannel)],
    (it) => it.see(10_200, { type: 'gap', channel: KEYS.shardedChannel }),
  ],
  [
    'a message was heard twice',
    (it) => {
      missMessage(it, CHANNEL);
      times(2, () => it.see(10_002, { type: 'message', channel: CHANNEL, token: it.history.calls[0].token }));
    },
    (it) => it.see(10_200, { type: 'gap', channel: CHANNEL }),
  ],
  [
    'a healthy connection was closed',
    (it) => [
      it.trouble('slow', 9000, 11_000),
      it.see(10_000, { type: 'nodeDown', node: 'primary0', reason: '' }),
    ],
    killed,
  ],
  [
    'a slow read ran twice',
    (it) => it.ran(it.ran(it.call(10_000, { effect: 'echo' }), 10_002, 'replica0'), 10_004),
    killed,
  ],
  [
    'a storm of dials',
    (it) => [it.see(0, { type: 'dial' }), times(40, (i) => it.see(10_000 + i, { type: 'dial' }))],
    killed,
  ],
  [
    'an unhandled rejection',
    (it) => it.see(10_000, { type: 'nuisance', check: 'an unhandled rejection', detail: '' }),
  ],
  [
    'memory grew',
    (it) =>
      times(80, (i) =>
        it.see(i, { type: 'usage', usage: { heap: i * 100_000, external: 0, sockets: 0, timers: 0 } }),
      ),
  ],
];

test('a history in which nothing went wrong passes', () => {
  const story = new Story();
  story.read(10_010, story.append(10_000).token);
  expect(story.breaches).toEqual([]);
});

test.for(CASES)('it finds that %s', ([check, breach, excuse]) => {
  const story = new Story();
  breach(story);
  expect(story.breaches).toEqual([check]);
  excuse?.(story);
  expect(story.breaches).toEqual(excuse ? [] : [check]);
});
