import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import type { TestCluster, TestNode } from '../../src/testing';
import { until } from '../support/observe';
import { open } from '../support/real-cluster';

export const NOTIFYING = { 'notify-keyspace-events': 'KE$' };

export const hasShardedChannels = ({ server }: TestCluster) => Number.parseInt(server.version, 10) >= 7;

/** A listener that keeps what it is given. */
export function inbox() {
  const messages = [];
  const channels = [];
  const listener = (message, channel) => {
    messages.push(message);
    channels.push(channel);
  };
  return Object.assign(listener, {
    messages,
    channels,
    holds: (count) => until(() => messages.length >= count),
  });
}

export async function subscribersAt(node: TestNode, channel: string): Promise<number> {
  return (await node.call('PUBSUB', 'NUMSUB', channel))[1];
}

/** Sends numbered messages one after another, and notes when each that a server took was sent. */
class Feed {
  readonly sentAt = new Map<number, number>();
  next = 0;
  private stopped = false;
  private running: Promise<void> | undefined;

  constructor(private readonly send: (n: number) => Promise<unknown>) {}

  start(): void {
    this.running = (async () => {
      while (!this.stopped) {
        const [n, time] = [this.next++, performance.now()];
        await this.send(n).then(
          () => this.sentAt.set(n, time),
          () => {},
        );
        await sleep(3);
      }
    })();
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.running;
  }
}

/** What one subscription made of one feed. */
class Tally {
  readonly heard: number[] = [];
  lastGapAt = -Infinity;

  constructor(
    readonly name: string,
    readonly feed: Feed,
  ) {}

  get faults() {
    const heard = new Set(this.heard);
    const last = Math.max(...heard);
    const lost = [...this.feed.sentAt].filter(([n]) => n < last && !heard.has(n));
    return {
      name: this.name,
      twice: this.heard.length - heard.size,
      lostWithNoGap: lost.filter(([, time]) => time > this.lastGapAt).length,
    };
  }
}

/** Each test has a channel of its own, since the cluster bus may still be carrying the last one's messages. */
let feedsStarted = 0;

/**
 * Listens in every way to numbered messages, all by way of the owner of `tag`. Ordinary messages enter
 * the cluster at `entry`, which must stay up: what a node takes and never passes on, no client can miss.
 */
export async function listenEveryWay(cluster: TestCluster, tag: string, entry: TestNode) {
  const owner = await cluster.ownerOf(tag);
  const redis = open(owner.address);
  const sender = open(cluster.seeds, { timeoutMs: 30_000 });
  const [channel, shardChannel, event] = [`news:${tag}:${feedsStarted++}`, `{${tag}}`, '__keyevent@0__:set'];
  const plain = new Feed((n) => entry.call('PUBLISH', channel, n));
  const writes = new Feed((n) => sender.set(`{${tag}}:${n}`, '', 'PX', 60_000));
  const tallies: Tally[] = [];

  async function listen(method: string, name: string, feeds: Record<string, Feed>) {
    const own = new Map(Object.entries(feeds).map(([on, feed]) => [on, new Tally(`${name} ${on}`, feed)]));
    tallies.push(...own.values());
    const onGap = (names) => {
      expect(names).toEqual([name]);
      for (const tally of own.values()) tally.lastGapAt = performance.now();
    };
    await redis[method](name, (text, on) => own.get(on)?.heard.push(Number(text.split(':').pop())), {
      onGap,
    });
  }

  await listen('subscribe', channel, { [channel]: plain });
  await listen('psubscribe', 'news:*', { [channel]: plain });
  await listen('subscribe', event, { [event]: writes });
  await listen('psubscribe', '*', { [channel]: plain, [event]: writes });
  if (hasShardedChannels(cluster))
    await listen('ssubscribe', shardChannel, {
      [shardChannel]: new Feed((n) => sender.spublish(shardChannel, n)),
    });
  expect(await subscribersAt(owner, channel)).toBe(1);

  const feeds = [...new Set(tallies.map(({ feed }) => feed))];
  const stop = () => Promise.all(feeds.map((feed) => feed.stop()));
  onTestFinished(async () => void (await stop()));
  for (const feed of feeds) feed.start();

  /** Resolves once every subscription has heard a few messages that were sent after this call. */
  async function flowing() {
    const marks = tallies.map(({ feed }) => feed.next + 5);
    const deaf = () => tallies.filter(({ heard }, i) => !(heard.at(-1) > marks[i])).map(({ name }) => name);
    await expect.poll(deaf, { timeout: 15_000, interval: 10 }).toEqual([]);
  }

  /** `writesAreReplayed` says that a second server runs the writes, and so announces them too. */
  async function expectRecovery({ writesAreReplayed = false } = {}) {
    await flowing();
    await stop();
    const clean = tallies.map(({ name, feed }) => ({
      name,
      twice: writesAreReplayed && feed === writes ? expect.any(Number) : 0,
      lostWithNoGap: 0,
    }));
    await expect.poll(() => tallies.map(({ faults }) => faults), { timeout: 5000 }).toEqual(clean);
  }

  await flowing();
  const withGaps = () => tallies.filter(({ lastGapAt }) => lastGapAt > 0).map(({ name }) => name);
  return { redis, channel, flowing, expectRecovery, withGaps };
}
