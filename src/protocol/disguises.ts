// Values that the parser cannot read are changed in place into ones that it can. An error, for which it would set
// `Error.stackTraceLimit` and so throw where intrinsics are frozen, is passed off as a status, as are RESP3's nil and
// double. Each gets a mark in the place of its LF, which the parser skips unread, and is turned back as its text is taken.

const byteOf = (character: string): number => character.charCodeAt(0);

export const STATUS = byteOf('+');
export const ERROR = byteOf('-');
export const INTEGER = byteOf(':');
export const BULK = byteOf('$');
export const ARRAY = byteOf('*');
export const NIL = byteOf('_');
export const DOUBLE = byteOf(',');
export const MAP = byteOf('%');
export const PUSH = byteOf('>');
const BOOLEAN = byteOf('#');
const ZERO = byteOf('0');

/** For each type of RESP3, that of RESP2 which is framed in the same way. */
export const FRAMED_AS: ReadonlyMap<number, number> = new Map([
  [NIL, STATUS],
  [DOUBLE, STATUS],
  [BOOLEAN, STATUS],
  [MAP, ARRAY],
  [PUSH, ARRAY],
  [byteOf('~'), ARRAY],
  [byteOf('='), BULK],
]);

/** `start` is the place of the value's type, and `end` that of its first CR. */
export function disguise(bytes: Buffer, start: number, end: number): void {
  const type = bytes[start] as number;
  const framing = FRAMED_AS.get(type) ?? STATUS;
  bytes[start] = type === BOOLEAN ? INTEGER : framing;
  if (type === BOOLEAN) bytes[start + 1] = ZERO + Number(bytes[start + 1] === byteOf('t'));
  else if (framing === STATUS) bytes[end + 1] = type;
  // A map has twice as many items as it says. The parser takes any byte for a digit, so the length need not grow.
  else if (type === MAP)
    for (let at = start + 1; at < end; at++) bytes[at] = 2 * (bytes[at] as number) - ZERO;
}

/** For a line whose CR is at `end`: its true type if it is a disguise, and otherwise LF. */
export function markOf(bytes: Buffer, end: number): number | undefined {
  return bytes[end + 1];
}
