import type { Socket } from 'node:net';
import Denque from 'denque';
import { type Address, formatAddress } from '../base/address';
import { SlotwiseError } from '../base/errors';
import { encode, type Payload } from '../protocol/encode';
import { type RawReply, ReplyReader, type ReplySink } from '../protocol/replies';
import type { ConnectionSettings } from './settings';
import { type ChunkReader, openSocket } from './socket';

/** Bytes to send, and whom to tell of the reply. */
export interface Exchange extends ReplySink {
  readonly payload: Payload;
  /** How many replies the payload earns. More than one arrive as an array. */
  readonly replies: number;
  readonly buffers: boolean;
  /** Whether `ASKING` goes just before it. */
  readonly asking: boolean;
  /** One that has settled before its turn is never written. */
  readonly settled: boolean;
  /** Set by the connection once the server may have seen it. */
  written: boolean;
  /** No reply will come on this connection. */
  onLost(error: SlotwiseError): void;
}

const ASKING: Exchange = {
  payload: encode('ASKING', []),
  replies: 1,
  buffers: false,
  asking: false,
  settled: false,
  written: true,
  onReply: () => {},
  onLost: () => {},
};

/** The most that one write carries, so that what the socket cannot take stays provably unsent. */
const WRITE_SIZE = 256 * 1024;

/** One socket: it batches writes and matches replies to them in order. It never retries. */
export class Connection implements ReplySink, ChunkReader {
  readonly label: string;
  /** Why it ended, once it has. */
  failure: SlotwiseError | undefined = undefined;
  /** Called once, before the exchanges are told. */
  onClose: ((error: SlotwiseError) => void) | undefined = undefined;
  /** Changes whenever the server is seen to make progress. */
  progress = 0;

  private readonly socket: Socket;
  private readonly reader = new ReplyReader(this);
  private readonly unsent = new Denque<Exchange>();
  private readonly awaited = new Denque<Exchange>();
  /** The rest of a payload too large for one write. */
  private upload: Buffer | undefined = undefined;
  private flushDue = false;
  private finishing = false;
  /** The replies so far to an exchange that earns several. */
  private collected: RawReply[] = [];
  private collectedWide: bigint | undefined = undefined;

  constructor(address: Address, settings: ConnectionSettings) {
    this.label = formatAddress(address);
    this.socket = openSocket(address, settings, this)
      .on('drain', () => this.onDrain())
      .on('error', (cause) => this.destroy(this.lost(describe(cause), cause)))
      .on('end', () => this.destroy(this.lost('the server closed it')));
  }

  /** Whether nothing is queued or awaited. */
  get idle(): boolean {
    return this.awaited.isEmpty() && this.unsent.isEmpty();
  }

  send(exchange: Exchange): void {
    if (this.failure !== undefined) {
      exchange.onLost(this.failure);
      return;
    }
    this.unsent.push(exchange);
    if (!this.flushDue) this.scheduleFlush();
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
    this.upload = undefined;
    this.socket.destroy();
    this.onClose?.(error);
    for (const queue of [this.awaited, this.unsent]) {
      for (let exchange = queue.shift(); exchange; exchange = queue.shift()) exchange.onLost(error);
    }
  }

  lost(reason: string, cause?: unknown): SlotwiseError {
    return new SlotwiseError('CONNECTION_LOST', `The connection to ${this.label} failed: ${reason}.`, {
      outcome: 'unknown',
      node: this.label,
      cause,
    });
  }

  onChunk(chunk: Buffer): boolean {
    this.progress++;
    try {
      this.expectReply();
      this.reader.read(chunk);
    } catch (cause) {
      const message = `${this.label} sent what cannot be read as a reply: ${(cause as Error).message}.`;
      this.destroy(new SlotwiseError('PROTOCOL', message, { outcome: 'unknown', node: this.label, cause }));
    }
    if (this.finishing) this.finish();
    return this.reader.idle;
  }

  onReply(reply: RawReply, wide: bigint | undefined): void {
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
    exchange.onReply(reply, wide);
  }

  private expectReply(): void {
    this.reader.buffers = this.awaited.peekFront()?.buffers === true;
  }

  private onDrain(): void {
    if (this.upload !== undefined) this.progress++;
    if (!this.flushDue) this.scheduleFlush();
  }

  private scheduleFlush(): void {
    this.flushDue = true;
    setImmediate(this.flush);
  }

  private readonly flush = (): void => {
    this.flushDue = false;
    const { socket, unsent, awaited } = this;
    if (this.failure !== undefined || socket.writableNeedDrain) return;
    let text = '';
    let room = WRITE_SIZE;
    if (this.upload !== undefined) room -= this.writeBytes(this.upload, room);
    while (room > 0) {
      const exchange = unsent.shift();
      if (exchange === undefined) break;
      if (exchange.settled) continue;
      if (exchange.asking) {
        text += ASKING.payload;
        awaited.push(ASKING);
      }
      exchange.written = true;
      awaited.push(exchange);
      const { payload } = exchange;
      if (typeof payload === 'string') {
        text += payload;
        room -= payload.length;
      } else {
        if (socket.writableCorked === 0) socket.cork();
        if (text !== '') socket.write(text);
        text = '';
        room -= this.writeBytes(payload, room);
      }
    }
    if (text !== '') socket.write(text);
    socket.uncork();
    if (this.finishing) this.finish();
    if (room <= 0 && !socket.writableNeedDrain) this.scheduleFlush();
  };

  private writeBytes(bytes: Buffer, room: number): number {
    const fits = bytes.length <= room;
    this.upload = fits ? undefined : bytes.subarray(room);
    this.socket.write(fits ? bytes : bytes.subarray(0, room));
    return fits ? bytes.length : room;
  }
}

/** When every address of a name fails, Node gives an `AggregateError` with no message of its own. */
function describe(error: Error): string {
  return error instanceof AggregateError ? error.errors.map(describe).join(', ') : error.message.trim();
}
