// The parser sets `Error.stackTraceLimit` to make an error, which throws where intrinsics are frozen. So an error
// is passed off to it as a status, and turned back as it takes out the text.

const STATUS = 0x2b;
/** Takes the place of the LF after an error, which the parser skips unread. */
const MARK = 0x2d;

/** `start` is the place of the error's type, and `end` that of its CR. */
export function disguiseError(bytes: Buffer, start: number, end: number): void {
  bytes[start] = STATUS;
  bytes[end + 1] = MARK;
}

export function isDisguisedError(bytes: Buffer, end: number): boolean {
  return bytes[end + 1] === MARK;
}
