import type { CommandFacts } from '../commands';
import type { RawReply } from '../protocol/replies';

/** Presents a reply as its typed method promises. */
export function shapeReply(shape: CommandFacts['shape'], reply: RawReply, bigints: boolean): unknown {
  if (shape === 'record') return Array.isArray(reply) ? toRecord(reply) : reply;
  return shape === 'counter' && bigints ? toBigints(reply) : reply;
}

function toBigints(reply: RawReply): unknown {
  if (Array.isArray(reply)) return reply.map(toBigints);
  return typeof reply === 'number' ? BigInt(reply) : reply;
}

function toRecord(pairs: RawReply[]): Record<string, RawReply | undefined> {
  const record: Record<string, RawReply | undefined> = {};
  for (let i = 0; i < pairs.length; i += 2) {
    const field = String(pairs[i]);
    const value = pairs[i + 1];
    // Assigning to this name would set the prototype.
    if (field === '__proto__') {
      Object.defineProperty(record, field, { value, enumerable: true, writable: true, configurable: true });
    } else record[field] = value;
  }
  return record;
}
