import { randomBytes } from 'node:crypto';
import { Frame } from './encode';

// Redis 7 and 8 leave line breaks in an error that Lua raises, so nothing in such an error says where it ends.
// A fence is a command, sent next, whose reply holds a word that no caller knows: the error ends where that begins.

const WORD = `slotwise-${randomBytes(8).toString('hex')}`;
const CR = 0x0d;
const LF = 0x0a;
const SPACE = 0x20;

/** For inside a transaction, where it runs if the script does. */
export function queuedFence(): Frame {
  return new Frame('PING', [WORD]);
}

/** For outside one. A server names a command that it does not know in any state, and to any user. */
export function unknownCommandFence(): Frame {
  return new Frame(WORD, []);
}

/** Finds the end of a fenced error, in bytes that come a piece at a time. */
export class FenceSearch {
  /** How much of the error has been looked through. */
  private searched = 0;

  /** Makes one line of the error at `start`, and returns where that line's CR is; or `end` if more must come. */
  flatten(bytes: Buffer, start: number, end: number): number {
    const error = bytes.subarray(start, end);
    const word = error.indexOf(WORD, this.searched);
    this.searched = word === -1 ? Math.max(0, error.length - WORD.length) : 0;
    if (word === -1) return end;
    // The word may have a line end of its own just before it, after its length.
    const length = error.lastIndexOf('\r\n', word - 3);
    if (length === -1) throw new Error('a fence came in the place of an error');
    for (let i = 0; i < length; i++) if (error[i] === CR || error[i] === LF) error[i] = SPACE;
    return start + length;
  }
}
