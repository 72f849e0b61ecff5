import { invalidArgument, kindOf, quoteKeys, SlotwiseError } from '../base/errors';
import type { CallSettings } from '../base/options';
import { assumedFacts, blockingMs, type CommandFacts, keyPositions, lookup } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { keySlot } from '../protocol/slot';
import { BlockedCall } from '../routing/blocked-call';
import { NO_SLOT, type Receiver, Request } from '../routing/request';

/** The facts for a name given to `call`. */
export function factsNamed(name: unknown): CommandFacts {
  if (typeof name !== 'string' || !/^[!-~]{1,200}$/.test(name)) {
    const given = typeof name === 'string' ? 'empty, or several words' : kindOf(name);
    throw invalidArgument(
      `A command's name must be one word, as in call('CONFIG', 'GET', …), but it is ${given}.`,
    );
  }
  return lookup(name) ?? assumedFacts(name);
}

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
  const frame = new Frame(facts.word, fields);
  let request: Request;
  if (facts.singleKey && args.length > 0) {
    const key = fields[0] as Field;
    request = new Request(facts, keySlot(key), key, frame, settings, receiver, index);
  } else {
    const keys = keyPositions(facts, args).map((position) => fields[position] as Field);
    const slot = commonSlot(facts.name, keys);
    request = new Request(facts, slot, keys.length > 1 ? keys : keys[0], frame, settings, receiver, index);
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
  const stray = keys.find((key) => keySlot(key) !== slot);
  if (stray === undefined) return slot;
  throw new SlotwiseError(
    'CROSSSLOT',
    `${command} needs its keys in one slot, but ${quoteKeys([first])} is in slot ${slot} and ${quoteKeys([stray])} ` +
      `in slot ${keySlot(stray)}. Give them the same hash tag, as in {user:1}:name and {user:1}:email.`,
    { outcome: 'not-applied', command },
  );
}
