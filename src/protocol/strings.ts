import { isAscii } from 'node:buffer';

/** From this length, checking for ASCII and copying is quicker than converting. */
const SHORTEST_COPIED_TEXT = 1024;
const LF = 0x0a;
const LONGEST_LOOPED = 48;

/** A string cut from a stretch keeps all of it alive, so stretches are short. */
const STRETCH = 512;
const LONGEST_CUT = 128;

let chunk: Buffer | undefined;
let stretchStart = 0;
let stretchEnd = 0;
/** Undefined if the stretch has characters of several bytes, so that places in it are not places in the chunk. */
let stretch: string | undefined;

/**
 * Stands in for a chunk's `toString` while it is parsed. Each call into Node costs far more than the
 * decoding of a short string, so those that lie together are decoded together and then cut apart.
 */
export function decodeText(this: Buffer, _encoding?: BufferEncoding, start = 0, end = this.length): string {
  if (end - start <= LONGEST_CUT) {
    if (this !== chunk || start < stretchStart || end > stretchEnd) decodeStretch(this, start);
    if (stretch !== undefined) return stretch.slice(start - stretchStart, end - stretchStart);
  }
  const isPlain = end - start >= SHORTEST_COPIED_TEXT && isAscii(this.subarray(start, end));
  return Buffer.prototype.toString.call(this, isPlain ? 'latin1' : undefined, start, end);
}

/**
 * Stands in for a chunk's `slice`. A bulk string, which follows its header's line end, is copied so that the
 * chunk can be reused. A status stays text.
 */
export function cutBytes(this: Buffer, start = 0, end = this.length): Buffer | string {
  if (this[start - 1] !== LF) return this.toString(undefined, start, end);
  const bytes = Buffer.allocUnsafe(end - start);
  if (bytes.length > LONGEST_LOOPED) this.copy(bytes, 0, start, end);
  else for (let i = 0; i < bytes.length; i++) bytes[i] = this[start + i] as number;
  return bytes;
}

function decodeStretch(bytes: Buffer, start: number): void {
  chunk = bytes;
  stretchStart = start;
  stretchEnd = Math.min(start + STRETCH, bytes.length);
  const text = Buffer.prototype.toString.call(bytes, undefined, start, stretchEnd);
  stretch = text.length === stretchEnd - start ? text : undefined;
}
