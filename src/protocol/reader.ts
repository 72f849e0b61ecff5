/// <reference path="./packages.d.ts" />
import Denque from 'denque';
import RedisParser from 'redis-parser';
import { type ErrorDetails, SlotwiseError } from '../base/errors';
import { DEEPEST_NESTING, type Expectation, FrameScanner } from './framing';
import { ReadBuffer } from './read-buffer';
import { withOwnStrings } from './strings';

/** A reply in the server's shape. An integer is a `bigint` only where a number would round it. */
export type Reply = string | Buffer | number | bigint | null | Reply[];

/** A reply as read: the server's errors are `Error`s, inside arrays too. */
export type RawReply = string | Buffer | number | bigint | null | Error | RawReply[];

export interface ReplySink {
  /** `unsafeInteger` is the first integer in the reply that only a `bigint` can hold, if there is one. */
  onReply(reply: RawReply, unsafeInteger: bigint | undefined): void;
}

const NOTHING_KNOWN: Expectation = { isFromScript: false, isFenced: () => false };

/** Turns what a socket reads into replies. No integer is rounded, and no reply shares memory that is used again. */
export class ReplyReader {
  /** Whether the reply being handed on is one of RESP3's pushes. */
  isPush = false;
  /** Where bulk strings are read as `Buffer`s whatever `buffers` says. Over RESP2, a message looks like any reply. */
  alwaysBuffers: 'everywhere' | 'in pushes' | undefined = undefined;
  private repliesAsBytes = false;
  private readonly readBuffer = new ReadBuffer();
  private readonly scanner: FrameScanner;
  private readonly parser: RedisParser;
  /** How many of `scanner.unsafeIntegers` have been put into replies. */
  private restored = 0;

  constructor(
    private readonly sink: ReplySink,
    expected = NOTHING_KNOWN,
  ) {
    this.scanner = new FrameScanner(expected);
    const deliver = (reply: unknown): void => this.deliver(reply as RawReply);
    this.parser = new RedisParser({ returnReply: deliver, returnError: deliver });
  }

  /** Whether bulk strings are read as `Buffer`s, from the next reply on. */
  set buffers(buffers: boolean) {
    this.repliesAsBytes = buffers;
    this.expectNext();
  }

  /** Takes RESP3 too, in the shapes of RESP2. Call it before anything is read. */
  allowResp3(): void {
    this.scanner.pushes = new Denque();
  }

  /** Where the next bytes are to be put. */
  get free(): Buffer {
    return this.readBuffer.free;
  }

  /** How many bytes have come of the reply under way. */
  get underWay(): number {
    return this.readBuffer.filled;
  }

  /** Takes `size` bytes that were put in `free`. At one that is not RESP2 it throws, after the replies before it. */
  read(size: number): void {
    const { readBuffer, scanner } = this;
    readBuffer.filled += size;
    do {
      const fault = scanner.advance(readBuffer.bytes, readBuffer.filled);
      if (scanner.whole > scanner.taken) this.takeWhole();
      if (fault !== undefined) throw new Error(fault);
    } while (scanner.paused);
    const { whole } = scanner;
    scanner.shift();
    readBuffer.makeRoom(whole, scanner.promised);
  }

  private expectNext(): void {
    const { alwaysBuffers } = this;
    const isForced =
      alwaysBuffers !== undefined &&
      (alwaysBuffers === 'everywhere' || this.scanner.pushes?.peekFront() === true);
    this.parser.setReturnBuffers(this.repliesAsBytes || isForced);
  }

  private takeWhole(): void {
    if (this.alwaysBuffers === 'in pushes') this.expectNext();
    const { scanner } = this;
    const { taken, whole, tooDeep } = scanner;
    scanner.taken = whole;
    if (!tooDeep) {
      this.parser.execute(withOwnStrings(this.readBuffer.bytes.subarray(taken, whole), scanner.hasDisguises));
      return;
    }
    scanner.tooDeep = false;
    scanner.unsafeIntegers.length = 0;
    this.restored = 0;
    const message = `The script ran, but its reply has arrays nested over ${DEEPEST_NESTING} deep.`;
    this.sink.onReply(new SlotwiseError('PROTOCOL', message, { outcome: 'unknown' }), undefined);
  }

  private deliver(reply: RawReply): void {
    const { unsafeIntegers, pushes } = this.scanner;
    if (pushes !== undefined) {
      this.isPush = pushes.shift() as boolean;
      if (this.alwaysBuffers === 'in pushes') this.expectNext();
    }
    if (unsafeIntegers.length === 0) {
      this.sink.onReply(reply, undefined);
      return;
    }
    const exact = this.restoreIntegers(reply);
    if (this.restored === unsafeIntegers.length) {
      unsafeIntegers.length = 0;
      this.restored = 0;
    }
    this.sink.onReply(exact, firstUnsafeInteger(exact));
  }

  /** Puts back the integers that the parser has rounded. */
  private restoreIntegers(reply: RawReply): RawReply {
    if (Array.isArray(reply)) return reply.map((item) => this.restoreIntegers(item));
    const isRounded = typeof reply === 'number' && !Number.isSafeInteger(reply);
    return isRounded ? (this.scanner.unsafeIntegers[this.restored++] as bigint) : reply;
  }
}

/** The first integer in a reply that only a `bigint` can hold. */
export function firstUnsafeInteger(reply: RawReply): bigint | undefined {
  if (!Array.isArray(reply)) return typeof reply === 'bigint' ? reply : undefined;
  for (const item of reply) {
    const unsafeInteger = firstUnsafeInteger(item);
    if (unsafeInteger !== undefined) return unsafeInteger;
  }
  return undefined;
}

/** The first word of a server's error. A script's error may have none. */
export function errorCode(error: Error): string {
  return /^[A-Z][A-Z_-]+(?= |$)/.exec(error.message)?.[0] ?? 'ERR';
}

/** The parts of a server's error that repeat the caller's arguments, which may be secret. */
const ECHOES =
  /^(ERR unknown command .*?), with args beginning with.*|(modifier|Invalid argument) '(?:.*'|.*)/s;

export function serverError(error: Error, details: ErrorDetails): SlotwiseError {
  return new SlotwiseError(errorCode(error), error.message.replace(ECHOES, '$1$2'), details);
}
