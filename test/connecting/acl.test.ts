import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { Cluster } from '../../src';
import type { TestCluster, TestNode } from '../../src/testing';
import { WriteLoad } from '../support/load';
import { failureOf, record, until } from '../support/observe';
import { failOverAndResume, holdSlotOf, open, shareCluster, timesRun } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { replicas: 1, password: 'closed to others' },
);

const PAGE = readFileSync(new URL('../../docs/connecting.md', import.meta.url), 'utf8');

/** The rules in the row of the page's ACL table that starts with this text. */
function documented(row: string): string[] {
  const line = PAGE.split('\n').find((text) => text.startsWith(`| ${row}`) && text.includes('| `+'));
  return (line as string).replaceAll('\\|', '|').match(/\+[a-z]+(\|[a-z]+)?/g) as string[];
}

let users = 0;
async function clientWith(rules: string[]) {
  const username = `user${users++}`;
  const command = ['ACL', 'SETUSER', username, 'on', '>sesame', '~app:*', ...rules];
  await Promise.all(cluster.nodes.map((node) => node.call(...command)));
  return open(cluster.seeds, { username, password: 'sesame', name: username, keyPrefix: 'app:' });
}

test('the least ACL serves reads and writes through a reshard and a failover', async () => {
  const redis = await clientWith([...documented('Always'), '+rpush', '+get']);
  const redirects = record(redis, 'redirect');
  const load = new WriteLoad(redis.with({ timeoutMs: 30_000 }), 'least');
  const { target, release } = await holdSlotOf(cluster, 'app:absent', []);
  expect(await redis.get('absent')).toBeNull();
  await release();
  await cluster.moveSlots(
    Array.from({ length: 64 }, (_, i) => i * 200),
    target,
    { pauseMs: 20 },
  );
  await failOverAndResume(cluster, (await cluster.replicasOf(target))[0] as TestNode);
  expect(await redis.get('absent')).toBeNull();
  await load.stop();
  expect(load.errors).toEqual([]);
  expect(redirects.map(({ kind }) => kind)).toEqual(expect.arrayContaining(['ASK', 'MOVED']));
  await cluster.healthy();
});

test('names ASKING when the user may not follow a migration', async () => {
  const redis = await clientWith(['+cluster|slots', '+get']);
  await holdSlotOf(cluster, 'app:unasked', []);
  const error = await failureOf(redis.get('unasked'));
  expect(error).toMatchObject({ code: 'NOPERM', message: expect.stringMatching(/asking/i) });
});

test('names the command or key that the user may not use', async () => {
  const redis = await clientWith(documented('Always'));
  const error = await failureOf(redis.set('k', 'v'));
  expect(error).toMatchObject({ code: 'NOPERM', outcome: 'not-applied', command: 'SET' });
  expect(error.node).toBe((await cluster.ownerOf('app:k')).address);
});

const FEATURES: Record<string, [own: string, use: (redis: Cluster) => Promise<void>]> = {
  '`mget`': [
    '',
    async (redis) => {
      await redis.mset({ a: 1, '{t}b': 2, '{t}c': 3 });
      await redis.mset({ a: 1, '{t}b': 2, '{t}c': 3 }, { ttlMs: 60_000 });
      expect(await redis.mget('a', '{t}b', '{t}c')).toEqual(['1', '2', '3']);
    },
  ],
  '`multi`': [
    '+incr',
    async (redis) => {
      await holdSlotOf(cluster, 'app:w', []);
      expect(await redis.watch('w', (tx) => tx.multi().incr('w').exec())).toEqual([1]);
      expect(await redis.watch('w', () => 'no commit')).toBe('no commit');
    },
  ],
  '`defineScript`': [
    '',
    async (redis) => {
      const script = redis.defineScript('return 7');
      expect([await script(['s'], []), await script(['s'], [])]).toEqual([7, 7]);
    },
  ],
  '`scanKeys`': [
    '+set',
    async (redis) => {
      await redis.set('scanned', 1);
      const keys = [];
      for await (const key of redis.scanKeys({ match: 'scan*' })) keys.push(key);
      expect(keys).toEqual(['scanned']);
    },
  ],
  '`readFrom`': [
    '+set +get',
    async (redis) => {
      await redis.set('read', 1);
      const replicas = await cluster.replicasOf(await cluster.ownerOf('app:read'));
      const before = await timesRun(replicas, 'get');
      await redis.with({ readFrom: 'replica' }).get('read');
      expect(await timesRun(replicas, 'get')).toBe(before + 1);
    },
  ],
  Blocking: [
    '+blpop',
    async (redis) => {
      const aborter = new AbortController();
      const failure = failureOf(redis.with({ signal: aborter.signal }).blpop('never', 0));
      await until(async () => String(await connectionsOf(cluster)).includes('cmd=blpop'));
      aborter.abort();
      expect(await failure).toMatchObject({ code: 'ABORTED', outcome: 'not-applied' });
    },
  ],
};

const connectionsOf = ({ nodes }: TestCluster) =>
  Promise.all(nodes.map((node) => node.call('CLIENT', 'LIST')));

test.for(Object.entries(FEATURES))('the documented rules are enough for %s', async ([row, [own, use]]) => {
  await use(
    await clientWith([...documented('Always'), ...documented(row), ...own.split(' ').filter(Boolean)]),
  );
});

test('reads from the primary when the user may not read from replicas', async () => {
  const redis = await clientWith([...documented('Always'), '+set', '+get']);
  await redis.set('fallback', 'v');
  expect(await redis.with({ readFrom: 'replica' }).get('fallback')).toBe('v');
});
