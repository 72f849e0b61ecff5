import Denque from 'denque';
import type { SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { notePartialRead } from '../base/stalls';
import type { CommandSpec } from '../commands';
import { type Field, Frame } from '../protocol/encode';
import type { Expectation } from '../protocol/framing';
import { errorCode, type RawReply, ReplyReader, type ReplySink } from '../protocol/reader';
import type { Connection } from './connection';

/** Bytes to send, and whom to tell of the reply. If `onReply` throws, the reply counts as unreadable. */
export interface PendingCommand extends ReplySink {
  readonly frame: Frame;
  /** Set by the connection: how many replies its frames earn. More than one arrive as an array. */
  replies: number;
  readonly buffers: boolean;
  /** Whether `ASKING` goes just before it. */
  readonly asking: boolean;
  /** These are set for a caller's command, and not for the client's own. */
  readonly spec?: CommandSpec;
  readonly keys?: Field | readonly Field[] | undefined;
  readonly settings?: CallSettings;
  readonly expiresAt?: number;
  /** The same for all the pieces of one call. */
  readonly receiver?: object;
  /** Set if it runs Lua: the places, among its frames, of those that a fence follows. */
  readonly fenced?: ReadonlySet<number> | undefined;
  /** One that has settled before its turn is never written. */
  readonly settled: boolean;
  /** Set by the connection once the server may have seen it. */
  written: boolean;
  /** Called as its turn comes, and may still set `frame`. */
  beforeWrite?(): void;
  /** It will never be written: it has settled, or no reply could come in time. `isGuess` if that is only likely. */
  onShed?(isGuess: boolean): void;
  /** No reply will come on this connection. */
  onLost(error: SlotwiseError): void;
}

export const ASKING: PendingCommand = {
  frame: new Frame('ASKING', []),
  replies: 1,
  buffers: false,
  asking: false,
  settled: false,
  written: true,
  onReply: () => {},
  onLost: () => {},
};

/** A reply that comes too slowly may hold up the others for this long. */
const LONGEST_HOLDUP_MS = 5000;
/** In bytes a millisecond: slower than any link. */
const TRICKLE = 0.25;
/** A longer gap between reads may be a stall of our own, and counts as only this much. */
const LONGEST_GAP_MS = 500;

/** Gives each reply on a connection to the oldest command that was written, and ends it if they get out of step. */
export class Matcher implements ReplySink, Expectation {
  readonly awaited = new Denque<PendingCommand>();
  readonly reader = new ReplyReader(this, this);
  /** When the reply under way was last added to, or 0; and for how long it has been coming. */
  private readAt = 0;
  private comingMs = 0;
  private askingRefusal: Error | undefined = undefined;
  /** The replies so far to a command that earns several. */
  private collected: RawReply[] = [];
  private collectedUnsafe: bigint | undefined = undefined;

  constructor(private readonly connection: Connection) {}

  /** The command whose reply is due next. */
  get oldest(): PendingCommand | undefined {
    const command = this.awaited.peekFront();
    return command === ASKING ? this.awaited.peekAt(1) : command;
  }

  get isFromScript(): boolean {
    return this.awaited.peekFront()?.fenced !== undefined;
  }

  /** After a `MULTI` that was taken, a script's reply is an item of the last; otherwise it comes in its own place. */
  isFenced(item?: number): boolean {
    const fenced = this.awaited.peekFront()?.fenced;
    if (fenced === undefined) return false;
    const [first] = this.collected;
    if (item !== undefined) return first === 'OK' && fenced.has(item + 1);
    const isQueued = first !== undefined && !(first instanceof Error && errorCode(first) === 'NOPERM');
    return !isQueued && fenced.has(this.collected.length);
  }

  /** Takes the bytes that have just been put in `reader.free`. */
  read(size: number, time: number): void {
    try {
      this.expectReply();
      this.reader.read(size);
    } catch (cause) {
      this.fail(this.awaited.shift(), cause as Error);
    }
    if (this.reader.underWay > 0) this.checkReplyUnderWay(time);
  }

  onReply(reply: RawReply, unsafeInteger: bigint | undefined): void {
    const { connection } = this;
    this.readAt = 0;
    if (connection.failure !== undefined || connection.onPush?.(reply)) return;
    const command = this.awaited.peekFront();
    if (command === undefined) {
      const said = reply instanceof Error ? `the server said "${reply.message}"` : 'a reply came unasked';
      connection.destroy(connection.lost(said));
    } else if (command.replies === 1) {
      this.complete(command, reply, unsafeInteger);
    } else {
      const replies = this.collected;
      const firstUnsafe = this.collectedUnsafe ?? unsafeInteger;
      const whole = replies.push(reply) === command.replies;
      this.collectedUnsafe = whole ? undefined : firstUnsafe;
      if (!whole) return;
      this.collected = [];
      this.complete(command, replies, firstUnsafe);
    }
  }

  private complete(command: PendingCommand, reply: RawReply, unsafeInteger: bigint | undefined): void {
    this.awaited.shift();
    this.expectReply();
    try {
      if (command === ASKING)
        this.askingRefusal = reply instanceof Error && errorCode(reply) === 'NOPERM' ? reply : undefined;
      // Without the permission to ask, the command is sent back and forth until its deadline.
      else if (this.askingRefusal !== undefined && command.asking)
        command.onReply(
          command.replies === 1 && reply instanceof Error ? this.askingRefusal : reply,
          unsafeInteger,
        );
      else command.onReply(reply, unsafeInteger);
    } catch (cause) {
      this.fail(command, cause as Error);
    }
  }

  private expectReply(): void {
    this.reader.buffers = this.awaited.peekFront()?.buffers === true;
  }

  /** After a reply that makes no sense, no later one can be trusted. Their commands are merely lost. */
  private fail(culprit: PendingCommand | undefined, cause: Error): void {
    const { connection } = this;
    const error = connection.unreadable(cause);
    connection.destroy(connection.lost('it carried a reply that cannot be read', error));
    culprit?.onLost(error);
  }

  /** A length that was a lie swallows every later reply, and that looks like progress. */
  private checkReplyUnderWay(time: number): void {
    notePartialRead();
    this.comingMs = this.readAt === 0 ? 0 : this.comingMs + Math.min(time - this.readAt, LONGEST_GAP_MS);
    this.readAt = time;
    if (this.comingMs > LONGEST_HOLDUP_MS && this.reader.underWay < this.comingMs * TRICKLE)
      this.connection.destroy(this.connection.lost('a reply did not come to an end'));
  }
}
