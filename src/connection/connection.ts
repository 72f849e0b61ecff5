import type { Socket } from 'node:net';
import Denque from 'denque';
import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { Frame } from '../protocol/encode';
import { errorCode, type RawReply, ReplyReader, type ReplySink } from '../protocol/replies';
import { Writer } from '../protocol/writer';
import type { ConnectionSettings } from './settings';
import { connectionLost, openSocket, resetSocket, type SocketReader, socketFailure } from './socket';

/** Bytes to send, and whom to tell of the reply. */
export interface Exchange extends ReplySink {
  readonly frame: Frame;
  /** How many replies its frames earn. More than one arrive as an array. */
  readonly replies: number;
  readonly buffers: boolean;
  /** Whether `ASKING` goes just before it. */
  readonly asking: boolean;
  /** Whether the server may keep it waiting while it serves other connections. */
  readonly mayLinger: boolean;
  /** One that has settled before its turn is never written. */
  readonly settled: boolean;
  /** Set by the connection once the server may have seen it. */
  written: boolean;
  /** No reply will come on this connection. */
  onLost(error: SlotwiseError): void;
}

const ASKING: Exchange = {
  frame: new Frame('ASKING', []),
  replies: 1,
  buffers: false,
  asking: false,
  mayLinger: false,
  settled: false,
  written: true,
  onReply: () => {},
  onLost: () => {},
};

/** A flush takes no more commands past this, so that what the socket cannot take stays provably unsent. */
const BATCH_SIZE = 256 * 1024;
/** A larger value is written piecemeal, so that its progress shows. */
const WRITE_SIZE = 1024 * 1024;

/** This many commands are written without waiting for the tick's end, so the server works while more are made. */
const EARLY_FLUSH = 128;

/** How long after a reply the socket is taken to be open without a poll, and without a `PING`. */
const FRESH_MS = 50;
const STALE_MS = 30_000;

/** A reply that only trickles, or that nobody awaits any more, may hold up the others for this long. */
const LONGEST_HOLDUP_MS = 5000;
const TRICKLE_BYTES_IN_A_MS = 0.25;

const writer = new Writer();

/** One socket: it batches writes and matches replies to them in order. It never retries. */
export class Connection implements ReplySink, SocketReader {
  readonly label: string;
  /** Why it ended, once it has. */
  failure: SlotwiseError | undefined = undefined;
  /** Called once, before the exchanges are told. */
  onClose: ((error: SlotwiseError) => void) | undefined = undefined;
  /** On a subscribed connection: sees each reply first, and returns whether it was a push. */
  divert: ((reply: RawReply) => boolean) | undefined = undefined;
  /** Called once, when it next writes. */
  onNextWrite: (() => void) | undefined = undefined;
  /** Whether the other end took the TCP connection. */
  reached = false;
  /** Whether it was given up for dead. */
  abandoned = false;
  /** Changes whenever the server is seen to make progress. */
  progress = 0;

  private readonly socket: Socket;
  private readonly reader = new ReplyReader(this);
  private readonly unsent = new Denque<Exchange>();
  private readonly awaited = new Denque<Exchange>();
  /** What the socket has yet to be given of the exchanges that count as written. */
  private readonly upload = new Denque<Buffer>();
  /** Whether the last write carried one command, as it does for a lone caller. */
  private quiet = true;
  private flushDue = false;
  private finishing = false;
  private paused = false;
  private alwaysBuffers = false;
  /** By the wall clock, which runs on while a serverless function is frozen. */
  private heardAt = Date.now();
  /** When the reply under way began to arrive, or 0. */
  private begunAt = 0;
  /** While a `PING` is out to show that the socket still works. */
  private checking = false;
  private askingRefusal: Error | undefined = undefined;
  private onEnded = (): void => {};
  readonly ended = new Promise<void>((resolve) => {
    this.onEnded = resolve;
  });
  /** The replies so far to an exchange that earns several. */
  private collected: RawReply[] = [];
  private collectedWide: bigint | undefined = undefined;

  constructor(address: Address, settings: ConnectionSettings) {
    this.label = formatAddress(address);
    this.socket = openSocket(address, settings, this)
      .on('drain', () => this.onDrain())
      .on('connect', () => {
        this.reached = true;
      })
      .on('error', (cause) => this.destroy(socketFailure(this.socket, address, cause, this.progress > 0)))
      .on('end', () => this.destroy(this.lost('the server closed it')));
  }

  /** Whether nothing is queued or awaited. */
  get idle(): boolean {
    return this.awaited.isEmpty() && this.unsent.isEmpty();
  }

  /** Whether anyone still waits for an answer from it. */
  get owesReplies(): boolean {
    return [this.unsent, this.awaited].some((queue) =>
      queue.toArray().some((item) => item !== ASKING && !item.settled),
    );
  }

  /** The exchange whose reply is due next. */
  get oldest(): Exchange | undefined {
    const exchange = this.awaited.peekFront();
    return exchange === ASKING ? this.awaited.peekAt(1) : exchange;
  }

  /** Unless `eager`, nothing is written before the caller's turn ends, so it may still withdraw the exchange. */
  send(exchange: Exchange, eager = false): void {
    if (this.failure !== undefined) {
      exchange.onLost(this.failure);
      return;
    }
    if (this.unsent.push(exchange) === EARLY_FLUSH && eager) this.flush();
    else if (!this.flushDue) this.scheduleFlush();
  }

  /** From now on, bulk strings are read as bytes, in pushes too. */
  readBuffers(): void {
    this.alwaysBuffers = true;
  }

  /** Lets the process end while it is open. */
  unref(): this {
    this.socket.unref();
    return this;
  }

  /** Begins no further exchange until `resume`. */
  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    if (!this.flushDue) this.scheduleFlush();
  }

  /** Ends a connection that has gone silent, and with it whatever the kernel has yet to deliver. */
  abandon(reason: string): void {
    this.abandoned = true;
    resetSocket(this.socket);
    this.destroy(this.lost(reason));
  }

  /** Ends the connection once it is idle. */
  finish(): void {
    this.finishing = true;
    if (this.idle) this.destroy();
  }

  /** Tells the server that no more will come, and reads what it has already sent. */
  halfClose(): void {
    this.socket.end();
  }

  /** Ends the connection at once, and tells each exchange, oldest first. */
  destroy(error: SlotwiseError = this.lost('the client closed it')): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    this.upload.clear();
    this.socket.destroy();
    this.onEnded();
    this.onClose?.(error);
    for (const queue of [this.awaited, this.unsent]) {
      for (let exchange = queue.shift(); exchange; exchange = queue.shift()) exchange.onLost(error);
    }
  }

  lost(reason: string, cause?: unknown): SlotwiseError {
    return connectionLost(this.label, reason, cause);
  }

  free(): Buffer {
    return this.reader.free;
  }

  onRead(size: number): void {
    this.progress++;
    this.heardAt = Date.now();
    try {
      this.expectReply();
      this.reader.read(size);
    } catch (cause) {
      this.failOnReply(this.awaited.shift(), cause as Error);
    }
    if (this.reader.underWay > 0) this.checkReplyUnderWay();
    if (this.finishing) this.finish();
  }

  onReply(reply: RawReply, wide: bigint | undefined): void {
    this.begunAt = 0;
    if (this.failure !== undefined || this.divert?.(reply)) return;
    const exchange = this.awaited.peekFront();
    if (exchange === undefined) {
      const said = reply instanceof Error ? `the server said "${reply.message}"` : 'a reply came unasked';
      this.destroy(this.lost(said));
    } else if (exchange.replies === 1) {
      this.complete(exchange, reply, wide);
    } else {
      const replies = this.collected;
      const firstWide = this.collectedWide ?? wide;
      const whole = replies.push(reply) === exchange.replies;
      this.collectedWide = whole ? undefined : firstWide;
      if (!whole) return;
      this.collected = [];
      this.complete(exchange, replies, firstWide);
    }
  }

  private complete(exchange: Exchange, reply: RawReply, wide: bigint | undefined): void {
    this.awaited.shift();
    this.expectReply();
    try {
      if (exchange === ASKING)
        this.askingRefusal = reply instanceof Error && errorCode(reply) === 'NOPERM' ? reply : undefined;
      // Without the permission to ask, the command is sent back and forth until its deadline.
      else if (this.askingRefusal !== undefined && exchange.asking)
        exchange.onReply(exchange.replies === 1 && reply instanceof Error ? this.askingRefusal : reply, wide);
      else exchange.onReply(reply, wide);
    } catch (cause) {
      this.failOnReply(exchange, cause as Error);
    }
  }

  /** After a reply that makes no sense, no later one can be trusted. Their exchanges are merely lost. */
  private failOnReply(culprit: Exchange | undefined, cause: Error): void {
    const message = `${this.label} sent what cannot be read as a reply: ${cause.message}.`;
    const error = new SlotwiseError('PROTOCOL', message, { outcome: 'unknown', node: this.label, cause });
    this.destroy(this.lost('it carried a reply that cannot be read', error));
    culprit?.onLost(error);
  }

  /** A length that was a lie swallows every later reply, and that looks like progress. */
  private checkReplyUnderWay(): void {
    this.begunAt ||= this.heardAt;
    const ms = this.heardAt - this.begunAt;
    if (ms <= LONGEST_HOLDUP_MS) return;
    if (this.oldest?.settled || this.reader.underWay < ms * TRICKLE_BYTES_IN_A_MS)
      this.destroy(this.lost('a reply did not come to an end'));
  }

  private expectReply(): void {
    this.reader.buffers = this.alwaysBuffers || this.awaited.peekFront()?.buffers === true;
  }

  private onDrain(): void {
    if (!this.upload.isEmpty()) this.progress++;
    if (!this.flushDue) this.scheduleFlush();
  }

  /**
   * Waiting for the other sockets to be read gathers larger writes. A lone caller has nothing to gain by it,
   * unless it has been away for long enough that the socket may have news of being closed.
   */
  private scheduleFlush(): void {
    this.flushDue = true;
    if (this.quiet && this.awaited.isEmpty() && Date.now() - this.heardAt < FRESH_MS)
      process.nextTick(this.onFlushDue);
    else setImmediate(this.onFlushDue);
  }

  private readonly onFlushDue = (): void => {
    this.flushDue = false;
    this.flush();
  };

  private flush(): void {
    const { socket, unsent, upload } = this;
    if (this.failure !== undefined || socket.writableNeedDrain) return;
    if (this.isStale && !unsent.isEmpty()) this.check();
    else if (upload.isEmpty() && !this.paused && !this.checking) this.encode(unsent);
    for (let room = WRITE_SIZE; room > 0 && !upload.isEmpty(); ) {
      const chunk = upload.shift() as Buffer;
      if (chunk.length > WRITE_SIZE) upload.unshift(chunk.subarray(WRITE_SIZE));
      if (!upload.isEmpty() && socket.writableCorked === 0) socket.cork();
      socket.write(chunk.length > WRITE_SIZE ? chunk.subarray(0, WRITE_SIZE) : chunk);
      room -= chunk.length;
    }
    socket.uncork();
    writer.release(upload.isEmpty() && socket.writableLength === 0);
    if (this.finishing) this.finish();
    const hasMore = !upload.isEmpty() || (!unsent.isEmpty() && !this.paused && !this.checking);
    if (hasMore && !socket.writableNeedDrain && !this.flushDue) this.scheduleFlush();
  }

  private get isStale(): boolean {
    return this.awaited.isEmpty() && this.progress > 0 && Date.now() - this.heardAt > STALE_MS;
  }

  /** A socket that has long been idle may have died unnoticed. Better to lose a `PING` to that than a write. */
  private check(): void {
    this.checking = true;
    const onReply = (): void => {
      this.checking = false;
      if (!this.flushDue) this.scheduleFlush();
    };
    this.encode(new Denque([{ ...ASKING, frame: new Frame('PING', []), onReply }]));
  }

  private encode(unsent: Denque<Exchange>): void {
    const { awaited } = this;
    if (!unsent.isEmpty()) this.quiet = unsent.length === 1;
    while (writer.size < BATCH_SIZE) {
      const exchange = unsent.shift();
      if (exchange === undefined) break;
      if (exchange.settled) continue;
      if (exchange.asking) {
        writer.add(ASKING.frame);
        awaited.push(ASKING);
      }
      writer.add(exchange.frame);
      awaited.push(exchange);
      exchange.written = true;
    }
    for (const chunk of writer.take()) this.upload.push(chunk);
    const { onNextWrite } = this;
    this.onNextWrite = undefined;
    onNextWrite?.();
  }
}
