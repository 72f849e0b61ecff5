// The client under soak. It hands its records to the parent as it goes, so its heap holds only what slotwise keeps.
import { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { queryObjects } from 'node:v8';
import { Cluster } from 'slotwise';
import { now } from '../faults/writes';
import { collectGarbage } from '../growth/memory';
import { Load } from './load';
import { Random } from './random';
import {
  type Answers,
  type Assignment,
  CACHED_KEYS,
  CHANNELS,
  type Message,
  PATTERN,
  SHARDED_CHANNELS,
} from './terms';

const STEP_GAP_MS = 20;
const STEPS_AT_A_TIME = 12;
const PROGRESS_GAP_MS = 100;
const TIMEOUT_MS = 30_000;
/** Small enough to fill at once, and long-lived enough that no stale entry expires before it is found. */
const CACHE_LIMITS = { maxBytes: 256 * 1024, ttlMs: Infinity };
/** The leases that an outage piles up are gone by the next sample, and connections come and go all the time. */
const POOL = { idleMs: 500 };

process.on('disconnect', () => process.exit());
const tell = (message: Message): unknown => process.send?.(message);

const { seeds, seed, hasShardedChannels }: Assignment = JSON.parse(process.argv[2] ?? '');
const redis = new Cluster(seeds, { timeoutMs: TIMEOUT_MS, cacheLimits: CACHE_LIMITS, pool: POOL });

const heard: Answers['heard'] = {};
function hear(time: string, channel: string): void {
  heard[channel] = Number(time);
}
await redis.subscribe(CHANNELS, hear);
await redis.psubscribe(PATTERN, hear);
if (hasShardedChannels) await redis.ssubscribe(SHARDED_CHANNELS, hear);

const load = new Load(redis, new Random(seed), hasShardedChannels);
const stepper = setInterval(() => {
  for (let i = 0; i < STEPS_AT_A_TIME; i++) load.step();
}, STEP_GAP_MS);
const report = (): unknown => tell({ progress: load.takeProgress() });
const reporter = setInterval(report, PROGRESS_GAP_MS);

/** Unlike the process's list of active resources, this finds what is unreferenced, or ended but still held. */
const countOf = (type: unknown): number => queryObjects(type as () => void, { format: 'count' });

const answers: { [Question in keyof Answers]: () => Promise<Answers[Question]> } = {
  async cache() {
    const before = redis.stats().cache.hits;
    const values = redis.with({ cache: true }).mget(CACHED_KEYS);
    const hits = redis.stats().cache.hits - before;
    return { values: await values, hits };
  },

  heard: async () => heard,

  async usage() {
    await collectGarbage();
    const { heapUsed: heap, external } = process.memoryUsage();
    return { heap, external, sockets: countOf(Socket), timers: countOf(reporter.constructor) };
  },

  async stop() {
    clearInterval(stepper);
    load.stop();
    const deadline = now() + TIMEOUT_MS + 2000;
    while (load.unsettled > 0 && now() < deadline) await sleep(PROGRESS_GAP_MS);
    report();
    return load.unsettled;
  },
};

process.on('message', async (question: keyof Answers) => tell({ answer: await answers[question]() }));
