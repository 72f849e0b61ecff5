// A consumer group whose stream changes node. Run it with: npm run build && npx tsx examples/stream-consumer.ts
import assert from 'node:assert/strict';
import { Cluster, keySlot, SlotwiseError } from 'slotwise';
import { startCluster } from 'slotwise/testing';

const STREAM = 'orders';
const GROUP = 'billing';
const ORDERS = Array.from({ length: 40 }, (_, i) => `order:${i}`);

await using cluster = await startCluster({ primaries: 2 });
await using redis = new Cluster(cluster.url);
await redis.xgroup('CREATE', STREAM, GROUP, '$', 'MKSTREAM');

const billed: string[] = [];
const stop = new AbortController();

/** The read blocks on a connection of its own, so the same client can go on adding and acknowledging. */
async function consume(name: string): Promise<void> {
  const reader = redis.with({ signal: stop.signal });
  try {
    for (;;) {
      const reply = await reader.xreadgroup(
        'GROUP',
        GROUP,
        name,
        'COUNT',
        5,
        'BLOCK',
        0,
        'STREAMS',
        STREAM,
        '>',
      );
      for (const [id, fields] of reply?.[0]?.[1] ?? []) {
        billed.push(String(fields?.[1]));
        // Until this, the entry stays pending, and XAUTOCLAIM can hand it to another consumer.
        await redis.xack(STREAM, GROUP, id);
      }
      if (billed.length === ORDERS.length) stop.abort();
    }
  } catch (error) {
    if (!(error instanceof SlotwiseError && error.code === 'ABORTED')) throw error;
  }
}

async function produce(): Promise<void> {
  const owner = await cluster.ownerOf(STREAM);
  const other = cluster.nodes.find((node) => node !== owner);
  assert(other);
  for (const [i, order] of ORDERS.entries()) {
    if (i === ORDERS.length / 2) await cluster.moveSlots([keySlot(STREAM)], other);
    await redis.xadd(STREAM, '*', { order });
  }
}

await Promise.all([consume('first'), consume('second'), produce()]);

assert.deepEqual(billed.toSorted(), ORDERS.toSorted());
assert.deepEqual(await redis.xpending(STREAM, GROUP, '-', '+', 10), []);
console.log(`Billed ${billed.length} orders once each, while their stream moved to another node`);
