import type { SlotwiseError } from '../base/errors';
import type { Node, NodeContext } from './node';
import { recall } from './unblock';

/** Which server a node's address leads to. That can change, and every connection to the address must then follow. */
export class Endpoint {
  /** The id of the server that the latest shared connection reached, if it said. */
  private serverId: string | undefined = undefined;
  /** From a sign that the address leads to another server, until a new connection shows where it does. */
  private mayHaveMoved = false;

  constructor(
    private readonly node: Node,
    private readonly context: NodeContext,
  ) {}

  /** The address may now lead to another server, which only new connections reach. */
  reconnect(): void {
    this.mayHaveMoved = true;
    this.node.renewConnections();
    this.connectIfMoved();
  }

  /** Reconnects if the node is connected to any server but these, which the map has at its address. */
  expect(ids: ReadonlySet<string>, haveChanged: boolean): void {
    const isAstray = ({ open, endpoint: { serverId } }: Node): boolean =>
      open !== undefined && (serverId === undefined ? haveChanged : !ids.has(serverId));
    if (isAstray(this.node)) void this.recallBlocked().then(() => this.reconnect());
    else if (this.companions.some(isAstray)) this.reconnect();
  }

  /** For a connection that was made before there was a map to check its server against. */
  async identify(): Promise<void> {
    await this.node.dialling;
    const { open } = this.node;
    if (open === undefined || this.serverId !== undefined) return;
    try {
      const serverId = await this.context.connection.identify?.(open);
      if (open.failure === undefined) this.serverId = serverId;
    } catch (error) {
      open.destroy(error as SlotwiseError);
    }
  }

  /** A server that does not know that it has been replaced keeps its blocked commands waiting. */
  async recallBlocked(): Promise<void> {
    const { serverId } = this;
    const { open, madePool: pool } = this.node;
    if (!open || !pool || serverId === undefined) return;
    pool.expire();
    await Promise.all(pool.blocked.map((pooled) => recall(pooled, open, serverId)));
  }

  /** Ending a subscriber's connection loses messages, so the shared one finds out first whether that is needed. */
  connectIfMoved(): void {
    if (this.mayHaveMoved && this.companions.length > 0) this.node.connect();
  }

  /** Ends the connections that reached another server than the shared one just has. */
  onReached(serverId: string | undefined): void {
    const isElsewhere = (other: string | undefined): boolean =>
      other === undefined || serverId === undefined ? this.mayHaveMoved : other !== serverId;
    this.node.madePool?.retire(isElsewhere);
    for (const { open } of this.companions.filter(({ endpoint }) => isElsewhere(endpoint.serverId)))
      open?.destroy(open.lost('its address now leads to another server'));
    this.serverId = serverId;
    this.mayHaveMoved = false;
  }

  /** The other lasting connections to the address. They go where the shared one does. */
  get companions(): Node[] {
    const { isReader, carriesNoWrites, label, madeReader } = this.node;
    if (isReader || carriesNoWrites) return [];
    const pushConnections = this.context.pushConnections.get(label) ?? [];
    return madeReader ? [madeReader, ...pushConnections] : [...pushConnections];
  }
}
