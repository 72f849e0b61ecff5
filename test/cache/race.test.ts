import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keySlot } from '../../src';
import type { TestCluster } from '../../src/testing';
import { connect, connectionsNamed, numbered, shareCluster } from '../support/real-cluster';
import { eventually } from './caching';

let cluster: TestCluster;
shareCluster((started) => (cluster = started), { nodeTimeoutMs: 15_000 });

const SEEDS = Array.from({ length: Number(process.env.SLOTWISE_RACE_SEEDS ?? 3) }, (_, i) => i + 1);
const FAULTS = ['move', 'move atomically', 'cut', 'cut tracked', 'cut shared'] as const;

const step = fc.record({
  fault: fc.constantFrom(...FAULTS),
  tag: fc.nat(3),
  node: fc.nat(2),
  pauseMs: fc.nat(40),
});

test.for(SEEDS)('writers, resharding and cuts leave no stale value (seed %i)', async (seed) => {
  const steps = fc.sample(step, { seed, numRuns: 8, unbiased: true });
  const dice = fc.sample(fc.nat(9999), { seed, numRuns: 4999, unbiased: true });
  let throws = 0;
  const pick = <T>(items: T[]) => items[dice[throws++ % dice.length] % items.length];
  const tags = numbered(`race${seed}`, 4);
  const keys = tags.flatMap((tag) => numbered(`{${tag}}`, 16));
  const [redis, writer] = [await connect(cluster, { cache: true, name: 'racing' }), await connect(cluster)];

  // Keys fall out of the writers' use one by one, so that no later write hides a missed invalidation.
  let written = keys;
  let racing = true;
  let version = 0;
  const repeat = async (act: () => Promise<unknown>) => {
    while (racing) await Promise.all([act(), sleep(1)]);
  };
  const write = (client) => {
    const key = pick(written);
    return (pick([0, 1, 2, 3, 4]) ? client.set(key, ++version) : client.del(key)).catch((error) =>
      expect(error.outcome).toBe('unknown'),
    );
  };
  const callers = Promise.all([
    ...[writer, writer, writer, redis].map((client) => repeat(() => write(client))),
    repeat(() => redis.mget(keys)),
    repeat(() => redis.get(pick(written))),
    repeat(async () => {
      const [own, value] = [`{${pick(tags)}}:own`, String(++version)];
      await redis.with({ idempotent: true }).set(own, value);
      expect(await redis.get(own)).toBe(value);
    }),
  ]);

  async function inflict() {
    for (const { fault, tag, node, pauseMs } of steps) {
      const owner = await cluster.ownerOf(tags[tag]);
      const method = fault === 'move atomically' && cluster.server.atomicMigration ? 'atomic' : 'keys';
      if (fault === 'cut') await cluster.cutConnections(owner, { afterMs: 10 });
      else if (fault.startsWith('cut')) {
        const lines = await connectionsNamed([owner], 'racing');
        for (const line of lines.filter((one) => / flags=\S*t/.test(one) === (fault === 'cut tracked')))
          await owner.call('CLIENT', 'KILL', 'ID', /^id=(\d+)/.exec(line)[1]);
      } else await cluster.moveSlots([keySlot(tags[tag])], cluster.nodes[node], { method, pauseMs });
      for (let i = 0; i < 7; i++) {
        const retired = pick(written);
        written = written.filter((key) => key !== retired);
        await sleep(pauseMs / 4);
      }
    }
  }
  await Promise.all([callers, inflict().finally(() => (racing = false))]);

  const truth = await writer.mget(keys);
  await eventually(() => redis.mget(keys)).toEqual(truth);
  expect(redis.stats().cache.hits).toBeGreaterThan(0);
});
