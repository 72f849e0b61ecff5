const LONGEST = 16;
const recent = new Array<string>(1024).fill('');

/**
 * Stands in for a chunk's `toString` while it is parsed. Short replies recur (`OK`, the fields of a hash),
 * and finding one among those seen lately is several times quicker than decoding it.
 */
export function decodeText(this: Buffer, _encoding?: BufferEncoding, start = 0, end = this.length): string {
  const length = end - start;
  if (length > LONGEST) return Buffer.prototype.toString.call(this, undefined, start, end);
  let hash = length;
  let allBits = 0;
  for (let i = start; i < end; i++) {
    const byte = this[i] as number;
    hash = (Math.imul(hash, 31) + byte) | 0;
    allBits |= byte;
  }
  const place = hash & (recent.length - 1);
  const known = recent[place] as string;
  if (known.length === length) {
    let same = 0;
    while (same < length && known.charCodeAt(same) === this[start + same]) same++;
    if (same === length) return known;
  }
  const text = Buffer.prototype.toString.call(this, undefined, start, end);
  // Only in ASCII do equal codes mean equal text.
  if (allBits < 0x80) recent[place] = text;
  return text;
}
