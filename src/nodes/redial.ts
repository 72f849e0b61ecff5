import { backoffMs } from '../base/backoff';
import { clearTimeout, now, setTimeout } from '../base/timers';

const FIRST_REDIAL_MS = 25;
const LONGEST_REDIAL_MS = 400;
/** A connection that ends sooner than this counts as a failed attempt, or one that flaps would be dialled flat out. */
const SHORT_LIVED_MS = 250;

/** How long a failed dial counts as news. It spans the longest backoff, and the wait for the next dial to fall silent. */
const FAILED_FOR_MS = 1000;

/** When a node may be dialled again: at once after a steady connection, and later with each failed attempt. */
export class Redial {
  private failures = 0;
  private dials = 0;
  private openedAt = Infinity;
  private failedAt = -Infinity;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly onBackoffEnded: () => void) {}

  get backingOff(): boolean {
    return this.timer !== undefined;
  }

  get isFirstDial(): boolean {
    return this.dials === 1;
  }

  get hasJustFailed(): boolean {
    return now() - this.failedAt < FAILED_FOR_MS;
  }

  onDial(): void {
    this.dials++;
    this.openedAt = Infinity;
  }

  onOpen(): void {
    this.openedAt = now();
    this.failedAt = -Infinity;
  }

  backOff(): void {
    const wasSteady = now() - this.openedAt >= SHORT_LIVED_MS;
    if (wasSteady) this.failures = 0;
    if (this.openedAt === Infinity) this.failedAt = now();
    const delayMs = wasSteady ? 0 : backoffMs(this.failures++, FIRST_REDIAL_MS, LONGEST_REDIAL_MS);
    this.timer = setTimeout(() => {
      this.timer = undefined;
      this.onBackoffEnded();
    }, delayMs);
  }

  /** A dial has worked, and there is no one connection whose life could show more. */
  reset(): void {
    this.failures = 0;
  }

  stop(): void {
    clearTimeout(this.timer);
  }
}
