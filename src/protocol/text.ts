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
  return Buffer.prototype.toString.call(this, undefined, start, end);
}

function decodeStretch(bytes: Buffer, start: number): void {
  chunk = bytes;
  stretchStart = start;
  stretchEnd = Math.min(start + STRETCH, bytes.length);
  const text = Buffer.prototype.toString.call(bytes, undefined, start, stretchEnd);
  stretch = text.length === stretchEnd - start ? text : undefined;
}
