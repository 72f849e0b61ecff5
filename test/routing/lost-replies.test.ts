import { expect, onTestFinished, test } from 'vitest';
import type { TestCluster } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { failureOf, record, until } from '../support/observe';
import { connect, open, shareCluster } from '../support/real-cluster';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), {
  primaries: 1,
  replicas: 1,
  proxy: true,
  nodeTimeoutMs: 15_000,
});

test('a write whose reply is lost is unknown and never resent, while a read or an idempotent write is', async () => {
  const redis = await connect(cluster);
  const owner = await cluster.ownerOf('lost');
  const retries = record(redis, 'retry');
  const cut = cluster.cutConnections(owner, { afterMs: 200 });
  const [error, read, repeated] = await Promise.all([
    failureOf(redis.incr('lost')),
    redis.get('lost'),
    redis.with({ idempotent: true }).incr('repeated'),
    cut,
  ]);
  expect(error).toMatchObject({
    code: 'CONNECTION_LOST',
    outcome: 'unknown',
    command: 'INCR',
    node: owner.address,
  });
  expect([read, repeated, await owner.call('GET', 'lost')]).toEqual(['1', 2, '1']);
  expect(retries.map(({ command }) => command)).toEqual(['GET', 'INCR']);
});

test('a pipeline that loses its connection is unknown, and its reads are still answered', async () => {
  const redis = await connect(cluster);
  const cut = cluster.cutConnections(await cluster.ownerOf('piped'), { afterMs: 200 });
  const [error] = await Promise.all([failureOf(redis.pipeline().incr('piped').get('piped').exec()), cut]);
  expect(error).toMatchObject({ outcome: 'unknown', failures: [{ index: 0, key: 'piped' }] });
  expect(error.results).toEqual([undefined, '1']);
});

test('through cut connections no write is doubled, reordered or lost in silence', async () => {
  const redis = await connect(cluster);
  const writes = new WriteLoad(redis, 'cut');
  onTestFinished(() => writes.stop());
  for (let cut = 1; cut <= 3; cut++) {
    const { issued } = writes;
    await until(() => writes.issued > issued + 150);
    await cluster.cutConnections(await cluster.ownerOf(0), { afterMs: 60 });
  }
  expect(await writes.audit(cluster)).toEqual(CLEAN);
  expect(new Set(writes.errors.map(({ code, outcome }) => `${code} ${outcome}`))).toEqual(
    new Set(['CONNECTION_LOST unknown']),
  );
});

test("WAIT is refused on a node, where it would vouch for none of the caller's writes", async () => {
  const [primary] = await open(cluster.url).nodes('primary');
  await expect(primary.call('WAIT', 1, 500)).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    outcome: 'not-applied',
  });
});
