// The measured process: one case at one size.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Cluster } from 'slotwise';
import { type Case, cases } from './cases';
import { collectGarbage, watchPeak } from './memory';
import type { Order } from './simulation';

export interface Assignment {
  readonly name: string;
  readonly size: number;
}

export interface Cost {
  readonly cpuMs: number;
  readonly peakBytes: number;
}

/** What the process asks of its parent. `stage` is answered with the seeds of an empty cluster for that size. */
export type Request = { stage: number } | { order: Order } | { cost: Cost };

process.on('disconnect', () => process.exit());

// Compiling the code would weigh on the small size most, and so hide growth. So it is run first, unmeasured,
// and what V8 has learnt is kept from being collected with the objects of those runs.
const WARM_UPS = 2;
setFlagsFromString('--retain-maps-for-n-gc=1000');
const clients: Cluster[] = [];

const THREAD_TIMES = '/proc/thread-self/schedstat';

/**
 * The event loop's own CPU time where the system tells it, and else the process's. That includes V8's compiler
 * threads, whose work does not follow the size, and can be twice the event loop's.
 */
function cpuMs(): number {
  if (existsSync(THREAD_TIMES)) return Number.parseInt(readFileSync(THREAD_TIMES, 'utf8'), 10) / 1e6;
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function request(message: Request): Promise<unknown> {
  process.send?.(message);
  const [{ answer }] = await once(process, 'message');
  return answer;
}

async function measure({ prepare }: Case, size: number): Promise<Cost> {
  const seeds = (await request({ stage: size })) as string[];
  const work = await prepare({
    size,
    order: (order) => request({ order }),
    async connect(options) {
      const redis = new Cluster(seeds, options);
      clients.push(redis);
      await redis.ready();
      return redis;
    },
  });
  await collectGarbage();
  const peak = watchPeak();
  const start = cpuMs();
  await work();
  const cost = { cpuMs: cpuMs() - start, peakBytes: peak() };
  await Promise.all(clients.map((redis) => redis.close()));
  return cost;
}

const { name, size }: Assignment = JSON.parse(process.argv[2] ?? '');
const subject = cases[name] as Case;
for (let i = 0; i < WARM_UPS; i++) await measure(subject, subject.sizes[0]);
await request({ cost: await measure(subject, size) });
