import type { Socket } from 'node:net';
import Denque from 'denque';
import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { nextTick, preciseNow, setImmediate, setTimeout } from '../base/timers';
import { type Argument, type Field, Frame, toFields } from '../protocol/encode';
import { type RawReply, type Reply, serverError } from '../protocol/reader';
import { Writer } from '../protocol/writer';
import { CongestionControl } from './congestion';
import { ASKING, Matcher, type PendingCommand } from './matcher';
import {
  ConnectionError,
  type ConnectionSettings,
  openSocket,
  resetSocket,
  type SocketReader,
  socketFailure,
} from './socket';

/** A flush takes no more commands past this, so that what the socket cannot take stays provably unsent. */
const BATCH_SIZE = 256 * 1024;
/** A larger value is written piecemeal, so that its progress shows. */
const WRITE_SIZE = 1024 * 1024;

/** This many commands are written without waiting for the tick's end, so the server works while more are made. */
const EARLY_FLUSH = 160;

/** How long after a reply the socket is taken to be open without a poll, and without a `PING`. */
const FRESH_MS = 50;
const STALE_MS = 30_000;

/** How often a congested connection looks whether it may write more. */
const PACE_MS = 5;

const MOST_SEARCHED = 2000;

const writer = new Writer();

/** One socket: it batches writes, and has `Matcher` give out the replies. It never retries. */
export class Connection implements SocketReader {
  readonly label: string;
  /** Why it ended, once it has. */
  failure: SlotwiseError | undefined = undefined;
  /** Called once, before the commands are told. */
  onClose: ((error: SlotwiseError) => void) | undefined = undefined;
  /** On a push connection: sees each reply first, and returns whether it was a push. */
  onPush: ((reply: RawReply) => boolean) | undefined = undefined;
  /** Called once, when it next writes. */
  onNextWrite: (() => void) | undefined = undefined;
  /** Whether the other end took the TCP connection. */
  reached = false;
  speaksResp3 = false;
  /** Whether it was given up for dead. */
  abandoned = false;
  /** Changes whenever the server is seen to make progress. */
  progress = 0;
  readonly congestion = new CongestionControl();

  private readonly socket: Socket;
  private readonly matcher = new Matcher(this);
  readonly reader = this.matcher.reader;
  private readonly unsent = new Denque<PendingCommand>();
  private readonly awaited = this.matcher.awaited;
  /** What the socket has yet to be given of the commands that count as written. */
  private readonly upload = new Denque<Buffer>();
  /** Whether the last write carried one command, as it does for a lone caller. */
  private quiet = true;
  private flushDue = false;
  private finishing = false;
  private paused = false;
  /** Whether the next command has to wait for replies, or for the link to take those before it. */
  private throttled = false;
  private pacer: NodeJS.Timeout | undefined = undefined;
  /** By the wall clock, which runs on while a serverless function is frozen. */
  private heardAt = Date.now();
  /** While a `PING` is out to show that the socket still works, and how far away the node is. */
  private checking = false;
  private onEnded = (): void => {};
  readonly ended = new Promise<void>((resolve) => {
    this.onEnded = resolve;
  });

  constructor(address: Address, settings: ConnectionSettings) {
    this.label = formatAddress(address);
    this.socket = openSocket(address, settings, this)
      .on('drain', () => this.onDrain())
      .on('connect', () => {
        this.reached = true;
      })
      .on('error', (cause) => this.destroy(socketFailure(this.socket, address, cause, this.progress > 0)))
      .on('end', () => this.destroy(new ConnectionError(this.label, 'the server closed it', 'hung-up')));
  }

  /** The address that the host's name led to. */
  get ip(): string | undefined {
    return this.socket.remoteAddress;
  }

  /** Whether nothing is queued or awaited. */
  get idle(): boolean {
    const { unsent } = this;
    while (unsent.peekFront()?.settled) unsent.shift();
    return this.awaited.isEmpty() && unsent.isEmpty();
  }

  /** Whether anyone still waits for an answer from it. */
  get owesReplies(): boolean {
    return [this.unsent, this.awaited].some((queue) =>
      queue.toArray().some((item) => item !== ASKING && !item.settled),
    );
  }

  /** Whether ending it would leave no write in doubt. */
  get awaitsOnlyReads(): boolean {
    return this.awaited.toArray().every(({ spec }) => spec?.retryable ?? true);
  }

  /** The command whose reply is due next. */
  get oldest(): PendingCommand | undefined {
    return this.matcher.oldest;
  }

  /** Whether a command that it has yet to answer passes the test. Unknown if there are too many to look through. */
  carries(test: (command: PendingCommand) => boolean): boolean | undefined {
    const { awaited, unsent } = this;
    if (awaited.length + unsent.length > MOST_SEARCHED) return undefined;
    for (const queue of [awaited, unsent])
      for (let i = 0; i < queue.length; i++) if (test(queue.peekAt(i) as PendingCommand)) return true;
    return false;
  }

  /** The command that was sent last, unless it has been written. */
  get newest(): PendingCommand | undefined {
    return this.unsent.peekBack();
  }

  /** A key of the oldest command that awaits its reply and has one. */
  get awaitedKey(): Field | undefined {
    return [this.awaited.toArray().find(({ keys }) => keys !== undefined)?.keys].flat()[0];
  }

  /** Resolves once the other end takes the TCP connection, if it ever does. */
  whenReached(): Promise<void> {
    return new Promise((resolve) => (this.reached ? resolve() : this.socket.once('connect', resolve)));
  }

  /** Unless `eager`, nothing is written before the caller's turn ends, so it may still withdraw the command. */
  send(command: PendingCommand, eager = false): void {
    if (this.failure !== undefined) {
      command.onLost(this.failure);
      return;
    }
    if (this.unsent.push(command) === EARLY_FLUSH && eager) this.flushEarly();
    else if (!this.flushDue && !this.throttled) this.scheduleFlush();
  }

  /** Writes now, without waiting for the caller's turn to end. */
  flushEarly(): void {
    this.flush(true);
  }

  /** Lets the process end while it is open. */
  unref(): this {
    this.socket.unref();
    return this;
  }

  /** Begins no further command until `resume`. */
  pause(): void {
    this.paused = true;
  }

  resume(): void {
    this.paused = false;
    if (!this.flushDue) this.scheduleFlush();
  }

  /** Tells these commands that no reply will come here. Any that does come is dropped. */
  withdraw(isWithdrawn: (command: PendingCommand) => boolean, error: SlotwiseError): void {
    const withdrawn: PendingCommand[] = [];
    for (const queue of [this.awaited, this.unsent]) {
      for (let left = queue.length; left > 0; left--) {
        const command = queue.shift() as PendingCommand;
        const { settled, replies, fenced } = command;
        const stays = settled || command.spec === undefined || !isWithdrawn(command);
        queue.push(stays ? command : { ...ASKING, settled: true, replies, fenced });
        if (!stays) withdrawn.push(command);
      }
    }
    for (const command of withdrawn) command.onLost(error);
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

  /** Ends the connection at once, and tells each command, oldest first. */
  destroy(error: SlotwiseError = this.lost('the client closed it')): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    // Until its stack is first read, an error holds its frames, and through them a caller's async context.
    void error.stack;
    this.upload.clear();
    this.socket.destroy();
    this.onEnded();
    this.onClose?.(error);
    for (const queue of [this.awaited, this.unsent]) {
      for (let command = queue.shift(); command; command = queue.shift()) command.onLost(error);
    }
  }

  lost(reason: string, cause?: unknown): SlotwiseError {
    return new ConnectionError(this.label, reason, 'other', cause);
  }

  unreadable(cause: Error): SlotwiseError {
    const message = `${this.label} sent what cannot be read as a reply: ${cause.message}.`;
    return new SlotwiseError('PROTOCOL', message, { outcome: 'unknown', node: this.label, cause });
  }

  free(): Buffer {
    return this.reader.free;
  }

  onRead(size: number): void {
    this.progress++;
    this.heardAt = Date.now();
    this.matcher.read(size, this.heardAt);
    this.congestion.afterReplies(this.awaited.length);
    if (this.throttled && !this.flushDue) this.scheduleFlush();
    if (this.finishing) this.finish();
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
      nextTick(this.onFlushDue);
    else setImmediate(this.onFlushDue);
  }

  private readonly onFlushDue = (): void => {
    this.flushDue = false;
    this.flush();
  };

  private readonly onPace = (): void => {
    this.pacer = undefined;
    if (!this.flushDue) this.scheduleFlush();
  };

  private flush(isEarly = false): void {
    const { socket, unsent, upload } = this;
    if (this.failure !== undefined || socket.writableNeedDrain) return;
    if (this.needsPing && !unsent.isEmpty()) this.check();
    else if (upload.isEmpty() && !this.paused && !this.checking) this.encode(unsent, isEarly);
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
    const isHeld = this.paused || this.checking || this.throttled;
    const hasMore = !upload.isEmpty() || (!unsent.isEmpty() && !isHeld);
    if (hasMore && !socket.writableNeedDrain && !this.flushDue) this.scheduleFlush();
  }

  /** A socket that has long been idle may have died unnoticed. Better to lose a `PING` to that than a write. */
  private get needsPing(): boolean {
    if (!this.awaited.isEmpty()) return false;
    const { isCongested, wantsPing } = this.congestion;
    return (isCongested && wantsPing) || (this.progress > 0 && Date.now() - this.heardAt > STALE_MS);
  }

  private check(): void {
    const start = preciseNow();
    this.checking = true;
    const onReply = (): void => {
      this.checking = false;
      this.congestion.onPing(preciseNow() - start);
      if (!this.flushDue) this.scheduleFlush();
    };
    this.encode(new Denque([{ ...ASKING, frame: new Frame('PING', []), onReply }]), false);
  }

  private encode(unsent: Denque<PendingCommand>, isEarly: boolean): void {
    const { awaited, congestion } = this;
    if (!unsent.isEmpty()) this.quiet = unsent.length === 1;
    // A reply's callback may have brought on this write.
    congestion.afterReplies(awaited.length);
    congestion.beforeWrite(isEarly ? undefined : unsent.peekBack(), this.oldest);
    this.throttled = false;
    while (writer.size < BATCH_SIZE) {
      const command = unsent.shift();
      if (command === undefined) break;
      const verdict = command.settled
        ? 'shed'
        : congestion.isCongested
          ? congestion.judge(command, awaited.length)
          : 'send';
      // One that is shed is never written, and so is provably not applied when its deadline comes.
      if (verdict === 'shed' || verdict === 'refuse') {
        command.onShed?.(verdict === 'refuse');
        continue;
      }
      if (verdict === 'wait') {
        unsent.unshift(command);
        this.throttled = true;
        break;
      }
      command.beforeWrite?.();
      if (command.asking) {
        writer.add(ASKING.frame);
        awaited.push(ASKING);
      }
      command.replies = writer.add(command.frame);
      awaited.push(command);
      command.written = true;
    }
    congestion.afterWrite(awaited.length, writer.size, !this.unsent.isEmpty());
    for (const chunk of writer.take()) this.upload.push(chunk);
    const { onNextWrite } = this;
    this.onNextWrite = undefined;
    onNextWrite?.();
    if (this.throttled) this.pacer ??= setTimeout(this.onPace, PACE_MS).unref();
  }
}

/** Sends one command on this very connection, with no deadline, redirect or retry. */
export function sendDirect(
  connection: Connection,
  command: readonly Argument[],
  buffers = false,
): Promise<Reply> {
  const word = String(command[0]);
  return new Promise((resolve, reject) => {
    connection.send({
      frame: new Frame(word, toFields(word, command.slice(1))),
      replies: 1,
      buffers,
      asking: false,
      settled: false,
      written: false,
      onReply: (reply) => {
        if (!(reply instanceof Error)) resolve(reply as Reply);
        else reject(serverError(reply, { outcome: 'unknown', command: word, node: connection.label }));
      },
      onLost: reject,
    });
  });
}
