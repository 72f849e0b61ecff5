// Grows a real cluster under load, then asks the servers whether every write arrived once and in order.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Cluster, keySlot } from 'slotwise';
import { type MoveProgress, startCluster } from 'slotwise/testing';

const WRITES_PER_SECOND = 1000;
const BURST = 5;
const LISTS = 500;
const BATCH_KEYS = Array.from({ length: 100 }, (_, i) => `batch:${i}`);
const RINGS = Array.from({ length: 100 }, (_, i) => `{ring:${i}}`);
/** Stopped midway it would lose the item, and it counts its runs in a key that it does not declare. */
const ROTATE = `
  redis.call('RPUSH', KEYS[1], redis.call('LPOP', KEYS[1]))
  return redis.call('INCR', KEYS[1] .. ':turns')`;
const BAR_WIDTH = 24;

/** Each write appends its own serial number to a list, so the lists are a record of what really ran. */
let issued = 0;
const listFor = (serial: number): string => `log:${Math.floor(serial / BURST) % LISTS}`;

let batches = 0;
let wrongBatches = 0;
let rounds = 0;
let waits = 0;
let wrongScripts = 0;
const errors: unknown[] = [];
const redirects = { MOVED: 0, ASK: 0 };

await using cluster = await startCluster();
await using redis = new Cluster(cluster.url);
redis.on('redirect', ({ kind }) => redirects[kind]++);
redis.on('retry', ({ command }) => command === 'EVAL' && waits++);
console.log(`Started ${cluster.server.name} ${cluster.server.version}: ${cluster.seeds.join(', ')}`);

console.log('\nOne mset and one mget, across slots:');
const people = { 'user:1': 'Ada', 'user:2': 'Grace', 'user:3': 'Edsger' };
await redis.mset(people);
const names = await redis.mget(Object.keys(people));
for (const [i, key] of Object.keys(people).entries()) {
  const { address } = await cluster.ownerOf(key);
  console.log(`  ${key}  slot ${String(keySlot(key)).padStart(5)}  on ${address}  ${names[i]}`);
}

console.log(
  `\nLoad: ${WRITES_PER_SECOND} unawaited writes a second, beside loops of mset, mget and scripts.`,
);
await Promise.all(RINGS.map((ring) => redis.rpush(ring, 'item')));
let loading = true;
const load = Promise.all([writeInBursts(), writeAndReadBatches(), runScripts()]);
let newcomerKeys = 0;
try {
  const newcomer = await cluster.addNode();
  console.log(`Added ${newcomer.address}. Moving a quarter of the slots to it:`);
  await cluster.rebalance({ slotsPerStep: 256, pauseMs: 200, onProgress: showProgress });
  newcomerKeys = Number(await newcomer.call('DBSIZE'));
} finally {
  loading = false;
  await load;
}

const { lost, doubled, reordered } = audit(await readListsFromServers());
const brokenRings = await countBrokenRings();
console.log('\nChecked against the servers:');
report('writes issued', issued, issued > 0);
report('errors', errors.length, errors.length === 0);
report('lost', lost, lost === 0);
report('doubled', doubled, doubled === 0);
report('reordered', reordered, reordered === 0);
report('mset and mget rounds', batches, batches > 0);
report('rounds read back wrong', wrongBatches, wrongBatches === 0);
report('scripts run', rounds * RINGS.length, rounds > 0);
report('scripts answered wrong', wrongScripts, wrongScripts === 0);
report('half-run or doubled', brokenRings, brokenRings === 0);
report('script attempts refused', waits, waits > 0);
report('keys on the new node', newcomerKeys, newcomerKeys > 0);
report('MOVED redirects followed', redirects.MOVED, redirects.MOVED > 0);
report('ASK redirects followed', redirects.ASK, redirects.ASK > 0);
if (errors.length > 0) console.error('\nThe first error:', errors[0]);

async function writeInBursts(): Promise<void> {
  const writes: Promise<unknown>[] = [];
  const start = performance.now();
  while (loading) {
    // Paced by the clock, so a late timer makes for more bursts and not a lower rate.
    while (issued < ((performance.now() - start) / 1000) * WRITES_PER_SECOND) {
      for (let i = 0; i < BURST; i++, issued++) {
        writes.push(redis.rpush(listFor(issued), issued).catch((error) => errors.push(error)));
      }
    }
    await sleep(20);
  }
  await Promise.all(writes);
}

async function writeAndReadBatches(): Promise<void> {
  while (loading) {
    const entries = new Map(BATCH_KEYS.map((key) => [key, `${key} in round ${batches}`]));
    try {
      await redis.mset(entries);
      if (!isDeepStrictEqual(await redis.mget(BATCH_KEYS), [...entries.values()])) wrongBatches++;
    } catch (error) {
      errors.push(error);
    }
    batches++;
    await sleep(50);
  }
}

/** Half go through `defineScript`, and half through `eval`. */
async function runScripts(): Promise<void> {
  const rotate = redis.defineScript(ROTATE);
  while (loading) {
    rounds++;
    const calls = RINGS.map((ring, i) => (i % 2 === 0 ? rotate([ring]) : redis.eval(ROTATE, 1, ring)));
    for (const turns of await Promise.all(calls.map((call) => call.catch((error) => errors.push(error)))))
      if (turns !== rounds) wrongScripts++;
    await sleep(20);
  }
}

/** Each ring must have its one item, and have turned once in each round. */
async function countBrokenRings(): Promise<number> {
  let broken = 0;
  for (const ring of RINGS) {
    const owner = await cluster.ownerOf(ring);
    const found = [await owner.call('LRANGE', ring, 0, -1), await owner.call('GET', `${ring}:turns`)];
    if (!isDeepStrictEqual(found, [['item'], String(rounds)])) broken++;
  }
  return broken;
}

/** Asks each server directly, so that the client's routing does not vouch for itself. */
async function readListsFromServers(): Promise<Map<string, number[]>> {
  const lists = new Map<string, number[]>();
  for (const node of cluster.nodes) {
    for (const key of (await node.call('KEYS', 'log:*')) as string[]) {
      const serials = ((await node.call('LRANGE', key, 0, -1)) as string[]).map(Number);
      lists.set(key, [...(lists.get(key) ?? []), ...serials]);
    }
  }
  return lists;
}

function audit(lists: Map<string, number[]>): { lost: number; doubled: number; reordered: number } {
  const found = { lost: 0, doubled: 0, reordered: 0 };
  for (let serial = 0; serial < issued; serial++) {
    if (!lists.get(listFor(serial))?.includes(serial)) found.lost++;
  }
  for (const serials of lists.values()) {
    found.doubled += serials.length - new Set(serials).size;
    found.reordered += serials.filter((serial, i) => serial < (serials[i - 1] ?? 0)).length;
  }
  return found;
}

/** Redraws one line on a terminal. Anywhere else it prints a line for each step. */
function showProgress({ moved, total }: MoveProgress): void {
  const bar = '#'.repeat(Math.floor((moved / total) * BAR_WIDTH)).padEnd(BAR_WIDTH, '.');
  const slots = `${String(moved).padStart(4)}/${total} slots`;
  const line = `  [${bar}] ${slots}, ${issued} writes, ${errors.length} errors`;
  process.stdout.write(line + (process.stdout.isTTY && moved < total ? '\r' : '\n'));
}

function report(label: string, count: number, passed: boolean): void {
  console.log(`  ${label.padEnd(24)} ${String(count).padStart(6)}  ${passed ? 'ok' : 'FAILED'}`);
  if (!passed) process.exitCode = 1;
}
