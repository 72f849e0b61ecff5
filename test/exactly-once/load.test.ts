import { expect, onTestFinished, test } from 'vitest';
import { keySlot, type View } from '../../src';
import type { TestCluster } from '../../src/testing';
import { CLEAN, WriteLoad } from '../support/load';
import { until } from '../support/observe';
import { connect, endsOfAMove, shareCluster } from '../support/real-cluster';
import { ledgersOn, onEveryPrimary, upTo } from './ledgers';

let cluster: TestCluster;
shareCluster(
  (started) => {
    cluster = started;
  },
  { proxy: true, nodeTimeoutMs: 15_000 },
);

const connectOnce = () => connect(cluster, { exactlyOnce: true, timeoutMs: 60_000 });

/** Every third write of its `rpush` is a plain one. */
function mixed(redis: View): View {
  const plain = redis.with({ exactlyOnce: false });
  let count = 0;
  return { rpush: (key: string, item: number) => (++count % 3 ? redis : plain).rpush(key, item) } as View;
}

/** Starts a load, and causes the fault again and again while it runs. */
async function loadThrough(redis: View, prefix: string, times: number, fault: () => Promise<unknown>) {
  const load = new WriteLoad(redis, prefix);
  onTestFinished(() => load.stop());
  for (let i = 0; i < times; i++) {
    const { issued } = load;
    await until(() => load.issued >= issued + 100);
    await fault();
  }
  await load.stop();
  return load;
}

const cutAll = () => Promise.all(cluster.nodes.map((node) => cluster.cutConnections(node)));

test('cut connections cause no error', async () => {
  const redis = await connectOnce();
  const load = await loadThrough(redis, 'cuts', 6, cutAll);
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
  expect(redis.stats().retries).toBeGreaterThan(0);
});

test('cuts reorder nothing where plain and exactly-once writes share keys', async () => {
  const load = await loadThrough(mixed(await connectOnce()), 'mixed', 6, cutAll);
  expect(await load.audit(cluster)).toEqual(CLEAN);
});

async function migrate(key: string) {
  await cluster.moveSlots([keySlot(key)], (await endsOfAMove(cluster, key)).target, { pauseMs: 100 });
}

test('a migration causes no error, with plain writes on the same keys', async () => {
  const redis = await connectOnce();
  const load = await loadThrough(mixed(redis), '{moving}', 3, () => migrate('moving'));
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
  expect(redis.stats().moved).toBeGreaterThan(0);
});

test('a migration with cuts causes no error', async () => {
  await onEveryPrimary(cluster, 'FLUSHALL');
  const fault = () => Promise.all([migrate('cut'), cutAll().then(cutAll).then(cutAll)]);
  const load = await loadThrough(await connectOnce(), '{cut}', 4, fault);
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
  await until(async () => (await ledgersOn(...cluster.nodes)).length <= 2 * cluster.nodes.length);
});

test('a slot that stays half migrated takes 300 writes a second over a 20 ms link, through cuts', async () => {
  const redis = await connect(cluster, { exactlyOnce: true, timeoutMs: 5000 });
  const shapeAll = (shape) => Promise.all(cluster.nodes.map((node) => cluster.shapeLink(node, shape)));
  const load = new WriteLoad(redis, '{held}', 300);
  onTestFinished(() => load.stop());
  await until(() => load.issued > 150);
  const { slot, target } = await endsOfAMove(cluster, 'held');
  const { release } = await cluster.holdSlot(slot, target);
  onTestFinished(async () => void (await shapeAll({})));
  await shapeAll({ roundTripMs: 20 });
  for (const issued of [450, 750, 1050]) await until(() => load.issued > issued).then(cutAll);
  await load.stop();
  await release();
  expect(load.errors).toEqual([]);
  expect(await load.audit(cluster)).toEqual(CLEAN);
});

test('SCRIPT FLUSH causes no error, and keeps order', async () => {
  const flush = () => onEveryPrimary(cluster, 'SCRIPT', 'FLUSH');
  const load = await loadThrough(mixed(await connectOnce()), 'scripts', 8, flush);
  expect(await load.audit(cluster)).toEqual(CLEAN);
  expect(load.errors).toEqual([]);
});

test('SCRIPT FLUSH keeps order when another client loads the script again', async () => {
  const [redis, other] = [await connectOnce(), await connectOnce()];
  // Large enough that the server reads a burst in several parts, and serves the other client between them.
  const padding = 'x'.repeat(8000);
  for (const round of upTo(5)) {
    const key = `{reload}${round}`;
    await Promise.all([redis.del(key), other.incr('{reload}')]);
    await onEveryPrimary(cluster, 'SCRIPT', 'FLUSH');
    const burst = Promise.all(upTo(300).map(() => redis.rpush(key, padding)));
    await other.incr('{reload}');
    expect((await burst).filter((length, i) => length !== i + 1).length, 'out of order').toBe(0);
  }
});

test('FLUSHALL causes no error, and doubles and reorders nothing', async () => {
  let flushes = 0;
  const flush = async () => ++flushes < 5 && onEveryPrimary(cluster, 'FLUSHALL');
  const load = await loadThrough(mixed(await connectOnce()), 'flush', 6, flush);
  const audit = await load.audit(cluster);
  expect(audit).toMatchObject({ doubled: [], reordered: [], phantom: [] });
  expect(audit.lost.length).toBeLessThan(load.issued);
  expect(load.errors).toEqual([]);
});
