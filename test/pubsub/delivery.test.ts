import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { failureOf, record, until } from '../support/observe';
import { connect, connectionsNamed, numbered, open, shareCluster } from '../support/real-cluster';
import { hasShardedChannels, inbox, NOTIFYING, subscribersAt } from './listening';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { nodeTimeoutMs: 15_000, config: NOTIFYING });

const onEveryNode = (...command: string[]) => Promise.all(cluster.nodes.map((node) => node.call(...command)));
const subscribersOf = async (channel: string) =>
  (await Promise.all(cluster.nodes.map((node) => subscribersAt(node, channel)))).reduce((a, b) => a + b);

describe.for([
  ['subscribe', 'publish'],
  ['psubscribe', 'publish'],
  ['ssubscribe', 'spublish'],
])('%s', ([subscribe, publish]) => {
  const testKind = (name: string, body: (channel: string) => Promise<void>) =>
    test(name, ({ skip, task }) => {
      skip(subscribe === 'ssubscribe' && !hasShardedChannels(cluster));
      return body(`channel:${task.id}`);
    });

  testKind('delivers in order from the moment that it resolves, beside other commands', async (channel) => {
    const redis = open(cluster.url, { keyPrefix: 'app:' });
    const heard = inbox();
    await redis[subscribe]([channel, channel], heard);
    const sent = numbered('é', 500);
    await Promise.all(sent.flatMap((message) => [redis[publish](channel, message), redis.get(message)]));
    await heard.holds(sent.length);
    expect(heard.messages).toEqual(sent);
    expect(new Set(heard.channels)).toEqual(new Set([channel]));
  });

  testKind('lets listeners share a channel, and leave it one by one', async (channel) => {
    const redis = open(cluster.url);
    const [leaves, stays] = [inbox(), inbox()];
    const [first] = await Promise.all([leaves, stays].map((heard) => redis[subscribe](channel, heard)));
    await redis[publish](channel, 'both');
    await stays.holds(1);
    await Promise.all([redis[publish](channel, 'one'), first.unsubscribe(), first.unsubscribe()]);
    await stays.holds(2);
    expect([leaves.messages, stays.messages]).toEqual([['both'], ['both', 'one']]);
  });

  testKind(
    'keeps binary names and messages exact, and gives each listener its own bytes',
    async (channel) => {
      const redis = open(cluster.url);
      const bytes = redis.with({ buffers: true });
      const [name, twin] = [0xff, 0xfe].map((byte) => Buffer.concat([Buffer.from(channel), Buffer.of(byte)]));
      const message = Buffer.from(Array.from({ length: 300_000 }, (_, i) => i % 256));
      const [text, exact, other] = [inbox(), inbox(), inbox()];
      await redis[subscribe](channel, text);
      await bytes[subscribe](name, (given) => given.fill(0));
      await bytes[subscribe](name, exact);
      await bytes[subscribe](twin, other);
      await Promise.all([
        redis[publish](name, message),
        redis[publish](twin, ''),
        redis[publish](channel, 'é'),
      ]);
      await Promise.all([text, exact, other].map((heard) => heard.holds(1)));
      expect(exact.messages.map((given) => given.equals(message))).toEqual([true]);
      expect([exact.channels, other.messages, text.messages]).toEqual([[name], [Buffer.alloc(0)], ['é']]);
    },
  );

  testKind('ends as the last call says when it races with unsubscribe', async (channel) => {
    const redis = open(cluster.url);
    const [dropped, kept] = [inbox(), inbox()];
    const gaps = inbox();
    let current = await redis[subscribe](channel, dropped);
    for (let i = 0; i <= 50; i++) {
      void current.unsubscribe();
      current = await redis[subscribe](channel, i === 50 ? kept : dropped, { onGap: gaps });
    }
    await Promise.all(['1', '2'].map((message) => redis[publish](channel, message)));
    await kept.holds(2);
    expect([dropped.messages, kept.messages, gaps.messages]).toEqual([[], ['1', '2'], []]);
    await current.unsubscribe();
    const nodes = publish === 'spublish' ? [await cluster.ownerOf(channel)] : cluster.nodes;
    for (const node of nodes) expect(await node.call(publish, channel, '3')).toBe(0);
  });
});

describe('listeners', () => {
  test('one that throws or rejects disturbs nothing, and its error is a listenerError', async () => {
    const redis = open(cluster.url);
    const errors = record(redis, 'listenerError');
    const [heard, gaps] = [inbox(), inbox()];
    await redis.subscribe('faulty', (message) => {
      throw `threw ${message}`;
    });
    await redis.subscribe('faulty', (message) => Promise.reject(`rejected ${message}`));
    await redis.subscribe('faulty', heard, { onGap: gaps });
    await Promise.all([redis.publish('faulty', 1), redis.publish('faulty', 2)]);
    await until(() => errors.length === 4);
    expect(errors.sort()).toEqual(['rejected 1', 'rejected 2', 'threw 1', 'threw 2']);
    expect([heard.messages, gaps.messages]).toEqual([['1', '2'], []]);
  });

  test('an onGap that rejects is a listenerError, and the others are still called', async () => {
    const redis = open(cluster.url);
    const errors = record(redis, 'listenerError');
    const gaps = inbox();
    await redis.subscribe('gap', () => {}, { onGap: () => Promise.reject('no') });
    await redis.subscribe('gap', () => {}, { onGap: gaps });
    await onEveryNode('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await until(() => errors.length > 0 && gaps.messages.length > 0);
    expect([errors[0], gaps.messages[0]]).toEqual(['no', ['gap']]);
  });

  test('a listener added during a delivery is not given that message', async () => {
    const redis = open(cluster.url);
    const heard = inbox();
    await redis.subscribe('rearm', (message) => message === 'first' && redis.subscribe('rearm', heard));
    await Promise.all([redis.publish('rearm', 'first'), redis.publish('rearm', 'second')]);
    await until(() => heard.messages.includes('second'));
    expect(heard.messages).toEqual(['second']);
  });

  test('a listener removed during a delivery is given nothing more', async () => {
    const redis = open(cluster.url);
    const [removed, last] = [inbox(), inbox()];
    await redis.subscribe('removal', () => subscription.unsubscribe());
    const subscription = await redis.subscribe('removal', removed);
    await redis.subscribe('removal', last);
    await redis.publish('removal', 'm');
    await last.holds(1);
    expect(removed.messages).toEqual([]);
  });
});

describe('notifications', () => {
  const keys = ['a', 'b', 'c'];

  test.for([
    ['subscribe', '__keyevent@0__:set', keys],
    ['psubscribe', '__keyspace@*__:?', ['set', 'set', 'set']],
    ['psubscribe', '__key*__:set', keys],
    ['psubscribe', '[_]_keyevent@0__:*', keys],
  ] as const)('%s to %s hears every primary', async ([subscribe, name, expected]) => {
    const redis = open(cluster.url);
    const heard = inbox();
    await redis[subscribe](name, heard);
    for (const key of keys) await redis.set(key, 1);
    await heard.holds(3);
    expect(heard.messages.sort()).toEqual(expected);
  });

  test('those about the fields of a hash come from every primary too', async ({ skip }) => {
    const setEvents = (flags: string) => onEveryNode('CONFIG', 'SET', 'notify-keyspace-events', flags);
    skip(!(await setEvents('Th').catch(() => false)));
    onTestFinished(async () => void (await setEvents(NOTIFYING['notify-keyspace-events'])));
    const redis = open(cluster.url);
    const heard = inbox();
    await redis.subscribe('__subkeyevent@0__:hset', heard);
    for (const key of keys) await redis.hset(`{${key}}:hash`, 'field', 1);
    await heard.holds(3);
  });
});

describe('refusals', () => {
  test('a channel that the ACL denies rejects the call, which leaves none subscribed', async () => {
    await onEveryNode('ACL', 'SETUSER', 'narrow', 'on', '>pw', '+@all', '~*', 'resetchannels', '&open:*');
    const redis = open(cluster.seeds, { username: 'narrow', password: 'pw' });
    const [heard, gaps] = [inbox(), inbox()];
    await redis.subscribe('open:kept', heard, { onGap: gaps });
    const error = await failureOf(redis.subscribe(['open:other', 'secret'], heard));
    expect(error).toMatchObject({ code: 'NOPERM', outcome: 'not-applied', command: 'SUBSCRIBE' });
    await until(async () => (await subscribersOf('open:other')) === 0);
    await redis.publish('open:kept', 'm');
    await heard.holds(1);
    expect(gaps.messages).toEqual([]);
  });

  test('a permission that is taken away and given back ends in a gap', async () => {
    await onEveryNode('ACL', 'SETUSER', 'fickle', 'on', '>pw', '+@all', '~*', 'allchannels');
    const redis = open(cluster.seeds, { username: 'fickle', password: 'pw' });
    const [heard, gaps] = [inbox(), inbox()];
    await redis.subscribe('revoked', heard, { onGap: gaps });
    await onEveryNode('ACL', 'SETUSER', 'fickle', 'resetchannels');
    // Later servers do this themselves; Redis 6.2 leaves the connection open.
    await onEveryNode('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await until(async () => String(await onEveryNode('ACL', 'LOG')).includes('revoked'));
    expect(gaps.messages).toEqual([]);
    await onEveryNode('ACL', 'SETUSER', 'fickle', 'allchannels');
    await gaps.holds(1);
    await redis.publish('revoked', 'm');
    await heard.holds(1);
  });

  test('a wrong password is named', async () => {
    const redis = open(cluster.seeds, { username: 'nobody', password: 'wrong' });
    expect((await failureOf(redis.subscribe('c', () => {}))).code).toBe('WRONGPASS');
  });

  test('a server without sharded channels says so', async ({ skip }) => {
    skip(hasShardedChannels(cluster));
    expect((await failureOf(open(cluster.url).ssubscribe('c', () => {}))).message).toMatch(/unknown command/);
  });

  test.for([[['c']], [[undefined, () => {}]], [[['c', null], () => {}]], [['c', () => {}, { ongap() {} }]]])(
    'bad arguments are rejected: %j',
    async ([args]) => {
      expect((await failureOf(open(cluster.url).subscribe(...args))).code).toBe('INVALID_ARGUMENT');
    },
  );

  test('a deadline, a signal and close() each end the wait for a frozen node', async () => {
    const redis = await connect(cluster);
    const [node] = cluster.nodes;
    const controller = new AbortController();
    await cluster.freeze(node);
    onTestFinished(() => cluster.thaw(node));
    const [late, aborted, closed] = [{ timeoutMs: 100 }, { signal: controller.signal }, {}].map((options) =>
      failureOf(redis.with(options).subscribe('__keyevent@0__:del', () => {})),
    );
    expect(await late).toMatchObject({ code: 'TIMEOUT', outcome: 'not-applied' });
    controller.abort();
    expect((await aborted).code).toBe('ABORTED');
    await redis.close();
    expect((await closed).code).toBe('CLOSED');
    expect((await failureOf(redis.subscribe('c', () => {}))).code).toBe('CLOSED');
  });
});

describe('connections', () => {
  const count = async (name: string) => (await connectionsNamed(cluster.nodes, name)).length;

  test('a client has one for each node, and another only while it subscribes', async () => {
    const redis = await connect(cluster, { name: 'thrifty' });
    await redis.mget('a', 'b', 'c');
    await redis.publish('c', 'm');
    expect(await count('thrifty')).toBe(3);
    const subscription = await redis.subscribe(numbered('thrifty', 20), () => {});
    expect(await count('thrifty')).toBe(4);
    await subscription.unsubscribe();
    await until(async () => (await count('thrifty')) === 3);
  });

  test('10,000 sharded channels use one for each node, and all come back after a cut', async ({ skip }) => {
    skip(!hasShardedChannels(cluster));
    const redis = await connect(cluster, { name: 'many' });
    const channels = numbered('many', 10_000);
    const [heard, gaps] = [inbox(), inbox()];
    await redis.ssubscribe(channels, heard, { onGap: gaps });
    expect(await count('many')).toBe(6);
    await onEveryNode('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await until(() => gaps.messages.flat().length >= channels.length);
    await Promise.all(channels.map((channel) => redis.spublish(channel, channel)));
    await heard.holds(channels.length);
    expect(heard.messages).toEqual(heard.channels);
    expect(heard.channels.sort()).toEqual(channels.sort());
  });
});

test.concurrent.for([
  ['close() while subscribed and caching', 'subscribed', 'closed'],
  ['an unsubscribe() that follows close()', 'unsubscribesLate', 'closed'],
  ["a listener's error is thrown again, for want of a listenerError", 'throws', 'uncaught'],
])('the process exits by itself after %s', async ([, scene, stdout]) => {
  const args = ['--import', 'tsx', fileURLToPath(new URL('exits.ts', import.meta.url)), scene, cluster.url];
  expect(await promisify(execFile)(process.execPath, args, { timeout: 30_000 })).toEqual({
    stdout,
    stderr: '',
  });
});
