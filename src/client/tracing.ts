import { tracingChannel } from 'node:diagnostics_channel';
import { type CommandFacts, resolve } from '../commands';
import { prefixed } from '../operations/prefix';
import type { Scope } from '../operations/scope';
import { isArgument, toBytes } from '../protocol/encode';
import { keySlot } from '../protocol/slot';

/** What `tracingChannel('slotwise:command')` publishes for each call. It holds no argument of the call. */
export interface TraceContext {
  /** The command's name in upper case, or `pipeline`, `multi` or `watch`. */
  command: string;
  /** How many commands a pipeline or a transaction has. */
  size?: number;
  /** For a command on one key: the slot, and its primary when the call was made, if known. */
  slot?: number;
  node?: string | undefined;
  /** Node adds one of these when the call settles. */
  result?: unknown;
  error?: unknown;
}

const channel = tracingChannel<unknown, TraceContext>('slotwise:command');
const { start, end, asyncStart, asyncEnd, error } = channel;

export function isTraced(): boolean {
  return (
    start.hasSubscribers ||
    asyncEnd.hasSubscribers ||
    error.hasSubscribers ||
    asyncStart.hasSubscribers ||
    end.hasSubscribers
  );
}

export function traced<T>(context: TraceContext, run: () => Promise<T>): Promise<T> {
  return isTraced() ? (channel.tracePromise(run, context) as unknown as Promise<T>) : run();
}

export function commandContext(scope: Scope, facts: CommandFacts, args: unknown[]): TraceContext {
  const context: TraceContext = { command: resolve(facts, args).name };
  const [key] = args;
  if (facts.singleKey && isArgument(key)) {
    context.slot = keySlot(prefixed(scope.settings.keyPrefix, toBytes(key)));
    context.node = scope.router.topology.owners[context.slot]?.label;
  }
  return context;
}
