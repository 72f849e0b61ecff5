import { backoffMs } from '../base/backoff';
import type { SlotwiseError } from '../base/errors';
import { SilenceTimer } from '../base/stalls';
import { setImmediate } from '../base/timers';
import { isText, unexpectedReply } from '../commands/replies';
import { allowingFor } from '../connection/congestion';
import { type Connection, sendDirect } from '../connection/connection';
import type { Node, NodeContext } from '../nodes/node';
import { PushConnection, type PushListener } from '../nodes/push-connection';
import type { Field } from '../protocol/encode';
import type { RawReply } from '../protocol/reader';
import { cacheTime } from './clock';

/** How long the first read from a node waits for tracking, before it goes uncached. */
const FIRST_DIAL_MS = 250;
/** How long after its last check a tracking is trusted. It lapses only if the process stalls or is frozen. */
const TRUST_MS = 600;
/** How long a `PING` may be on its way before the invalidations ahead of it count as late. */
const LAG_MS = 400;
/** How long reads go uncached after the server has refused to track them. */
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 60_000;
/** With this much in one turn, the socket may have been full, and the server may be holding more. */
const BACKLOG_BYTES = 16 * 1024;
/** What an invalidation takes besides its key. */
const MESSAGE_BYTES = 40;

/** A period in which a node tells a connection of every change to what was read on it. */
export class Tracking {
  checkedAt = cacheTime();
  trustedUntil = this.checkedAt + TRUST_MS;
  /** When the `PING` that is on its way was sent. */
  pingedAt: number | undefined = undefined;
  /** Set while invalidations may be on their way that no poll would find: how many more `PING`s must be answered. */
  pingsOwed = 0;
  /** Why the latest reply could not be stored, if the server would not say when its key expires. */
  refusal: string | undefined = undefined;

  constructor(readonly connection: Connection) {}
}

/** Keeps the connection for one node's tracked reads and their invalidations, and knows since when none can have been missed. */
export class Tracker implements PushListener {
  /** Until its first attempt to connect has ended, one way or the other. */
  starting: Promise<void> | undefined;
  /** Set while reads on its connection are tracked. */
  tracking: Tracking | undefined = undefined;
  /** The server's reason for not tracking them. */
  refusal: string | undefined = undefined;
  private readonly pushConnection: PushConnection;
  /** The connection on which tracking has been asked for, and whether it is on. */
  private asked: { connection: Connection; isOn: boolean } | undefined = undefined;
  private refusals = 0;
  private retryAt = 0;
  private bytesThisTurn = 0;
  private onStarted = (): void => {};

  constructor(
    private readonly node: Node,
    private readonly context: NodeContext,
    private readonly invalidate: (keys: Field[] | null) => void,
  ) {
    this.pushConnection = new PushConnection(node.address, context, this);
    this.starting = new Promise((resolve) => {
      const timer = new SilenceTimer(allowingFor(4, node.roundTripMs, FIRST_DIAL_MS), () => this.onStarted());
      this.onStarted = () => {
        timer.cancel();
        this.starting = undefined;
        resolve();
      };
    });
    this.pushConnection.keepAlive();
  }

  /** Why reads from its node go uncached, if they do. */
  get bypassReason(): string | undefined {
    return this.tracking ? this.tracking.refusal : (this.refusal ?? this.pushConnection.failure?.message);
  }

  /** The server stops tracking when the connection ends, which silence may hide. So it is kept talking. */
  check(): void {
    const { tracking } = this;
    const time = cacheTime();
    if (tracking === undefined) {
      if (time < this.retryAt) return;
      if (this.refusal !== undefined && this.asked?.connection.speaksResp3 === false)
        this.asked.connection.destroy();
      this.pushConnection.keepAlive();
      if (this.pushConnection.working) this.onConnectionChange();
      return;
    }
    const lagMs = allowingFor(2, tracking.connection.congestion.roundTripMs, LAG_MS);
    if (time >= tracking.checkedAt + TRUST_MS || time > (tracking.pingedAt ?? time) + lagMs)
      this.suspend(tracking);
    tracking.checkedAt = time;
    if (tracking.pingsOwed === 0) tracking.trustedUntil = time + TRUST_MS;
    this.ping(tracking);
  }

  close(): void {
    this.end();
    this.onStarted();
    this.pushConnection.close();
  }

  onConnectionChange(): void {
    const { connection, working } = this.pushConnection;
    if (connection === undefined || !working) {
      this.end();
      this.onStarted();
      // The shared connection takes over the reads that cannot be what keeps the node busy.
      connection?.withdraw(
        ({ written, spec }) => !written || spec?.fast === true,
        connection.lost('it is not answering'),
      );
      if (this.pushConnection.isFailing) this.context.onNodeLost(this.node);
    } else if (this.asked?.connection !== connection || (this.refusal && cacheTime() >= this.retryAt)) {
      void this.turnOn(connection);
    } else if (this.asked.isOn) this.tracking ??= new Tracking(connection);
  }

  onPush(reply: RawReply, connection: Connection): boolean {
    if (!connection.reader.isPush) return false;
    const [type, keys] = reply as RawReply[];
    if (String(type) !== 'invalidate') return true;
    if (keys !== null && !(Array.isArray(keys) && keys.every(isText)))
      throw unexpectedReply('CLIENT TRACKING');
    this.invalidate(keys);
    this.count(keys ?? []);
    return true;
  }

  private async turnOn(connection: Connection): Promise<void> {
    const asked = { connection, isOn: false };
    this.asked = asked;
    connection.reader.alwaysBuffers = 'in pushes';
    this.retryAt = Infinity;
    const refusal = connection.speaksResp3
      ? await sendDirect(connection, ['CLIENT', 'TRACKING', 'ON']).then(
          () => undefined,
          ({ message }: SlotwiseError) => `${connection.label} refused CLIENT TRACKING: ${message}`,
        )
      : `${connection.label} refused HELLO 3, and tracking needs RESP3`;
    if (this.asked !== asked) return;
    this.retryAt = 0;
    if (connection.failure !== undefined) return;
    asked.isOn = refusal === undefined;
    this.refusal = refusal;
    if (asked.isOn) this.onConnectionChange();
    else this.retryAt = cacheTime() + backoffMs(this.refusals++, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    this.onStarted();
  }

  private count(keys: Field[]): void {
    if (this.bytesThisTurn === 0) {
      setImmediate(() => {
        this.bytesThisTurn = 0;
      });
    }
    this.bytesThisTurn += keys.reduce((bytes, key) => bytes + key.length, MESSAGE_BYTES);
    if (this.bytesThisTurn >= BACKLOG_BYTES && this.tracking) this.suspend(this.tracking);
  }

  /** Nothing is served until a `PING` that is sent after now has been answered, as that comes after what is held up. */
  private suspend(tracking: Tracking): void {
    tracking.trustedUntil = 0;
    tracking.pingsOwed = tracking.pingedAt === undefined ? 1 : 2;
    this.ping(tracking);
  }

  private ping(tracking: Tracking): void {
    if (tracking.pingedAt !== undefined) return;
    tracking.pingedAt = cacheTime();
    const onAnswer = (): void => {
      tracking.pingedAt = undefined;
      if (this.tracking !== tracking || tracking.pingsOwed === 0) return;
      if (--tracking.pingsOwed > 0) this.ping(tracking);
      else tracking.trustedUntil = tracking.checkedAt + TRUST_MS;
    };
    sendDirect(tracking.connection, ['PING']).then(onAnswer, onAnswer);
  }

  private end(): void {
    if (this.tracking) this.tracking.trustedUntil = 0;
    this.tracking = undefined;
  }
}
