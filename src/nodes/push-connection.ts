import type { Address } from '../base/address';
import type { SlotwiseError } from '../base/errors';
import { Events } from '../base/events';
import type { Connection } from '../connection/connection';
import { errorCode, type RawReply } from '../protocol/reader';
import { Node, type NodeContext } from './node';

export interface PushListener {
  /** Returns whether the reply is one that nothing asked for, and so has been dealt with. */
  onPush(reply: RawReply, connection: Connection): boolean;
  /** It has a new connection, has lost one, or has fallen silent or been heard again. */
  onConnectionChange(error: SlotwiseError | undefined): void;
}

/** A connection of its own on which a server pushes messages. It dials, backs off and notices silence as a node does. */
export class PushConnection {
  /** From its handshake to its end, silent or not. */
  connection: Connection | undefined = undefined;
  private readonly node: Node;
  private cut: SlotwiseError | undefined = undefined;

  constructor(
    address: Address,
    private readonly context: NodeContext,
    owner: PushListener,
  ) {
    const onNodeChange = ({ open }: Node, error?: SlotwiseError): void => {
      if (this.connection?.failure) {
        this.cut = this.connection.failure;
        this.connection = undefined;
      }
      if (open && open !== this.connection) {
        this.connection = open;
        open.onPush = (reply) => endIfLoggedOut(open, reply) || owner.onPush(reply, open);
      }
      owner.onConnectionChange(error);
    };
    this.node = new Node(address, {
      ...context,
      carriesNoWrites: true,
      events: new Events(),
      onNodeChange,
      onNodeLost: () => {},
    });
    const { label } = this.node;
    context.pushConnections.set(
      label,
      (context.pushConnections.get(label) ?? new Set<Node>()).add(this.node),
    );
  }

  /** Why it is not working, if it has been tried. */
  get failure(): SlotwiseError | undefined {
    return this.node.failure;
  }

  /** Whether there is more wrong than a lost connection that has not been dialled again. */
  get isFailing(): boolean {
    return this.failure !== undefined && this.failure !== this.cut;
  }

  get isDown(): boolean {
    return this.node.isDown;
  }

  /** Whether a dial has yet to work or to fail, as one to a far node does for a while. */
  get isDialling(): boolean {
    return this.connection === undefined && this.node.busy;
  }

  get working(): boolean {
    return this.node.open !== undefined;
  }

  /** Dials if it must. Otherwise makes sure that a reply is due, since only then does silence mean anything. */
  keepAlive(): void {
    this.node.connect();
    this.node.ping();
  }

  close(): void {
    const { node } = this;
    const { pushConnections } = this.context;
    pushConnections.get(node.label)?.delete(node);
    if (pushConnections.get(node.label)?.size === 0) pushConnections.delete(node.label);
    node.close();
  }
}

/** A connection whose login has lapsed may be told nothing more. Its successor logs in, or shows why it cannot. */
function endIfLoggedOut(connection: Connection, reply: RawReply): boolean {
  if (!(reply instanceof Error) || errorCode(reply) !== 'NOAUTH') return false;
  connection.destroy(connection.lost('its login has lapsed'));
  return true;
}
