import { SlotwiseError } from '../base/errors';
import { blockingMs, type CommandSpec, keyPositions } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { BlockingCall } from '../routing/blocking';
import { type Receiver, Request } from '../routing/request';
import { commonSlot } from './common-slot';
import type { CallContext } from './context';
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
  { router: { topology }, settings }: CallContext,
  receiver: Receiver,
  index: number,
): Request {
  const fields = toFields(spec.name, args);
  if (settings.keyPrefix !== '') addPrefix(settings.keyPrefix, spec, fields);
  const frame = new Frame(spec.word, fields);
  let request: Request;
  if (spec.singleKey && args.length > 0) {
    const key = fields[0] as Field;
    request = new Request(spec, topology.slotOf(key), key, frame, settings, receiver, index);
  } else {
    const keys = keyPositions(spec, args).map((position) => fields[position] as Field);
    const slot = commonSlot(topology, spec.name, keys);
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

/** Keys as a request holds them. One key that is named several times is still one, and never gets `TRYAGAIN`. */
export function distinctKeys(keys: Field[]): Field | Field[] | undefined {
  const [first] = keys;
  const isSame = (key: Field): boolean =>
    key === first || (typeof key !== 'string' && Buffer.isBuffer(first) && key.equals(first));
  return keys.every(isSame) ? first : keys;
}
