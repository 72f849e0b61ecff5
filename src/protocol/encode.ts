import { types } from 'node:util';
import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';

export type Argument = string | number | bigint | Uint8Array;

/** Commands as they go on the wire. Text is the quick form; bytes serve binary and very large values. */
export type Payload = string | Buffer;

/** Past this a command becomes bytes, which can be written piecemeal and have no limit on length. */
const LONGEST_TEXT = 1 << 20;

const lengthLines = Array.from({ length: 512 }, (_, length) => `\r\n$${length}\r\n`);

/** What stands between one argument and the next, of this length. */
function lengthLine(length: number): string {
  return length < lengthLines.length ? (lengthLines[length] as string) : `\r\n$${length}\r\n`;
}

/** The start of a command, by its word and its number of arguments, for the few that recur. */
const heads = new Map<string, string[]>();
const CACHED_WORDS = 1024;
const CACHED_COUNTS = 16;

function head(word: string, count: number): string {
  const cached = heads.get(word)?.[count];
  if (cached !== undefined) return cached;
  // Unlike `+`, `join` gives a flat string, which is quicker to copy each time that it is sent.
  const text = ['*', count + 1, lengthLine(Buffer.byteLength(word)), word].join('');
  if (count < CACHED_COUNTS && heads.size < CACHED_WORDS) {
    const byCount = heads.get(word) ?? new Array<string>(CACHED_COUNTS);
    byCount[count] = text;
    heads.set(word, byCount);
  }
  return text;
}

export function isArgument(value: unknown): value is Argument {
  if (typeof value === 'number') return !Number.isNaN(value);
  return typeof value === 'string' || typeof value === 'bigint' || types.isUint8Array(value);
}

export function notAnArgument(word: string, index: number, value: unknown): SlotwiseError {
  return invalidArgument(
    `Argument ${index + 1} of ${word} is ${kindOf(value)}. Pass a string, a Buffer, a number or a bigint.`,
    word,
  );
}

export function toBytes(value: Argument): Buffer {
  if (typeof value !== 'object') return Buffer.from(String(value));
  return Buffer.isBuffer(value) ? value : Buffer.from(value.buffer, value.byteOffset, value.byteLength);
}

/** Encodes one command, or throws `INVALID_ARGUMENT`. Bytes are copied, so the caller may reuse them. */
export function encode(word: string, args: readonly unknown[]): Payload {
  let text = head(word, args.length);
  let parts: (string | Uint8Array)[] | undefined;
  for (let i = 0; i < args.length; i++) {
    let arg = args[i];
    if (typeof arg !== 'string') {
      if (!isArgument(arg)) throw notAnArgument(word, i, arg);
      if (typeof arg !== 'object') arg = String(arg);
    }
    const value = arg as string | Uint8Array;
    if (typeof value === 'string' && text.length + value.length < LONGEST_TEXT) {
      text += lengthLine(Buffer.byteLength(value)) + value;
    } else {
      parts ??= [];
      parts.push(text + lengthLine(Buffer.byteLength(value)), value);
      text = '';
    }
  }
  text += '\r\n';
  if (parts === undefined) return text;
  parts.push(text);
  return joinBytes(parts);
}

/** Several encoded commands as one payload. */
export function concatenate(payloads: readonly Payload[]): Payload {
  let length = 0;
  for (const payload of payloads) length += typeof payload === 'string' ? payload.length : LONGEST_TEXT;
  return length < LONGEST_TEXT ? payloads.join('') : joinBytes(payloads);
}

function joinBytes(parts: readonly (string | Uint8Array)[]): Buffer {
  let size = 0;
  for (const part of parts) size += Buffer.byteLength(part);
  const bytes = Buffer.allocUnsafe(size);
  let offset = 0;
  for (const part of parts) {
    if (typeof part === 'string') {
      offset += bytes.write(part, offset);
    } else {
      bytes.set(part, offset);
      offset += part.length;
    }
  }
  return bytes;
}
