import { types } from 'node:util';
import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';
import { borrow, SHORTEST_RECYCLED } from './buffer-pool';

export type Argument = string | number | bigint | Uint8Array;

/** An argument that is checked, and that its caller can no longer change. */
export type Field = string | Buffer;

/** A command that is ready for the wire, and any that must follow it without a gap. */
export class Frame {
  next: Frame | undefined = undefined;

  constructor(
    readonly word: string,
    readonly fields: readonly Field[],
  ) {}

  /** Roughly its length on the wire, with that of the frames after it. */
  get size(): number {
    let size = 0;
    for (let frame: Frame | undefined = this; frame !== undefined; frame = frame.next) {
      const { fields } = frame;
      size += FRAMING * (fields.length + 2);
      for (let i = 0; i < fields.length; i++) size += (fields[i] as Field).length;
    }
    return size;
  }
}

const FRAMING = 8;

export function isArgument(value: unknown): value is Argument {
  if (typeof value === 'number') return !Number.isNaN(value);
  return typeof value === 'string' || typeof value === 'bigint' || types.isUint8Array(value);
}

export function toBytes(value: Argument): Buffer {
  if (typeof value !== 'object') return Buffer.from(String(value));
  return Buffer.isBuffer(value) ? value : Buffer.from(value.buffer, value.byteOffset, value.byteLength);
}

/**
 * Checks arguments and converts them in place, or throws. Bytes are copied, so the caller may reuse them.
 * The first `unnumbered` are not the caller's.
 */
export function toFields(command: string, args: unknown[], unnumbered = 0): Field[] {
  for (let i = 0; i < args.length; i++) {
    const arg = args[i];
    if (typeof arg === 'string') continue;
    if (!isArgument(arg)) throw notAnArgument(command, i - unnumbered, arg);
    args[i] = typeof arg === 'object' ? snapshot(arg) : String(arg);
  }
  return args as Field[];
}

function snapshot(bytes: Uint8Array): Buffer {
  if (bytes.length < SHORTEST_RECYCLED) return Buffer.from(bytes);
  const copy = borrow(bytes.length);
  copy.set(bytes);
  return copy;
}

/** Links frames so that they are written back to back. */
export function chain(first: Frame, rest: readonly Frame[]): Frame {
  rest.reduce((previous, frame) => {
    previous.next = frame;
    return frame;
  }, first);
  return first;
}

function notAnArgument(command: string, index: number, value: unknown): SlotwiseError {
  return invalidArgument(
    `Argument ${index + 1} of ${command} is ${kindOf(value)}. Pass a string, a Buffer, a number or a bigint.`,
    command,
  );
}
