/// <reference path="./packages.d.ts" />
import RedisParser from 'redis-parser';
import { type ErrorDetails, SlotwiseError } from '../base/errors';
import { cutBytes, decodeText } from './strings';

/** A reply in the server's shape. An integer is a `bigint` only where a number would round it. */
export type Reply = string | Buffer | number | bigint | null | Reply[];

/** A reply as read: the server's errors are `Error`s, inside arrays too. */
export type RawReply = string | Buffer | number | bigint | null | Error | RawReply[];

export interface ReplySink {
  /** `wide` is the first integer in the reply that only a `bigint` can hold, if there is one. */
  onReply(reply: RawReply, wide: bigint | undefined): void;
}

const CR = 0x0d;
const MINUS = 0x2d;
const ZERO = 0x30;
const NINE = 0x39;
/** No integer with fewer digits is past 2^53. */
const WIDE_DIGITS = 16;
const LONGEST_STRING = 2 ** 32;

/**
 * Turns chunks into replies. It mends three things in redis-parser, by way of that package's parsing
 * state (hence the exact version in package.json): integers are never rounded, status replies stay
 * strings among `Buffer`s, and no reply shares memory with a chunk or with the package's pool.
 */
export class ReplyReader extends RedisParser {
  private wide: bigint[];
  declare private chunk: Buffer | null;

  constructor(private readonly sink: ReplySink) {
    super({
      returnReply: (reply) => this.deliver(reply as RawReply),
      returnError: (error) => sink.onReply(error, undefined),
      returnFatalError: (error) => {
        throw new Error(error.message);
      },
    });
    this.wide = [];
  }

  /** Whether bulk strings are read as `Buffer`s, from the next reply on. */
  set buffers(buffers: boolean) {
    this.optionReturnBuffers = buffers;
  }

  /** True between replies, when the chunks given so far may be overwritten. */
  get idle(): boolean {
    return this.buffer === null;
  }

  /** Throws if the bytes are not RESP2. */
  read(chunk: Buffer): void {
    const missing = this.bigStrSize - this.totalChunkSize;
    if (this.bigStrSize === 0 || chunk.length < missing) {
      this.execute(chunk);
      // Waiting for such a string would swallow every reply after it.
      if (this.bigStrSize > LONGEST_STRING) throw new Error('a string is longer than any server holds');
      return;
    }
    // This chunk ends a long bulk string. Left to join the pieces, the parser would grow a pool and
    // start an interval that keeps the process alive, so it is handed all but the last byte in one piece.
    const whole = Buffer.allocUnsafeSlow(this.bigStrSize - this.offset - 1);
    whole.toString = decodeText;
    let filled = 0;
    let start = this.offset;
    for (const piece of [...this.bufferCache, chunk]) {
      filled += piece.copy(whole, filled, start);
      start = 0;
    }
    this.bufferCache = [whole];
    this.offset = 0;
    this.totalChunkSize = whole.length;
    this.bigStrSize = whole.length + 1;
    this.execute(chunk.subarray(missing - 1));
  }

  protected override get buffer(): Buffer | null {
    return this.chunk;
  }

  /** The parser takes its strings out of this with `toString` and `slice`, also when it has made it by joining two chunks. */
  protected override set buffer(chunk: Buffer | null) {
    this.chunk = chunk;
    if (chunk === null) return;
    chunk.toString = decodeText;
    chunk.slice = cutBytes as Buffer['slice'];
  }

  /** The parser asks this just before it reads an integer: the moment to note one that it will round. */
  protected override get optionStringNumbers(): boolean {
    const buffer = this.buffer as Buffer;
    let end = this.offset;
    for (; end < buffer.length && buffer[end] !== CR; end++) {
      const byte = buffer[end] as number;
      const isSign = byte === MINUS && end === this.offset;
      if (!isSign && (byte < ZERO || byte > NINE))
        throw new Error('an integer has other characters than digits');
    }
    if (end - this.offset >= WIDE_DIGITS && end + 1 < buffer.length) {
      const exact = BigInt(buffer.toString(undefined, this.offset, end));
      if (!Number.isSafeInteger(Number(exact))) this.wide.push(exact);
    }
    return false;
  }

  protected override set optionStringNumbers(_: boolean) {}

  private deliver(reply: RawReply): void {
    if (this.wide.length === 0) {
      this.sink.onReply(reply, undefined);
    } else {
      const first = this.wide[0];
      this.wide.reverse();
      this.sink.onReply(this.widen(reply), first);
    }
  }

  private widen(reply: RawReply): RawReply {
    if (typeof reply === 'number') return Number.isSafeInteger(reply) ? reply : (this.wide.pop() ?? reply);
    return Array.isArray(reply) ? reply.map((item) => this.widen(item)) : reply;
  }
}

/** The first integer in a reply that only a `bigint` can hold. */
export function firstWide(reply: RawReply): bigint | undefined {
  if (!Array.isArray(reply)) return typeof reply === 'bigint' ? reply : undefined;
  for (const item of reply) {
    const wide = firstWide(item);
    if (wide !== undefined) return wide;
  }
  return undefined;
}

/** The first word of a server's error. A script's error may have none. */
export function errorCode(error: Error): string {
  return /^[A-Z][A-Z_-]+(?= |$)/.exec(error.message)?.[0] ?? 'ERR';
}

/** The parts of a server's error that repeat the caller's arguments, which may be secret. */
const ECHOES =
  /(?<=^ERR unknown command .*), with args beginning with.*|(?<=modifier|Invalid argument) '.*'/s;

export function serverError(error: Error, details: ErrorDetails): SlotwiseError {
  return new SlotwiseError(errorCode(error), error.message.replace(ECHOES, ''), details);
}
