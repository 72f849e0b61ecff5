import { expect } from 'vitest';
import type { Cluster, ClusterOptions } from '../../src';
import { inbox } from '../pubsub/listening';
import { failureOf, until } from '../support/observe';
import { numbered } from '../support/real-cluster';
import { headOf, type Relay } from './relay';
import { PASSWORD } from './stage';

export interface Scene {
  redis: Cluster;
  relay: Relay;
  /** Another client with the same keys. */
  open(options?: ClusterOptions): Cluster;
}

const KEYS = numbered('key', 20);
const INCREMENT = "return redis.call('INCR', KEYS[1])";

/** What docs/connecting.md says works on every service. */
export const EVERYWHERE: Record<string, (scene: Scene) => Promise<void>> = {
  async 'plain calls'({ redis }) {
    expect([await redis.set('n', 1), await redis.incr('n'), await redis.del('n')]).toEqual(['OK', 2, 1]);
  },
  async batches({ redis }) {
    await redis.mset(KEYS.flatMap((key) => [key, key]));
    expect(await redis.mget(KEYS)).toEqual(KEYS);
    expect(await redis.pipeline().get(KEYS[0]).strlen(KEYS[1]).exec()).toEqual([KEYS[0], 5]);
  },
  async 'transactions and watch'({ redis }) {
    expect(await redis.multi().incr('{t}a').incr('{t}b').exec()).toEqual([1, 1]);
    expect(await redis.watch('{t}a', (tx) => tx.multi().incr('{t}a').exec())).toEqual([2]);
  },
  async 'blocking calls'({ redis }) {
    expect(await Promise.all([redis.blpop('jobs', 0), redis.rpush('jobs', 'job')])).toEqual([
      ['jobs', 'job'],
      1,
    ]);
  },
  async scans({ redis }) {
    const found = new Set();
    for await (const key of redis.scanKeys({ match: 'key:*' })) found.add(key);
    expect(found).toEqual(new Set(KEYS));
  },
  async 'whole-cluster commands'({ redis }) {
    await redis.flushall();
    await redis.mset(KEYS.flatMap((key) => [key, key]));
    expect(await redis.dbsize()).toBe(KEYS.length);
  },
  async health({ redis }) {
    expect(await redis.health({ timeoutMs: 5000 })).toMatchObject({ healthy: true });
  },
  async 'subscriptions, and a renewal of credentials'({ open, relay }) {
    let username = 'default';
    const redis = open({ credentials: () => ({ username, password: PASSWORD }), credentialsRefreshMs: 50 });
    const [heard, gaps] = [inbox(), []];
    await redis.subscribe('news', heard, { onGap: (names) => gaps.push(names) });
    const subscriber = relay.visits.findLast(({ earlier }) => earlier.includes('SUBSCRIBE NEWS'));
    username = 'app';
    await until(async () => (await redis.call('ACL', 'WHOAMI')) === 'app');
    if (!relay.habits.withheld.includes('HELLO')) await until(() => subscriber.earlier.includes('AUTH APP'));
    await redis.publish('news', 'hello');
    await heard.holds(1);
    expect(gaps).toEqual([]);
    await redis.close();
  },
};

/** `no` stands for a prompt refusal in the service's words, and for no other failure. */
async function unlessRefused({ habits }: Relay, use: () => Promise<unknown>): Promise<string> {
  try {
    await use();
    return 'yes';
  } catch (error) {
    expect(error.message).toContain(habits.refusal ?? 'ERR unknown command');
    expect(error.code).not.toBe('TIMEOUT');
    return 'no';
  }
}

/** The columns of that page's table, and how each finds its cell. */
export const COLUMNS: Record<string, (scene: Scene) => Promise<string>> = {
  Scripts: ({ redis, relay }) =>
    unlessRefused(relay, async () => {
      const script = redis.defineScript(INCREMENT);
      expect([await script(['s'], []), await script(['s'], [])]).toEqual([1, 2]);
      expect(await redis.call('EVAL', INCREMENT, 1, 's')).toBe(3);
      const sha = String(await redis.call('SCRIPT', 'LOAD', INCREMENT));
      expect(await redis.call('EVALSHA', sha, 1, 's')).toBe(4);
    }),

  '`exactlyOnce`': ({ open, relay }) =>
    unlessRefused(relay, async () => {
      const redis = open({ exactlyOnce: true });
      const keys = numbered('once', 6);
      const count = () => Promise.all(keys.map((key) => redis.incr(key)));
      await count();
      const cut = relay.loseReplies();
      const counted = count();
      const witness = open();
      await until(async () => (await witness.mget(keys)).every((value) => value === '2'));
      cut();
      expect([await counted, await count()]).toEqual([keys.map(() => 2), keys.map(() => 3)]);
    }),

  async Cache({ open }) {
    const [redis, writer] = [open({ cache: true }), open()];
    const read = () => redis.get('cached');
    const isDecided = ({ hits, bypassReason } = redis.stats().cache) => hits > 0 || bypassReason;
    await until(async () => (await read()) === null && isDecided());
    await writer.set('cached', 'new');
    await until(async () => (await read()) === 'new');
    return redis.stats().cache.hits > 0 ? 'yes' : 'no';
  },

  '`psubscribe`': ({ open, relay }) =>
    unlessRefused(relay, async () => {
      const [redis, heard] = [open(), inbox()];
      await redis.psubscribe('n*', heard);
      await redis.publish('news', 'hello');
      await heard.holds(1);
    }),

  async 'Replica reads'({ open, relay }) {
    const redis = open({ readFrom: 'replica' });
    await redis.set('replicated', 'v');
    await until(async () => (await redis.get('replicated')) === 'v');
    const isReader = ({ earlier }) =>
      earlier.includes('READONLY') && earlier.some((head) => /^GET .*REPLICATED/.test(head));
    return relay.visits.some(isReader) ? 'yes' : 'no';
  },

  async 'An aborted `blpop`'({ open, relay }) {
    const [redis, aborter] = [open(), new AbortController()];
    const failure = failureOf(redis.with({ signal: aborter.signal }).blpop('never', 0));
    await until(() => relay.log.some((command) => /^BLPOP .*NEVER/.test(headOf(command))));
    aborter.abort();
    const { code, outcome } = await failure;
    await redis.rpush('never', 'kept');
    expect([code, await redis.blpop('never', 1)]).toEqual(['ABORTED', ['never', 'kept']]);
    return `\`'${outcome}'\``;
  },
};
