import type { SlotwiseError } from '../base/errors';
import { queueMicrotask } from '../base/timers';
import type { Connection } from '../connection/connection';
import type { Node } from './node';
import type { PooledConnection, Priority } from './pool';

interface Sendable {
  sendOn(connection: Connection): void;
  onLost(error: SlotwiseError): void;
}

type BeforeSend = (connection: Connection) => unknown;

/** One caller's use of one pooled connection, from its dialling to its return. */
export class Lease {
  pooled: PooledConnection | undefined = undefined;
  private failure: SlotwiseError | undefined = undefined;
  private waiting: [Sendable, BeforeSend | undefined][] = [];
  private ended = false;

  /** The node's pool must have room for it. */
  constructor(
    readonly node: Node,
    readonly priority: Priority,
  ) {
    node.lend(this);
  }

  get failed(): boolean {
    return (this.failure ?? this.pooled?.connection.failure) !== undefined;
  }

  send(command: Sendable, beforeSend?: BeforeSend): void {
    if (this.pooled === undefined) {
      this.waiting.push([command, beforeSend]);
      return;
    }
    beforeSend?.(this.pooled.connection);
    command.sendOn(this.pooled.connection);
  }

  onConnected(pooled: PooledConnection): void {
    if (this.ended) {
      this.node.pool.release(this, pooled);
      return;
    }
    this.pooled = pooled;
    for (const [command, beforeSend] of this.waiting.splice(0)) this.send(command, beforeSend);
  }

  onFailed(error: SlotwiseError): void {
    this.failure = error;
    for (const [command] of this.waiting.splice(0)) command.onLost(error);
  }

  end(reusable: boolean): void {
    const { pooled, node, ended } = this;
    this.ended = true;
    this.waiting = [];
    if (ended || pooled === undefined) return;
    // The connection may be telling a command of a reply or a loss at this moment.
    queueMicrotask(() => {
      if (!reusable) pooled.connection.destroy();
      node.pool.release(this, pooled);
    });
  }
}
