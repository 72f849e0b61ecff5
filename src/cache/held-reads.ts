import { setImmediate } from '../base/timers';
import { Deferred } from '../operations/context';
import type { Shutdown } from '../routing/shutdown';
import { cacheTime } from './clock';

/** The longest that an invalidation may have lain unread in its socket while its key is served from memory. */
export const FRESH_MS = 5;

interface HeldRead {
  readonly keys: readonly string[];
  readonly time: number;
  /** Unset once it has been called. */
  resume: ((isPolled: boolean) => void) | undefined;
}

/**
 * Reads that wait for the event loop to poll the sockets. Without that, an invalidation would go unseen after
 * a stall, and for ever in a loop that awaits only hits.
 */
export class HeldReads {
  /** A poll that began no sooner than this has ended. */
  private polledAt = -Infinity;
  private isPolling = false;
  private reads: HeldRead[] = [];
  /** The first `indexed` reads by key. Only a write needs it, so only a write fills it. */
  private readonly byKey = new Map<string, HeldRead[]>();
  private indexed = 0;

  constructor(private readonly shutdown: Shutdown) {}

  /** Whether a read that was made at this time may rely on the invalidations seen so far. */
  isFresh(time: number): boolean {
    return time - this.polledAt <= FRESH_MS;
  }

  /** Gives what `resume` does, which is called when `time` is fresh or, with `false`, when the read cannot wait. */
  hold(keys: readonly string[], time: number, resume: (isPolled: boolean) => unknown): Promise<unknown> {
    const { promise, resolve, reject } = new Deferred();
    const settle = (isPolled: boolean): void => {
      try {
        resolve(resume(isPolled));
      } catch (error) {
        reject(error as never);
      }
    };
    this.reads.push({ keys, time, resume: settle });
    if (!this.isPolling) {
      this.isPolling = true;
      // The poll may be under way or just over, so the first turn proves nothing.
      void this.shutdown.during(() => new Promise((done) => this.awaitTurn(this.polledAt, done)));
    }
    return promise;
  }

  /** Lets the reads of a key, or of all keys, go to the server now, ahead of a write that was issued after them. */
  flush(key?: string): void {
    if (this.reads.length === 0) return;
    for (const read of key === undefined ? this.reads : this.takeByKey(key)) end(read, false);
  }

  private takeByKey(key: string): HeldRead[] {
    const { reads, byKey } = this;
    for (; this.indexed < reads.length; this.indexed++) {
      const read = reads[this.indexed] as HeldRead;
      for (const its of read.keys) if (!byKey.get(its)?.push(read)) byKey.set(its, [read]);
    }
    const taken = byKey.get(key) ?? [];
    byKey.delete(key);
    return taken;
  }

  /** One poll lies between an immediate and the next that it sets. */
  private awaitTurn(pollsAfter: number, done: (nothing?: unknown) => void): void {
    setImmediate(() => {
      const { reads } = this;
      this.polledAt = pollsAfter;
      // A turn more than is needed, since the callers that are resumed now tend to read again.
      this.isPolling = reads.length > 0;
      if (this.isPolling) this.awaitTurn(cacheTime(), done);
      else done();
      this.reads = reads.filter(({ time }) => !this.isFresh(time));
      this.byKey.clear();
      this.indexed = 0;
      for (const read of reads) if (this.isFresh(read.time)) end(read, true);
    });
  }
}

function end(read: HeldRead, isPolled: boolean): void {
  const { resume } = read;
  read.resume = undefined;
  resume?.(isPolled);
}
