import { isAscii } from 'node:buffer';
import { giveAway } from './buffer-pool';
import { DOUBLE, ERROR, markOf, NIL } from './disguises';
import { USUAL_SIZE } from './read-buffer';

/** From this length, checking for ASCII and copying is quicker than converting. */
const SHORTEST_COPIED_TEXT = 1024;
const LF = 0x0a;

/**
 * Each call into Node costs far more than the handling of a short string, so those that lie together are taken
 * out together, as a stretch, and then cut apart. A string keeps all of its stretch alive, so stretches are short.
 */
const LONGEST_CUT = 128;
const TEXT_STRETCH = 512;
const BYTES_STRETCH = 2048;

let textStart = 0;
let textEnd = 0;
/** Undefined if the stretch has characters of several bytes, so that places in it are not places in the chunk. */
let text: string | undefined;

let bytesEnd = 0;
/** The memory of the stretch, and what to add to a place in the chunk to get its place there. */
let memory = new ArrayBuffer(0);
let shift = 0;

/**
 * The parser takes its strings out of a chunk with `toString` and `slice` (hence its exact version in
 * package.json), and this replaces both. Chunks are parsed one at a time, each from its start to its end.
 */
export function withOwnStrings(chunk: Buffer, hasDisguises: boolean): Buffer {
  chunk.toString = (hasDisguises ? decodeTextOrDisguise : decodeText) as Buffer['toString'];
  chunk.slice = cutBytes as Buffer['slice'];
  textEnd = 0;
  bytesEnd = 0;
  return chunk;
}

function decodeTextOrDisguise(
  this: Buffer,
  _encoding?: BufferEncoding,
  start = 0,
  end = this.length,
): string | Error | null {
  const mark = markOf(this, end);
  if (mark === NIL) return null;
  if (mark !== ERROR) return decodeText.call(this, undefined, start, end);
  return new Error(Buffer.prototype.toString.call(this, undefined, start, end));
}

function decodeText(this: Buffer, _encoding?: BufferEncoding, start = 0, end = this.length): string {
  if (end - start <= LONGEST_CUT) {
    if (end > textEnd) decodeStretch(this, start);
    if (text !== undefined) return text.slice(start - textStart, end - textStart);
  }
  const isPlain = end - start >= SHORTEST_COPIED_TEXT && isAscii(this.subarray(start, end));
  return Buffer.prototype.toString.call(this, isPlain ? 'latin1' : undefined, start, end);
}

function decodeStretch(chunk: Buffer, start: number): void {
  textStart = start;
  textEnd = Math.min(start + TEXT_STRETCH, chunk.length);
  const decoded = Buffer.prototype.toString.call(chunk, undefined, start, textEnd);
  text = decoded.length === textEnd - start ? decoded : undefined;
}

/** A bulk string, which follows its header's line end, is copied so that the chunk can be reused. So is a double. A status stays text. */
function cutBytes(this: Buffer, start = 0, end = this.length): Buffer | string {
  if (this[start - 1] !== LF && markOf(this, end) !== DOUBLE) return this.toString(undefined, start, end);
  const length = end - start;
  if (length <= LONGEST_CUT) {
    if (end > bytesEnd) copyStretch(this, start);
    return Buffer.from(memory, start + shift, length);
  }
  // Memory that was taken for one long reply goes to the caller with it.
  if (length > USUAL_SIZE && 2 * length > this.buffer.byteLength) return giveAway(this.subarray(start, end));
  return copyOf(this, start, end);
}

function copyStretch(chunk: Buffer, start: number): void {
  bytesEnd = Math.min(start + BYTES_STRETCH, chunk.length);
  const copy = copyOf(chunk, start, bytesEnd);
  memory = copy.buffer as ArrayBuffer;
  shift = copy.byteOffset - start;
}

function copyOf(chunk: Buffer, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafe(end - start);
  chunk.copy(copy, 0, start, end);
  return copy;
}
