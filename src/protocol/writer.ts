import type { Field, Frame } from './encode';

const SLAB_SIZE = 1024 * 1024;
/** A longer field becomes a chunk of its own. */
const LONGEST_COPIED = 96 * 1024;
/** Up to this length, a loop copies text faster than a call into Node does. */
const LONGEST_LOOPED = 40;
/** Room for a type byte, a length and two line ends. */
const FRAMING = 24;
const MOST_BYTES_FOR_A_CHARACTER = 3;

const ARRAY = 0x2a;
const BULK = 0x24;
const CR = 0x0d;
const LF = 0x0a;
const ZERO = 0x30;

/**
 * Turns frames into RESP, straight into a slab: building a string first costs twice as much.
 * A use runs from `add` to `take` without a pause, so one writer can serve every connection.
 */
export class Writer {
  private slab = Buffer.allocUnsafeSlow(SLAB_SIZE);
  /** Bytes before this may still be with a socket. */
  private kept = 0;
  /** The unfinished chunk is from `start` to `end`. */
  private start = 0;
  private end = 0;
  private chunks: Buffer[] = [];
  private chunkedBytes = 0;

  /** The bytes added since the last `take`. */
  get size(): number {
    return this.chunkedBytes + this.end - this.start;
  }

  /** Returns how many commands that was. */
  add(first: Frame): number {
    let count = 0;
    for (let frame: Frame | undefined = first; frame !== undefined; frame = frame.next) {
      const { fields } = frame;
      this.reserve(0);
      this.end = writeLength(this.slab, this.end, ARRAY, fields.length + 1);
      this.addField(frame.word);
      for (let i = 0; i < fields.length; i++) this.addField(fields[i] as Field);
      count++;
    }
    return count;
  }

  /** Hands over what was added. Follow it with `release`. */
  take(): Buffer[] {
    this.finishChunk();
    const { chunks } = this;
    this.chunks = [];
    this.chunkedBytes = 0;
    return chunks;
  }

  /** `reusable` says that nothing refers to the chunks any more, so the next can take their place. */
  release(reusable: boolean): void {
    if (!reusable) this.kept = this.end;
    this.start = this.kept;
    this.end = this.kept;
  }

  private addField(field: Field): void {
    const { length } = field;
    if (length > LONGEST_COPIED) {
      this.addChunk(typeof field === 'string' ? bytesOf(field) : field);
      return;
    }
    this.reserve(length * MOST_BYTES_FOR_A_CHARACTER);
    const { slab } = this;
    // Text is taken to be ASCII, and written again in the rare case that its length in bytes differs.
    let at = writeLength(slab, this.end, BULK, length);
    if (typeof field !== 'string') slab.set(field, at);
    else if (length > LONGEST_LOOPED || !copyAscii(field, slab, at)) {
      const size = slab.write(field, at);
      if (size !== length) {
        const guessed = at;
        at += String(size).length - String(length).length;
        slab.copyWithin(at, guessed, guessed + size);
        writeLength(slab, this.end, BULK, size);
        at += size - length;
      }
    }
    this.end = endLine(slab, at + length);
  }

  private addChunk(bytes: Buffer): void {
    this.reserve(0);
    this.end = writeLength(this.slab, this.end, BULK, bytes.length);
    this.finishChunk();
    this.chunks.push(bytes);
    this.chunkedBytes += bytes.length;
    this.end = endLine(this.slab, this.end);
  }

  private reserve(bytes: number): void {
    if (this.end + bytes + FRAMING <= SLAB_SIZE) return;
    this.finishChunk();
    this.slab = Buffer.allocUnsafeSlow(SLAB_SIZE);
    this.kept = 0;
    this.start = 0;
    this.end = 0;
  }

  private finishChunk(): void {
    if (this.end === this.start) return;
    this.chunks.push(this.slab.subarray(this.start, this.end));
    this.chunkedBytes += this.end - this.start;
    this.start = this.end;
  }
}

/** ASCII is copied, which is quicker than converting it. */
function bytesOf(text: string): Buffer {
  const bytes = Buffer.allocUnsafeSlow(Buffer.byteLength(text));
  bytes.write(text, bytes.length === text.length ? 'latin1' : 'utf8');
  return bytes;
}

function writeLength(slab: Buffer, at: number, type: number, length: number): number {
  slab[at] = type;
  let end = at + 2;
  for (let power = 10; power <= length; power *= 10) end++;
  for (let i = end - 1, rest = length; i > at; i--, rest = (rest / 10) | 0) slab[i] = ZERO + (rest % 10);
  return endLine(slab, end);
}

function endLine(slab: Buffer, at: number): number {
  slab[at] = CR;
  slab[at + 1] = LF;
  return at + 2;
}

/** Returns whether the text was all ASCII. If not, what it wrote is wrong. */
function copyAscii(text: string, slab: Buffer, at: number): boolean {
  let allBits = 0;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    slab[at + i] = code;
    allBits |= code;
  }
  return allBits < 0x80;
}
