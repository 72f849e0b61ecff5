// The mixed load: every kind of call, each reported to the parent as it goes.
import { type Cluster, SlotwiseError } from 'slotwise';
import { writeName } from '../faults/audit';
import { LISTS, now } from '../faults/writes';
import type { Random } from './random';
import { CACHED_KEYS, listKey, type Progress, QUEUES, queueKey } from './terms';

const PUSH = "return redis.call('RPUSH', KEYS[1], ARGV[1])";
const BATCH = 6;
const FILLER = 'x'.repeat(2000);

const noProgress = (): Progress => ({ writes: [], popped: [], errors: [], calls: 0 });

type Send = (key: string, item: number) => Promise<unknown>;
type Work = [name: string, share: number, run: () => Promise<unknown>];

export class Load {
  unsettled = 0;
  private progress = noProgress();
  private readonly lengths = new Uint32Array(LISTS);
  /** Each kind of work, as many times as its share. */
  private readonly mix: Work[];
  private serial = 0;
  private stopped = false;

  constructor(
    private readonly redis: Cluster,
    private readonly random: Random,
    hasShardedChannels: boolean,
  ) {
    const once = redis.with({ exactlyOnce: true });
    const cached = redis.with({ cache: true });
    const lasting = redis.with({ signal: new AbortController().signal });
    const script = redis.defineScript(PUSH);
    const subscribe = hasShardedChannels ? 'ssubscribe' : 'subscribe';
    const first = async (replies: Promise<unknown[]>): Promise<unknown> => (await replies)[0];
    const hasty = () => {
      const controller = new AbortController();
      setTimeout(() => controller.abort(), random.below(3));
      return redis.with({ signal: controller.signal });
    };
    const watched: Send = (key, item) =>
      redis.watch([`${key}:guard`], (tx) => first(tx.multi().rpush(key, item).exec()));

    const works: Work[] = [
      ['write', 12, () => this.push((key, item) => redis.rpush(key, item))],
      ['exactlyOnce', 6, () => this.push((key, item) => once.rpush(key, item))],
      ['script', 4, () => this.push((key, item) => script([key], [item]))],
      ['multi', 4, () => this.push((key, item) => first(redis.multi().rpush(key, item).llen(key).exec()))],
      ['watch', 1, () => this.push(watched)],
      ['lasting signal', 4, () => this.push((key, item) => lasting.rpush(key, item))],
      ['firing signal', 2, () => this.push((key, item) => hasty().rpush(key, item))],
      ['pipeline', 2, () => this.pushBatch(redis.pipeline())],
      ['exactlyOnce pipeline', 1, () => this.pushBatch(once.pipeline())],
      ['enqueue', 2, () => this.enqueue()],
      ['mset', 1, () => redis.mset(new Map(this.newKeys().map((key) => [key, FILLER])), { ttlMs: 1000 })],
      ['cached read', 20, () => cached.get(CACHED_KEYS[random.below(CACHED_KEYS.length)] as string)],
      ['cached read of new keys', 1, () => cached.mget(this.newKeys())],
      ['brief subscription', 1, async () => (await redis[subscribe](this.newKeys(), () => {})).unsubscribe()],
    ];
    this.mix = works.flatMap((work) => new Array<Work>(work[1]).fill(work));
    for (let queue = 0; queue < QUEUES; queue++) void this.consume(queue);
  }

  /** Starts one piece of work, without waiting for it. */
  step(): void {
    const [name, , run] = this.mix[this.random.below(this.mix.length)] as Work;
    void this.track(name, run);
  }

  takeProgress(): Progress {
    const { progress } = this;
    this.progress = noProgress();
    return progress;
  }

  stop(): void {
    this.stopped = true;
  }

  private async track(work: string, run: () => Promise<unknown>): Promise<void> {
    this.progress.calls++;
    this.unsettled++;
    try {
      await run();
    } catch (error) {
      if (!(error instanceof SlotwiseError)) throw error;
      this.progress.errors.push({ work, code: error.code, outcome: error.outcome, message: error.message });
    }
    this.unsettled--;
  }

  /** Names that never recur, so that anything kept by name would pile up. */
  private newKeys(): string[] {
    return Array.from({ length: BATCH }, () => `passing:${this.serial++}`);
  }

  private async push(send: Send, list = QUEUES + this.random.below(LISTS - QUEUES)): Promise<void> {
    const write = { list, number: (this.lengths[list] as number)++, issuedAt: now() };
    this.progress.writes.push(write);
    try {
      const reply = await send(listKey(list), write.number);
      this.progress.writes.push({ ...write, settledAt: now(), reply });
    } catch (error) {
      const { message, outcome } = error as SlotwiseError;
      this.progress.writes.push({ ...write, settledAt: now(), error: { message, outcome } });
      throw error;
    }
  }

  private async pushBatch(pipeline: ReturnType<Cluster['pipeline']>): Promise<void> {
    const results = Promise.resolve().then(() => pipeline.settle());
    const pushes = Array.from({ length: BATCH }, (_, index) =>
      this.push(async (key, item) => {
        pipeline.rpush(key, item);
        const result = (await results)[index] as PromiseSettledResult<unknown>;
        if (result.status === 'rejected') throw result.reason;
        return result.value;
      }),
    );
    await Promise.allSettled(pushes);
    await Promise.all(pushes);
  }

  private enqueue(): Promise<void> {
    const queue = this.random.below(QUEUES);
    return this.push((_, item) => this.redis.rpush(queueKey(queue), item), queue);
  }

  /** `BLMOVE` leaves on the server a record of what it popped. */
  private async consume(queue: number): Promise<void> {
    while (!this.stopped) {
      await this.track('blocking pop', async () => {
        const item = await this.redis.blmove(queueKey(queue), listKey(queue), 'LEFT', 'RIGHT', 1);
        if (item !== null) this.progress.popped.push(writeName(queueKey(queue), item));
      });
    }
  }
}
