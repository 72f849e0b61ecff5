import { SilenceTimer } from '../base/stalls';
import { setImmediate, setTimeout } from '../base/timers';
import { isText, unexpectedReply } from '../commands/replies';
import type { Connection } from '../connection/connection';
import { sendDirect } from '../connection/connection';
import type { Node, NodeContext } from '../nodes/node';
import { PushConnection, type PushListener } from '../nodes/push-connection';
import type { Field } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { cacheTime } from './clock';

/** How long the first read from a node waits for tracking, before it goes uncached. */
const FIRST_DIAL_MS = 250;
/** How long after its last check a tracking is trusted. It lapses only if the process stalls or is frozen. */
const TRUST_MS = 600;
/** How long reads go uncached after the server has refused to track them. */
const RETRY_MS = 500;
/** With this much in one turn, the socket may have been full, and the server may be holding more. */
const BACKLOG_BYTES = 16 * 1024;
/** What an invalidation takes besides its key. */
const MESSAGE_BYTES = 50;

/** A period in which a node tells one connection of changes to what was read on another. */
export class Tracking {
  checkedAt = cacheTime();
  trustedUntil = this.checkedAt + TRUST_MS;
  /** How often it has been suspended since it was last confirmed. */
  suspensions = 0;

  constructor(
    readonly node: Node,
    readonly reads: Connection,
  ) {}
}

/** Keeps one node's invalidations coming, and knows since when none can have been missed. */
export class Tracker implements PushListener {
  /** Until its first attempt to connect has ended, one way or the other. */
  starting: Promise<void> | undefined;
  private readonly pushConnection: PushConnection;
  /** The connection that is subscribed to invalidations, and the server's id for it. */
  private listening: { connection: Connection; id: number | undefined } | undefined = undefined;
  private tracking: Tracking | undefined = undefined;
  private retryAt = 0;
  private bytesThisTurn = 0;
  private onStarted = (): void => {};

  constructor(
    private readonly node: Node,
    context: NodeContext,
    private readonly invalidate: (keys: Field[] | null) => void,
  ) {
    this.pushConnection = new PushConnection(node.address, context, this);
    this.starting = new Promise((resolve) => {
      const timer = new SilenceTimer(FIRST_DIAL_MS, () => this.onStarted());
      this.onStarted = () => {
        timer.cancel();
        this.starting = undefined;
        resolve();
      };
    });
    this.pushConnection.keepAlive();
  }

  /** The tracking that will cover a read about to be sent on this connection, if there can be one. */
  cover(reads: Connection): Tracking | undefined {
    const id = this.listening?.id;
    if (id === undefined || !this.pushConnection.working) return undefined;
    if (this.tracking?.reads !== reads) {
      this.end();
      if (cacheTime() < this.retryAt) return undefined;
      const tracking = new Tracking(this.node, reads);
      this.tracking = tracking;
      sendDirect(reads, ['CLIENT', 'TRACKING', 'OFF']).catch(() => {});
      sendDirect(reads, ['CLIENT', 'TRACKING', 'ON', 'REDIRECT', id, 'OPTIN']).catch(() => {
        if (this.tracking !== tracking) return;
        this.end();
        if (reads.failure === undefined) this.retryAt = cacheTime() + RETRY_MS;
      });
    }
    return this.tracking;
  }

  /** The server stops tracking when either connection ends, which silence may hide. So both are kept talking. */
  check(): void {
    const { tracking, node } = this;
    this.pushConnection.keepAlive();
    if (tracking === undefined) return;
    if (node.open !== tracking.reads) this.end();
    else {
      const time = cacheTime();
      if (time >= tracking.checkedAt + TRUST_MS) void this.suspend(tracking);
      tracking.checkedAt = time;
      if (tracking.suspensions === 0) tracking.trustedUntil = time + TRUST_MS;
      node.ping();
    }
  }

  close(): void {
    this.end();
    this.onStarted();
    this.pushConnection.close();
  }

  onConnectionChange(): void {
    const { connection, working } = this.pushConnection;
    if (!working) {
      this.end();
      this.onStarted();
    }
    if (connection === this.listening?.connection) return;
    this.listening = connection && { connection, id: undefined };
    if (this.listening) void this.listen(this.listening);
  }

  onPush(reply: RawReply): boolean {
    if (!Array.isArray(reply) || String(reply[0]) !== 'message') return false;
    // Anyone can publish on this channel; the server's own messages are lists, or nil for a flush.
    const keys = reply[2];
    if (keys === null || (Array.isArray(keys) && keys.every(isText))) this.invalidate(keys);
    else if (!isText(keys)) throw unexpectedReply('CLIENT TRACKING');
    this.count([keys ?? []].flat() as Field[]);
    return true;
  }

  private count(keys: Field[]): void {
    if (this.bytesThisTurn === 0) {
      setImmediate(() => {
        this.bytesThisTurn = 0;
      });
    }
    this.bytesThisTurn += keys.reduce((bytes, key) => bytes + key.length, MESSAGE_BYTES);
    if (this.bytesThisTurn >= BACKLOG_BYTES && this.tracking) void this.suspend(this.tracking);
  }

  /**
   * Invalidations may be on their way that no poll would find. Nothing is served until both connections
   * have answered a `PING`, which comes after them.
   */
  private async suspend(tracking: Tracking): Promise<void> {
    tracking.trustedUntil = 0;
    if (++tracking.suspensions > 1) return;
    for (let covered = 0; covered < tracking.suspensions; ) {
      covered = tracking.suspensions;
      const connections = [tracking.reads, this.listening?.connection];
      await Promise.allSettled(
        connections.map((connection) => connection && sendDirect(connection, ['PING'])),
      );
      if (this.tracking !== tracking) return;
    }
    tracking.suspensions = 0;
    tracking.trustedUntil = tracking.checkedAt + TRUST_MS;
  }

  private async listen(listening: { connection: Connection; id: number | undefined }): Promise<void> {
    const { connection } = listening;
    connection.readBuffers();
    try {
      const id = await sendDirect(connection, ['CLIENT', 'ID']);
      const confirmation = await sendDirect(connection, ['SUBSCRIBE', '__redis__:invalidate']);
      if (typeof id !== 'number' || !Array.isArray(confirmation)) throw unexpectedReply('SUBSCRIBE');
      listening.id = id;
    } catch {
      // Reads go uncached meanwhile.
      setTimeout(
        () => this.listening === listening && !connection.failure && this.listen(listening),
        RETRY_MS,
      ).unref();
    }
    this.onStarted();
  }

  private end(): void {
    if (this.tracking) this.tracking.trustedUntil = 0;
    this.tracking = undefined;
  }
}
