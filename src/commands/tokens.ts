/** No keyword or number is this long, so a larger argument is a value and is not worth decoding. */
const LONGEST_TOKEN = 64;
const PRINTABLE_ASCII = /^[ -~]*$/;

function textOf(arg: unknown): string {
  if (typeof arg === 'string') return arg.length > LONGEST_TOKEN ? '' : arg;
  if (!ArrayBuffer.isView(arg) || arg.byteLength > LONGEST_TOKEN) return '';
  return Buffer.from(arg.buffer, arg.byteOffset, arg.byteLength).toString('latin1');
}

/** The argument in upper case, to compare with keywords; `''` if it cannot be one. */
export function keywordOf(arg: unknown): string {
  const text = textOf(arg);
  // Some other letters have an ASCII capital, such as the long s, but not for the server.
  return PRINTABLE_ASCII.test(text) ? text.toUpperCase() : '';
}

/** The number that the argument spells, or `NaN`. */
export function numberOf(arg: unknown): number {
  if (typeof arg === 'number' || typeof arg === 'bigint') return Number(arg);
  const text = textOf(arg);
  return text === '' ? Number.NaN : Number(text);
}
