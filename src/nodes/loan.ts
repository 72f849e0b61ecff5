import type { SlotwiseError } from '../base/errors';
import { queueMicrotask } from '../base/timers';
import type { Connection } from '../connection/connection';
import type { Exchange } from '../connection/exchange';
import type { Borrower, Lease, Need } from './leases';
import type { Node } from './node';

/** One caller's use of one leased connection, from asking for it to giving it back. */
export class Loan implements Borrower {
  lease: Lease | undefined = undefined;
  private refusal: SlotwiseError | undefined = undefined;
  private waiting: Exchange[] = [];
  private ended = false;

  /** `onStart` is called when the lease comes, before anything is sent on it. */
  constructor(
    readonly node: Node,
    readonly need: Need,
    private readonly onStart?: (connection: Connection) => void,
  ) {
    node.borrow(this);
  }

  get failed(): boolean {
    return (this.refusal ?? this.lease?.connection.failure) !== undefined;
  }

  send(exchange: Exchange): void {
    if (this.lease) this.lease.connection.send(exchange);
    else this.waiting.push(exchange);
  }

  onLease(lease: Lease): void {
    if (this.ended) {
      this.node.leases.giveBack(this, lease);
      return;
    }
    this.lease = lease;
    this.onStart?.(lease.connection);
    for (const exchange of this.waiting.splice(0)) this.send(exchange);
  }

  onLeaseFailed(error: SlotwiseError): void {
    this.refusal = error;
    for (const exchange of this.waiting.splice(0)) exchange.onLost(error);
  }

  end(reusable: boolean): void {
    if (this.ended) return;
    this.ended = true;
    this.waiting = [];
    const { lease, node } = this;
    if (lease === undefined) {
      node.leases.withdraw(this);
      return;
    }
    // The connection may be telling an exchange of a reply or a loss at this moment.
    queueMicrotask(() => {
      if (!reusable) lease.connection.destroy();
      node.leases.giveBack(this, lease);
    });
  }
}
