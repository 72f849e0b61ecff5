import type { Request } from './request';

/** Marks a request that was planned on a guess, for a command that the server must be asked about. */
export interface Provisional {
  /** Never rejects. */
  lookUp(): Promise<unknown>;
  /** The request to send in its place, or nothing if the call is answered in another way. */
  replan(): Request | undefined;
}

/** Until a command's keys are known, any later request might share one. So all wait behind it, for one round trip. */
export class Gate {
  closed = false;
  private lookups = 0;
  private held = new Set<Request>();

  constructor(private readonly pass: (request: Request) => void) {}

  get occupied(): boolean {
    return this.held.size > 0;
  }

  add(request: Request): void {
    this.held.add(request);
    if (request.provisional === undefined) return;
    this.closed = true;
    this.lookups++;
    void request.provisional.lookUp().then(() => {
      if (--this.lookups === 0) this.open();
    });
  }

  remove(request: Request): void {
    this.held.delete(request);
  }

  private open(): void {
    const { held } = this;
    this.held = new Set();
    this.closed = false;
    for (const request of held) if (!request.settled) this.pass(request);
  }
}
