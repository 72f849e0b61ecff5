import { quoteKeys, SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { blockingMs, type CommandSpec, keyPositions } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { keySlot, startWithOneTag } from '../protocol/slot';
import { BlockingCall } from '../routing/blocking';
import { NO_SLOT, type Receiver, Request } from '../routing/request';
import { addPrefix } from './prefix';

export function checkSupported({ unsupportedReason, name }: CommandSpec): void {
  if (unsupportedReason !== undefined) throw unsupported(name, unsupportedReason);
}

export function unsupported(command: string, reason: string): SlotwiseError {
  return new SlotwiseError('UNSUPPORTED', `${reason}.`, { outcome: 'not-applied', command });
}

/** The request for a command that goes whole to one node. `spec` is resolved and `args` expanded. */
export function commandRequest(
  spec: CommandSpec,
  args: unknown[],
  settings: CallSettings,
  receiver: Receiver,
  index: number,
): Request {
  const fields = toFields(spec.name, args);
  if (settings.keyPrefix !== '') addPrefix(settings.keyPrefix, spec, fields);
  const frame = new Frame(spec.word, fields);
  let request: Request;
  if (spec.singleKey && args.length > 0) {
    const key = fields[0] as Field;
    request = new Request(spec, keySlot(key), key, frame, settings, receiver, index);
  } else {
    const keys = keyPositions(spec, args).map((position) => fields[position] as Field);
    const slot = commonSlot(spec.name, keys);
    request = new Request(spec, slot, distinctKeys(keys), frame, settings, receiver, index);
  }
  const blockMs = spec.blocking === undefined ? undefined : blockingMs(spec, args);
  if (blockMs !== undefined) request.route = new BlockingCall(request, blockMs);
  return request;
}

/** A request that keeps a call's place on these keys, and has its deadline, until `ready` lets it be planned. */
export function placeholder(
  like: Pick<Request, 'spec' | 'slot' | 'frame' | 'settings' | 'receiver' | 'index'>,
  keys: Field[],
  ready: (isWanted: () => boolean) => Promise<unknown>,
  plan: () => Request | undefined,
): Request {
  const { spec, slot, frame, settings, receiver, index } = like;
  const request = new Request(spec, slot, distinctKeys(keys), frame, settings, receiver, index);
  request.route = {
    kind: 'placeholder',
    keepsOrder: false,
    ready: () => ready(() => !request.settled),
    plan,
  };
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
