import { quoteKeys, SlotwiseError } from '../base/errors';
import type { Field } from '../protocol/encode';
import { keySlot, startWithOneTag } from '../protocol/slot';
import { NO_SLOT } from '../routing/request';
import { ONLY_SLOT, type Topology } from '../topology/topology';
import { type CallContext, mapLoaded, withOptions } from './context';

/** The longest that a refusal waits to learn whether the seed is a single server. */
const ADVICE_WAIT_MS = 1000;

/** The one slot of keys that must not be split, or `CROSSSLOT`. */
export function commonSlot(topology: Topology, command: string, keys: readonly Field[]): number {
  if (topology.hasOneSlot) return ONLY_SLOT;
  const [first] = keys;
  if (first === undefined) return NO_SLOT;
  const slot = keySlot(first);
  if (keys.length === 1 || startWithOneTag(keys, 1)) return slot;
  const stray = keys.find((key) => key !== first && keySlot(key) !== slot);
  if (stray !== undefined) throw new CrossSlotError(command, [first, stray], topology.standalone);
  return slot;
}

export class CrossSlotError extends SlotwiseError {
  constructor(
    command: string,
    readonly keys: [Field, Field],
    isSingleServer: boolean,
  ) {
    const places = keys.map((key) => `${quoteKeys([key])} is in slot ${keySlot(key)}`).join(' and ');
    const wayOut = isSingleServer
      ? ' This is a single server: if the program will never meet a cluster, set the option standalone: true.'
      : '';
    super(
      'CROSSSLOT',
      `${command} needs its keys in one slot, but ${places}. Give them the same hash tag, as in {user:1}:name and {user:1}:email.${wayOut}`,
      { outcome: 'not-applied', command },
    );
  }
}

/** Rejects with why a call could not be planned. The advice for `CROSSSLOT` depends on the server, so a first call waits to meet that. */
export async function refusal(context: CallContext, error: unknown): Promise<never> {
  const { topology } = context.router;
  if (!(error instanceof CrossSlotError) || topology.seeds.length > 1) throw error;
  const command = error.command as string;
  const timeoutMs = Math.min(context.settings.timeoutMs, ADVICE_WAIT_MS);
  if (!topology.loaded)
    await mapLoaded(withOptions(context, { timeoutMs, failFast: true }), command).catch(() => {});
  throw topology.standalone ? new CrossSlotError(command, error.keys, true) : error;
}
