import type { Credentials } from '../base/options';
import { clearTimeout, setTimeout } from '../base/timers';
import { obtain } from '../connection/handshake';

/** After a failure, and at the latest after a function that never answers, the next try comes this soon. */
const RETRY_MS = 10_000;

/** Logs open connections in again with fresh credentials. One that fails keeps its login, and is tried again. */
export class Reauth {
  private timer: NodeJS.Timeout | undefined = undefined;
  private stopped = false;

  constructor(
    private readonly source: () => Credentials | Promise<Credentials>,
    private readonly intervalMs: number,
    private readonly logIn: (credentials: Credentials) => Promise<unknown>,
    private readonly onFailure: () => void,
  ) {
    this.schedule(intervalMs);
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  private schedule(delayMs: number): void {
    clearTimeout(this.timer);
    if (!this.stopped) this.timer = setTimeout(() => this.renew(), delayMs).unref();
  }

  private renew(): void {
    this.schedule(Math.min(this.intervalMs, RETRY_MS));
    obtain(this.source)
      .then(this.logIn)
      .then(() => this.intervalMs > RETRY_MS && this.schedule(this.intervalMs), this.onFailure);
  }
}
