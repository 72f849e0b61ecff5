import { backoffMs } from '../base/backoff';
import { clearTimeout, setTimeout } from '../base/timers';
import { keyIdentity } from '../protocol/slot';
import { type Request, RetryState } from './request';

const FIRST_POLL_MS = 2;
const LONGEST_POLL_MS = 100;
/** However many keys are held, a slot is asked about them no more than a few thousand times a second. */
const POLL_MS_FOR_EACH_KEY = 0.25;

/**
 * The requests of one slot that wait for a migration or for its target, or that keep ending connections, and the later
 * ones on their keys. Now and then the oldest on each key is tried again. Once one is served, they all are.
 */
export class HeldRequests {
  private requests: Request[] = [];
  /** By key, the turn of the oldest request that is held on it. */
  private readonly oldest = new Map<string, number>();
  /** Those that were refused, and are on their way here through the queue. */
  private readonly refused = new Set<Request>();
  private cause: Error | undefined = undefined;
  private due: 'oldest' | 'all' | undefined = undefined;
  private polls = 0;
  private timer: NodeJS.Timeout | undefined = undefined;

  /** `onDue` is called when `release` has something to give. */
  constructor(private readonly onDue: () => void) {}

  expect(request: Request): void {
    this.refused.add(request);
    this.cause = request.retry?.lastError;
  }

  /** Takes a request from the head of the queue if it must wait, and returns whether it must. */
  take(request: Request): boolean {
    if (!this.refused.delete(request) && !this.isBehindAnother(request)) return false;
    this.add(request);
    return true;
  }

  /** One that is still in flight holds its keys until it is back. */
  add(request: Request): void {
    request.retry ??= new RetryState();
    request.retry.lastError ??= this.cause;
    this.polls = request.retry.holds++;
    this.requests.push(request);
    this.holdKeys(request);
    this.schedule();
  }

  get isDue(): boolean {
    return this.due !== undefined;
  }

  /** A request that was held has been sent, and has settled. */
  onServed(): void {
    this.due = 'all';
  }

  /** Gives up the requests that are to be tried now, if it is time. */
  release(): Request[] | undefined {
    const { due } = this;
    if (due === undefined) return undefined;
    const requests = this.requests.filter(({ settled }) => !settled).sort((a, b) => a.turn - b.turn);
    this.due = undefined;
    this.requests = [];
    this.oldest.clear();
    const released: Request[] = [];
    for (const request of requests) {
      const stays = request.node !== undefined || this.isBehindAnother(request);
      (stays ? this.requests : released).push(request);
      if (stays || due === 'oldest') this.holdKeys(request);
    }
    if (requests.length > 0) this.schedule();
    return released;
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private isBehindAnother({ keyList, turn }: Request): boolean {
    return keyList.some((key) => (this.oldest.get(keyIdentity(key)) ?? turn) < turn);
  }

  private holdKeys({ keyList, turn }: Request): void {
    for (const key of keyList.map(keyIdentity))
      this.oldest.set(key, Math.min(this.oldest.get(key) ?? turn, turn));
  }

  private schedule(): void {
    const due = (): void => {
      this.timer = undefined;
      this.due ??= 'oldest';
      this.onDue();
    };
    // By then the rest of the round has come back, and the keys can be counted.
    const afterBackoff = (): void => {
      this.timer = setTimeout(due, this.oldest.size * POLL_MS_FOR_EACH_KEY);
    };
    this.timer ??= setTimeout(afterBackoff, backoffMs(this.polls, FIRST_POLL_MS, LONGEST_POLL_MS));
  }
}
