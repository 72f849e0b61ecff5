import { clearInterval, setInterval, setTimeout } from 'node:timers';
import type { Cluster, ViewOptions } from '../../src';
import { now, type Terms } from '../history';
import { keysOf } from '../keys';
import { Random } from '../random';
import { HABITS, type Ways } from './habits';
import type { Recorder } from './recorder';
import { subscribeToAll } from './subscriptions';
import type { Assignment } from './terms';
import type { Turn } from './turn';
import { WORKS } from './works';

/** So that a dead shard neither piles calls up nor stops those for the others. */
const WORKS_FOR_EACH_TAG = 5;
const POOL = { max: 8, idleMs: 1000 };
/** No entry expires before it can be found stale. */
const CACHE_LIMITS = { ttlMs: Infinity };
const CLOSE_MS = 8000;

export interface TurnOptions extends Partial<Pick<Terms, 'timeoutMs' | 'source' | 'failFast'>> {
  abortAfterMs?: number;
}

/** One client, and the paced callers that use it. */
export class Caller {
  readonly random: Random;
  private readonly ways: Ways;
  private readonly working = new Map<string, number>();
  private pacer: NodeJS.Timeout | undefined;
  private client!: { redis: Cluster; failsFast: boolean; closedAt?: number };

  constructor(
    readonly assignment: Assignment,
    private readonly recorder: Recorder,
    private readonly Client: typeof Cluster,
  ) {
    this.random = new Random(`client ${assignment.seed} ${assignment.plan.id}`);
    this.ways = HABITS[assignment.plan.habit];
  }

  async start(): Promise<void> {
    this.open(this.assignment.firstSeeds);
    this.pacer = setInterval(() => this.step(), this.ways.gapMs);
    await this.client.redis.ready().catch(() => {});
  }

  /** Starts one piece of work, without waiting for it. */
  step(): void {
    const { random, working, ways } = this;
    const tag = random.pick(this.assignment.plan.tags);
    const count = (change: number): unknown => working.set(tag, (working.get(tag) ?? 0) + change);
    if (Object.keys(ways.works).length === 0 || working.get(tag) === WORKS_FOR_EACH_TAG) return;
    const work = random.weighted(ways.works);
    const haste = random.weighted({ none: 16, deadline: 2, signal: 2 });
    const options: TurnOptions = {
      ...(haste === 'deadline' && { timeoutMs: random.pick([2, 30, 300, 300]) }),
      ...(haste === 'signal' && { abortAfterMs: random.pick([0, 1, 20, 300]) }),
    };
    count(1);
    void WORKS[work](this.turn(work, tag, options)).finally(() => count(-1));
  }

  turn(work: string, tag: string, { abortAfterMs, ...options }: TurnOptions = {}): Turn {
    const { random, client, ways } = this;
    const { plan, isRedis6 } = this.assignment;
    const {
      timeoutMs = plan.timeoutMs,
      source,
      failFast = client.failsFast,
    } = { source: ways.source, ...options };
    const { exactlyOnce } = ways;
    const terms: Terms = {
      ...{ timeoutMs, source, exactlyOnce, failFast },
      get closedAt() {
        return client.closedAt;
      },
    };
    const view: ViewOptions<false, false> = {
      timeoutMs,
      exactlyOnce,
      cache: source === 'cache',
      readFrom: source === 'replica' ? 'replica' : 'primary',
      signal: abortAfterMs === undefined ? undefined : this.abortLater(terms, abortAfterMs),
      ...(failFast && { failFast }),
    };
    return {
      ...{ random, terms, isRedis6 },
      redis: client.redis.with(view),
      signal: view.signal,
      keys: keysOf(tag),
      anyKeys: () => keysOf(random.pick(plan.tags)),
      call: (intent, make) => this.recorder.call({ work, ...intent }, terms, make),
    };
  }

  /** Closes the client in the midst of its calls, and goes on with a new one. */
  async reopen(): Promise<void> {
    const { tags } = this.assignment.plan;
    const { client } = this;
    const keys = tags.map((tag) => keysOf(tag).scratch);
    const needs = ['whole slot' as const, 'every primary' as const];
    const closed = this.recorder.call({ work: 'close', keys, needs }, { timeoutMs: CLOSE_MS }, () =>
      this.close(CLOSE_MS, client),
    );
    this.open(this.assignment.seeds);
    await closed;
  }

  stop(): void {
    clearInterval(this.pacer);
  }

  close(timeoutMs: number, client = this.client): Promise<void> {
    client.closedAt = now();
    this.recorder.note({ type: 'closing' });
    return client.redis.close({ timeoutMs });
  }

  private open(seeds: string[]): void {
    const { recorder, ways, assignment } = this;
    const pool = { ...POOL, max: ways.poolSize ?? POOL.max };
    const redis = new this.Client<false, false>(seeds, {
      pool,
      cacheLimits: CACHE_LIMITS,
      mapAddress: (address) => assignment.endpoints[address.port] ?? address,
    });
    // A build from before `health` refuses `failFast` too.
    this.client = { redis, failsFast: assignment.plan.failFast && 'health' in redis };
    redis.on('nodeDown', ({ node, error }) =>
      recorder.note({ type: 'nodeDown', node, reason: error.message }),
    );
    redis.on('retry', ({ node, reason }) => recorder.note({ type: 'refusal', node, reason }));
    redis.on('redirect', ({ from, kind }) => recorder.note({ type: 'refusal', node: from, reason: kind }));
    if (!ways.subscribes) return;
    const turn = this.turn('subscribe', '', { timeoutMs: 60_000, failFast: false });
    subscribeToAll(turn, assignment.plan.tags, recorder);
  }

  private abortLater(terms: Terms, afterMs: number): AbortSignal {
    const controller = new AbortController();
    setTimeout(() => {
      terms.abortedAt = now();
      controller.abort();
    }, afterMs);
    return controller.signal;
  }
}
