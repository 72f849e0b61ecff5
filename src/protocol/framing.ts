import type Denque from 'denque';
import { ARRAY, BULK, disguise, ERROR, FRAMED_AS, INTEGER, MAP, PUSH, STATUS } from './disguises';
import { FenceSearch } from './fence';

const CR = 0x0d;
const LF = 0x0a;
const MINUS = 0x2d;
const ZERO = 0x30;

/** The most that a `Buffer` holds on Node 20. */
export const LONGEST_REPLY = 2 ** 32;
/** An error may repeat an argument. */
const LONGEST_LINE = 16 * 1024 * 1024;
const SHORT_LINE = 64;
/** As many as 2^63 has. */
const MOST_DIGITS = 19;
/** The parser goes down the stack for each level. */
export const DEEPEST_NESTING = 1000;
const SHORTEST_VALUE = '+\r\n'.length;

/** What is known of the command that the next reply answers. */
export interface Expectation {
  /** Whether Lua makes the reply, which may then be of any depth, and have lines of any length. */
  readonly isFromScript: boolean;
  /** Whether a fence follows the reply or, given an index, that item of it. */
  isFenced(item?: number): boolean;
}

/**
 * Finds where whole replies end, and checks their framing on the way. The parser believes any length that it
 * reads, and allocates by it, so it is given only what has passed here.
 */
export class FrameScanner {
  /** Where the last whole reply ends. */
  whole = 0;
  /** Where the reply under way will end, if that is known; else 0. */
  promised = 0;
  /** The integers so far that only a `bigint` can hold, in order. */
  readonly unsafeIntegers: bigint[] = [];
  /** Where the replies that have been handed on end. */
  taken = 0;
  /** Whether `advance` stopped early, since the whole replies must be handed on before it can judge the next. */
  paused = false;
  /** Whether the last whole reply, or else the one under way, is too deep for the parser. */
  tooDeep = false;
  /** Whether the bytes scanned may hold a disguised line. Looking for one costs every string something. */
  hasDisguises = false;
  /** Set if RESP3 is taken too: for each whole reply that has yet to be handed on, whether it is a push. */
  pushes: Denque<boolean> | undefined = undefined;
  private isPush = false;
  /** Where the next value starts, and how many values, at any depth, the reply under way still owes. */
  private at = 0;
  private owed = 1;
  /** For each array that may be open, from the outermost: what will be owed when it has ended. */
  private readonly endsAt: number[] = [];
  private depth = 0;
  /** The length of the outermost array. */
  private items = 0;
  /** How much of a line that has not ended has been looked through. */
  private lineSearched = 0;
  private readonly fence = new FenceSearch();

  constructor(private readonly expected: Expectation) {}

  /** Goes on as far as `end`. Returns what is wrong with the reply after the whole ones, if anything is. */
  advance(bytes: Buffer, end: number): string | undefined {
    const { pushes } = this;
    this.promised = 0;
    this.paused = false;
    while (this.at < end) {
      const { at } = this;
      const own = bytes[at] as number;
      const type = pushes === undefined || own === BULK ? own : (FRAMED_AS.get(own) ?? own);
      let cursor = at + 1;
      let size = 0;
      if (type === BULK || type === ARRAY || type === INTEGER) {
        const isNegative = bytes[cursor] === MINUS;
        const first = isNegative ? ++cursor : cursor;
        for (; cursor < end && bytes[cursor] !== CR; cursor++) {
          const digit = (bytes[cursor] as number) - ZERO;
          if (digit < 0 || digit > 9) return 'a number has other characters than digits';
          if (cursor - first === MOST_DIGITS) return 'a number has too many digits';
          size = size * 10 + digit;
        }
        if (cursor + 2 > end) break;
        if (cursor === first) return 'a number has no digits';
        if (type === INTEGER) {
          if (size > Number.MAX_SAFE_INTEGER)
            this.unsafeIntegers.push(BigInt(bytes.toString('latin1', at + 1, cursor)));
        } else if (isNegative) {
          if (size !== 1) return 'a length is negative';
          size = -1;
        }
      } else if (type === STATUS || type === ERROR) {
        if (type === ERROR && this.mustPause()) break;
        if (type === ERROR && this.isFenced()) cursor = this.fence.flatten(bytes, at, end);
        else cursor = lineEnd(bytes, cursor + this.lineSearched, end);
        if (cursor - at > LONGEST_LINE) {
          if (this.mustPause()) break;
          if (!this.expected.isFromScript) return 'a line is longer than 16 MiB';
        }
        this.lineSearched = cursor + 2 > end ? cursor - at - 1 : 0;
        if (cursor + 2 > end) break;
      } else {
        return `a value starts with byte 0x${type.toString(16)}, which is not a type of RESP2`;
      }
      if (bytes[cursor + 1] !== LF) return 'a line does not end in CR LF';
      if (type === ERROR || type !== own) {
        disguise(bytes, at, cursor);
        this.hasDisguises ||= type === ERROR || type === STATUS;
        this.isPush ||= own === PUSH && at === this.whole;
        if (own === MAP) size *= 2;
      }
      cursor += 2;

      if (type === BULK && size >= 0) {
        cursor += size + 2;
        if (cursor > end) return this.awaitString(cursor);
        if (bytes[cursor - 2] !== CR || bytes[cursor - 1] !== LF) return 'a string is not as long as it says';
      } else if (type === ARRAY && size > 0) {
        const fault = this.openArray(size);
        if (fault !== undefined || this.paused) return fault;
      }
      this.at = cursor;
      if (--this.owed === 0) {
        pushes?.push(this.isPush);
        this.isPush = false;
        this.whole = cursor;
        this.owed = 1;
        this.depth = 0;
        this.paused = this.tooDeep;
        if (this.paused) break;
      }
    }
    return undefined;
  }

  /** The whole replies have been taken from the front. */
  shift(): void {
    this.at -= this.whole;
    if (this.at === 0) this.hasDisguises = false;
    if (this.promised > 0) this.promised -= this.whole;
    this.whole = 0;
    this.taken = 0;
  }

  private mustPause(): boolean {
    this.paused = this.whole > this.taken;
    return this.paused;
  }

  private isFenced(): boolean {
    this.closeArrays();
    if (this.depth === 0) return this.expected.isFenced();
    return this.depth === 1 && this.expected.isFenced(this.items - this.owed);
  }

  private closeArrays(): void {
    while (this.depth > 0 && (this.endsAt[this.depth - 1] as number) >= this.owed) this.depth--;
  }

  private openArray(size: number): string | undefined {
    this.closeArrays();
    if (this.depth === 0) this.items = size;
    if (this.depth < DEEPEST_NESTING) this.endsAt[this.depth++] = this.owed - 1;
    else if (this.mustPause()) return undefined;
    else if (this.expected.isFromScript) this.tooDeep = true;
    else return `arrays are nested over ${DEEPEST_NESTING} deep`;
    this.owed += size;
    return this.owed * SHORTEST_VALUE > LONGEST_REPLY ? 'an array is longer than a reply can be' : undefined;
  }

  private awaitString(end: number): string | undefined {
    if (this.owed === 1) this.promised = end;
    return end - this.whole > LONGEST_REPLY ? 'a string is longer than a reply can be' : undefined;
  }
}

/** The place of the next CR, or `end`. */
function lineEnd(bytes: Buffer, start: number, end: number): number {
  const near = Math.min(start + SHORT_LINE, end);
  for (let at = start; at < near; at++) if (bytes[at] === CR) return at;
  const found = bytes.subarray(near, end).indexOf(CR);
  return found === -1 ? end : near + found;
}
