import type { SlotwiseError } from '../base/errors';
import { queueMicrotask } from '../base/timers';
import type { Connection } from '../connection/connection';
import type { PendingCommand } from '../connection/matcher';
import type { Node } from './node';
import type { Borrower, PooledConnection, Priority } from './pool';

/** One caller's use of one leased connection, from asking for it to giving it back. */
export class Lease implements Borrower {
  pooled: PooledConnection | undefined = undefined;
  private refusal: SlotwiseError | undefined = undefined;
  private waiting: PendingCommand[] = [];
  private ended = false;

  /** `onStart` is called when the lease comes, before anything is sent on it. */
  constructor(
    readonly node: Node,
    readonly priority: Priority,
    private readonly onStart?: (connection: Connection) => void,
  ) {
    node.borrow(this);
  }

  get failed(): boolean {
    return (this.refusal ?? this.pooled?.connection.failure) !== undefined;
  }

  send(command: PendingCommand): void {
    if (this.pooled) this.pooled.connection.send(command);
    else this.waiting.push(command);
  }

  onLease(lease: PooledConnection): void {
    if (this.ended) {
      this.node.leases.giveBack(this, lease);
      return;
    }
    this.pooled = lease;
    this.onStart?.(lease.connection);
    for (const command of this.waiting.splice(0)) this.send(command);
  }

  onLeaseFailed(error: SlotwiseError): void {
    this.refusal = error;
    for (const command of this.waiting.splice(0)) command.onLost(error);
  }

  end(reusable: boolean): void {
    if (this.ended) return;
    this.ended = true;
    this.waiting = [];
    const { pooled, node } = this;
    if (pooled === undefined) {
      node.leases.withdraw(this);
      return;
    }
    // The connection may be telling an command of a reply or a loss at this moment.
    queueMicrotask(() => {
      if (!reusable) pooled.connection.destroy();
      node.leases.giveBack(this, pooled);
    });
  }
}
