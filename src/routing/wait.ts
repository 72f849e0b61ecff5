import type { TimerList } from '../base/deadlines';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import type { NodeBacklog } from '../nodes/node';
import type { Interruption, Waiter } from './backlog';
import { type Holdup, interrupted } from './errors';
import type { Receiver } from './request';

export interface WaitTerms {
  readonly command: string;
  /** It counts toward the backlog of this slot's node. */
  readonly slot?: number;
  readonly endsAtClose?: boolean;
  /** Says what it was waiting for, if that is more than its slot's node. */
  readonly holdup?: () => Holdup;
  /** Whether what it waits for is known to be down. By default a request that it waits for speaks for it. */
  readonly isUnavailable?: () => boolean;
}

/** A call's wait for anything but a reply: the slot map, a subscription, a shared read, the caller's own function. */
export class Wait implements Waiter, Receiver {
  settled = false;
  readonly size = 0;
  backlog: NodeBacklog | undefined = undefined;
  expiresAt = 0;
  timerList: TimerList<Waiter> | undefined = undefined;
  earlier: Waiter | undefined = undefined;
  later: Waiter | undefined = undefined;

  constructor(
    private readonly terms: Required<WaitTerms>,
    readonly settings: CallSettings,
    private readonly receiver: Receiver,
    private readonly index: number,
    private readonly onSettled: (wait: Wait) => void,
  ) {}

  get command(): string {
    return this.terms.command;
  }

  get endsAtClose(): boolean {
    return this.terms.endsAtClose;
  }

  isUnavailable(): boolean {
    return this.terms.isUnavailable();
  }

  resolve(value?: unknown): void {
    if (this.settle()) this.receiver.resolve(value, this.index);
  }

  reject(error: SlotwiseError): void {
    if (this.settle()) this.receiver.reject(error, this.index);
  }

  interrupt(why: Interruption): void {
    if (!this.settled) this.reject(interrupted(this, why, this.terms.holdup()));
  }

  private settle(): boolean {
    if (this.settled) return false;
    this.settled = true;
    this.onSettled(this);
    return true;
  }
}
