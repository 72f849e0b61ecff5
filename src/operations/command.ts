import { quoteKeys, SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { blockingMs, type CommandFacts, keyPositions } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { keySlot, startWithOneTag } from '../protocol/slot';
import { BlockedCall } from '../routing/blocked-call';
import { NO_SLOT, type Receiver, Request } from '../routing/request';
import { addPrefix } from './prefix';

export function checkNotRefused({ refusal, name }: CommandFacts): void {
  if (refusal !== undefined) throw unsupported(name, refusal);
}

export function unsupported(command: string, reason: string): SlotwiseError {
  return new SlotwiseError('UNSUPPORTED', `${reason}.`, { outcome: 'not-applied', command });
}

/** The request for a command that goes whole to one node. `facts` are resolved and `args` expanded. */
export function commandRequest(
  facts: CommandFacts,
  args: unknown[],
  settings: CallSettings,
  receiver: Receiver,
  index: number,
): Request {
  const fields = toFields(facts.name, args);
  if (settings.keyPrefix !== '') addPrefix(settings.keyPrefix, facts, fields);
  const frame = new Frame(facts.word, fields);
  let request: Request;
  if (facts.singleKey && args.length > 0) {
    const key = fields[0] as Field;
    request = new Request(facts, keySlot(key), key, frame, settings, receiver, index);
  } else {
    const keys = keyPositions(facts, args).map((position) => fields[position] as Field);
    const slot = commonSlot(facts.name, keys);
    request = new Request(facts, slot, distinctKeys(keys), frame, settings, receiver, index);
  }
  const blockMs = facts.blocking === undefined ? undefined : blockingMs(facts, args);
  if (blockMs !== undefined) {
    request.blocked = new BlockedCall(request, blockMs);
    request.ordered = false;
  }
  return request;
}

/** The one slot of keys that must not be split, or `CROSSSLOT`. */
export function commonSlot(command: string, keys: readonly Field[]): number {
  const [first] = keys;
  if (first === undefined) return NO_SLOT;
  const slot = keySlot(first);
  if (keys.length === 1 || startWithOneTag(keys, 1)) return slot;
  const stray = keys.find((key) => key !== first && keySlot(key) !== slot);
  if (stray !== undefined) throw new CrossSlotError(command, [first, stray]);
  return slot;
}

export class CrossSlotError extends SlotwiseError {
  constructor(
    command: string,
    readonly keys: [Field, Field],
  ) {
    const places = keys.map((key) => `${quoteKeys([key])} is in slot ${keySlot(key)}`).join(' and ');
    super(
      'CROSSSLOT',
      `${command} needs its keys in one slot, but ${places}. Give them the same hash tag, as in {user:1}:name and {user:1}:email.`,
      { outcome: 'not-applied', command },
    );
  }
}

/** Keys as a request holds them. One key that is named several times is still one, and never gets `TRYAGAIN`. */
export function distinctKeys(keys: Field[]): Field | Field[] | undefined {
  const [first] = keys;
  const isSame = (key: Field): boolean =>
    key === first || (typeof key !== 'string' && Buffer.isBuffer(first) && key.equals(first));
  return keys.every(isSame) ? first : keys;
}
