import { expect, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { CLEAN } from '../support/load';
import { failureOf, kindsOf, until } from '../support/observe';
import { connect, infoCount, shareCluster } from '../support/real-cluster';
import { carryOn, shardOf, startWrites } from './under-load';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { replicas: 1, nodeTimeoutMs: 1500 });

// Each key is on a shard of its own, so that no replica has to stand for election twice.
test.for([
  { fault: 'kill', cure: 'restart', coverage: 'yes', key: 'a' },
  { fault: 'freeze', cure: 'thaw', coverage: 'yes', key: 'b' },
  { fault: 'freeze', cure: 'thaw', coverage: 'no', key: 'c' },
])(
  '$fault of a primary, with full coverage $coverage: calls wait for its successor, and only writes on the wire fail',
  async ({ fault, cure, coverage, key }) => {
    await cluster.healthy();
    for (const node of cluster.nodes)
      await node.call('CONFIG', 'SET', 'cluster-require-full-coverage', coverage);
    const { primary, replica } = await shardOf(cluster, key);
    const redis = await connect(cluster, { timeoutMs: 40_000 });
    const blocked = failureOf(redis.blpop(`{${key}}jobs`, 0));
    await until(() => infoCount(primary, 'blocked_clients:'));
    const writes = await startWrites(redis, `load-${key}`);

    await cluster[fault](primary);
    const read = redis.get(key);
    await until(() => !redis.stats().nodes[primary.address].connected);
    const issuedWhenNoticed = writes.issued;
    const held = [
      redis.incr(`{${key}}n`),
      redis.pipeline().incr(`{${key}}n`).exec(),
      redis.del(key, 'd', 'e'),
    ];
    expect(await Promise.all([read, ...held])).toEqual([null, 1, [2], 0]);
    expect(await cluster.ownerOf(key)).toBe(replica);
    await carryOn(writes);

    // What the primary acknowledged but had not replicated is lost with it.
    const audit = await writes.audit(cluster);
    expect({ ...audit, lost: [] }).toEqual(CLEAN);
    for (const name of audit.lost) expect(await cluster.ownerOf(name.split('#')[0])).toBe(replica);
    expect(audit.lost.length + writes.errors.length).toBeLessThan(issuedWhenNoticed / 2);
    expect(kindsOf([await blocked, ...writes.errors])).toEqual(['CONNECTION_LOST unknown']);
    expect(writes.errors.filter(({ node }) => node !== primary.address)).toEqual([]);

    await cluster[cure](primary);
  },
);
