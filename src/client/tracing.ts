import { tracingChannel } from 'node:diagnostics_channel';
import { type CommandSpec, resolve } from '../commands';
import type { CallContext } from '../operations/context';
import { prefixed } from '../operations/prefix';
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

export function traced<T>(trace: TraceContext, run: () => Promise<T>): Promise<T> {
  return isTraced() ? (channel.tracePromise(run, trace) as unknown as Promise<T>) : run();
}

export function commandTrace(context: CallContext, spec: CommandSpec, args: unknown[]): TraceContext {
  const trace: TraceContext = { command: resolve(spec, args).name };
  const [key] = args;
  if (spec.singleKey && isArgument(key)) {
    trace.slot = keySlot(prefixed(context.settings.keyPrefix, toBytes(key)));
    trace.node = context.router.topology.owners[trace.slot]?.label;
  }
  return trace;
}
