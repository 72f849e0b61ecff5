import { expect, test } from 'vitest';
import type { Cluster } from '../../src';
import type { TestNode } from '../../src/testing';
import { serve, Tunnel } from '../connecting/network';
import { hasShardedChannels, inbox } from '../pubsub/listening';
import { until } from '../support/observe';
import { connectionsNamed, failOverAndResume, open, ownCluster } from '../support/real-cluster';

type Server = Pick<TestNode, 'call'>;

/** Gives one kind of connection to each of several clients, and then a check that they all serve `successor`. */
async function useEveryKind(client: () => Cluster, old: Server, methods: string[]) {
  const subscribers = await Promise.all(
    methods.map(async (method) => {
      const [heard, gaps] = [inbox(), []];
      await client()[method]('k', heard, { onGap: (names) => gaps.push(names) });
      return { method, heard, gaps };
    }),
  );
  await old.call('SET', 'k', 'old');
  const cached = client();
  const read = () => cached.with({ cache: true }).get('k');
  await until(async () => (await read()) === 'old' && cached.stats().cache.hits > 0);
  const watcher = client();
  const commit = () => watcher.watch('{k}count', (tx) => tx.multi().incr('{k}count').exec());
  await commit();
  const worker = client();
  const job = worker.blpop('{k}jobs', 0);
  job.catch(() => {});
  await until(async () => String(await old.call('CLIENT', 'LIST')).includes('cmd=blpop'));

  return async (successor: Server) => {
    await successor.call('RPUSH', '{k}jobs', 'job');
    expect(await job).toEqual(['{k}jobs', 'job']);
    expect(await worker.lpop('{k}jobs')).toBeNull();
    expect(await commit()).toHaveLength(1);
    await expect.poll(() => connectionsNamed([old as TestNode], 'moving'), { timeout: 10_000 }).toEqual([]);
    for (const value of ['new', 'newer']) {
      await successor.call('SET', 'k', value);
      await until(async () => (await read()) === value);
      const { hits } = cached.stats().cache;
      await until(async () => (await read()) && cached.stats().cache.hits > hits);
    }
    for (const { method, heard, gaps } of subscribers) {
      await until(() => gaps.length > 0);
      await until(async () => {
        await successor.call(method === 'ssubscribe' ? 'SPUBLISH' : 'PUBLISH', 'k', 'news');
        return heard.messages.length > 0;
      });
    }
  };
}

test.for([
  { passes: 'before', rules: [] },
  { passes: 'after', rules: [] },
  { passes: 'before', rules: ['-cluster', '+cluster|slots'] },
])('every kind of connection follows an address to a promoted replica: %o', async ({ passes, rules }) => {
  const cluster = await ownCluster({ primaries: 1, replicas: 1 });
  const [old, successor] = cluster.nodes;
  for (const node of cluster.nodes) await node.call('ACL', 'SETUSER', 'default', ...rules);
  const endpoint = await Tunnel.to(old);
  const client = () => open(endpoint.address, { name: 'moving', mapAddress: () => endpoint });
  const methods = ['subscribe', 'psubscribe', ...(hasShardedChannels(cluster) ? ['ssubscribe'] : [])];
  const expectFollowed = await useEveryKind(client, old, methods);

  if (passes === 'before') endpoint.target = successor;
  await failOverAndResume(cluster, successor);
  if (passes === 'after') {
    endpoint.carried = '';
    await until(() => endpoint.carried.split('SLOTS').length > 10);
    endpoint.target = successor;
  }
  await expectFollowed(successor);
});

test("every kind of connection follows a standalone server's name when it is demoted", async () => {
  const [old, successor] = await Promise.all([serve(), serve()]);
  const endpoint = await Tunnel.to(old);
  const client = () => open(endpoint.address, { name: 'moving' });
  const expectFollowed = await useEveryKind(client, old, ['subscribe', 'psubscribe']);
  await old.call('REPLICAOF', successor.host, successor.port);
  endpoint.target = successor;
  await expectFollowed(successor);
});

test('a write that a standalone replica refuses costs its subscribers no gap', async () => {
  const [replica, primary] = await Promise.all([serve(), serve()]);
  await replica.call('REPLICAOF', primary.host, primary.port);
  const redis = open(replica.url);
  const [heard, gaps] = [inbox(), []];
  await redis.subscribe('news', heard, { onGap: (names) => gaps.push(names) });
  await expect(redis.with({ timeoutMs: 400 }).set('k', 'v')).rejects.toThrow();
  await replica.call('PUBLISH', 'news', 'still here');
  await heard.holds(1);
  expect(gaps).toEqual([]);
});

test("a replica's reads follow its address when two nodes swap theirs", async () => {
  const cluster = await ownCluster({ primaries: 1, replicas: 1 });
  const [first, second] = cluster.nodes;
  const [writes, reads] = await Promise.all([Tunnel.to(first), Tunnel.to(second)]);
  const mapAddress = ({ port }) => (port === writes.target.port ? writes : reads);
  const redis = open(writes.address, {
    name: 'reader',
    mapAddress,
    readFrom: 'replica',
    refreshIntervalMs: 250,
  });
  const readsFrom = async (node: TestNode) => {
    await redis.get('k');
    return /flags=r/.test(String(await connectionsNamed([node], 'reader')));
  };
  await until(() => readsFrom(second));
  await failOverAndResume(cluster, second);
  [writes.target, reads.target] = [second, first];
  await until(async () => (await readsFrom(first)) && !(await readsFrom(second)));
});
