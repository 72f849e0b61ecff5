import { detached } from '../../base/timers';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import type { Router } from '../../routing/router';
import { Channel } from './channel';
import { Sweeper } from './sweeper';

/** What a client's exactly-once writes share, and the channel of each connection that carries any. */
export class Channels {
  /** Whether a node has shown that one script may write to many slots. */
  spanSlots = false;
  /** The slots that writes were turned away from, and until when that counts. */
  readonly moving = new Map<number, number>();
  readonly sweeper: Sweeper;
  private readonly channels = new Map<Connection, Channel>();

  constructor(readonly router: Router) {
    this.sweeper = new Sweeper(router);
    router.shutdown.whenIdle(() => {
      for (const channel of this.channels.values()) channel.abandonAll();
      this.sweeper.sweep();
    });
  }

  of(connection: Connection, node: Node): Channel {
    let channel = this.channels.get(connection);
    if (channel === undefined) {
      channel = new Channel(this, connection, node);
      this.channels.set(connection, channel);
      detached(() => void connection.ended.then(() => this.forget(connection)));
    }
    return channel;
  }

  private forget(connection: Connection): void {
    this.channels.get(connection)?.abandonAll();
    this.channels.delete(connection);
  }
}
