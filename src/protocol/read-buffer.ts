import { borrow, recycle } from './buffer-pool';
import { LONGEST_REPLY } from './framing';

const FIRST_SIZE = 16 * 1024;
/** Traffic grows the memory to this. It grows further only for one reply, and is then given up. */
export const USUAL_SIZE = 256 * 1024;
const SMALLEST_READ = 4096;
const GROWTH = 4;
/** A promised length is believed only so far, so that memory stays in proportion to what has come. */
const GROWTH_ON_A_PROMISE = 16;

/** The memory that a socket reads into, in which each reply comes to lie in one piece. */
export class ReadBuffer {
  bytes: Buffer = Buffer.allocUnsafeSlow(FIRST_SIZE);
  filled = 0;
  private usual = this.bytes;

  /** Where the next read is to go. */
  get free(): Buffer {
    return this.filled === 0 ? this.bytes : this.bytes.subarray(this.filled);
  }

  /** Drops the first `taken` bytes, and makes room for a read. `promised` is the length of the next reply, or 0. */
  makeRoom(taken: number, promised: number): void {
    const { bytes, filled } = this;
    const rest = filled - taken;
    const isCramped = bytes.length - filled < SMALLEST_READ;
    if (isCramped && bytes.length < USUAL_SIZE) this.usual = Buffer.allocUnsafeSlow(bytes.length * GROWTH);
    if (rest <= this.usual.length - SMALLEST_READ) this.bytes = this.usual;
    else if (isCramped || taken > 0) this.bytes = borrow(sizeFor(rest, promised));
    if (rest > 0 && (taken > 0 || this.bytes !== bytes)) bytes.copy(this.bytes, 0, taken, filled);
    if (this.bytes !== bytes) recycle(bytes);
    this.filled = rest;
  }
}

function sizeFor(rest: number, promised: number): number {
  if (rest > LONGEST_REPLY - SMALLEST_READ) throw new Error('it is longer than 4 GiB');
  const wanted =
    promised > 0 ? Math.min(promised + SMALLEST_READ, rest * GROWTH_ON_A_PROMISE) : rest * GROWTH;
  return Math.min(wanted, LONGEST_REPLY);
}
