import type { SlotwiseError } from '../../base/errors';
import { preciseNow } from '../../base/timers';
import { type CommandSpec, lookup } from '../../commands';
import type { Node } from '../../nodes/node';
import { Frame } from '../../protocol/encode';
import { errorCode } from '../../protocol/reader';
import { SLOT_COUNT, tagFor } from '../../protocol/slot';
import { Request } from '../../routing/request';
import { ANY_ORDER } from '../../routing/route';
import type { Shard } from '../../topology/topology';
import { type CallContext, Deferred, forward, mapLoaded, withDeadline, withOptions } from '../context';
import { sendToNode } from '../node-call';

export interface HealthOptions {
  /** How long the primaries have to answer. Default 1,000. */
  timeoutMs?: number | undefined;
}

export interface ShardHealth {
  /** The primary's `host:port`. */
  node: string;
  /** The ranges of slots that it serves, ends included. */
  slots: [first: number, last: number][];
  healthy: boolean;
  /** How long it took to answer, if it did. */
  latencyMs: number | undefined;
  /** Why it is not healthy. */
  error: SlotwiseError | undefined;
}

export interface Health {
  /** Whether every slot has a primary, and every primary serves. */
  healthy: boolean;
  shards: ShardHealth[];
  /** How many slots no node serves: all of them, if no slot map could be loaded. */
  uncoveredSlots: number;
}

type Answer = Pick<ShardHealth, 'latencyMs' | 'error'>;

export async function health(outer: CallContext, timeoutMs = 1000): Promise<Health> {
  const context = withDeadline(withOptions(outer, { timeoutMs, failFast: false }));
  const { topology } = context.router;
  const answers = new Map<Node, Answer>();
  const unasked = (): Shard[] => [...topology.shards.values()].filter(({ primary }) => !answers.has(primary));
  const askAll = (): Promise<unknown> =>
    Promise.all(unasked().map(async (shard) => answers.set(shard.primary, await ask(context, shard))));
  await mapLoaded(context, 'health').catch(() => {});
  await Promise.all([askAll(), reloadMap(context)]);
  while (unasked().length > 0) await askAll();

  const shards = [...topology.shards.values()].map(({ primary, slots }): ShardHealth => {
    const { latencyMs, error } = answers.get(primary) as Answer;
    return { node: primary.label, slots: structuredClone(slots), healthy: !error, latencyMs, error };
  });
  const ranges = shards.flatMap(({ slots }) => slots);
  const uncoveredSlots = ranges.reduce((left, [first, last]) => left - (last - first + 1), SLOT_COUNT);
  return { healthy: uncoveredSlots === 0 && shards.every(({ healthy }) => healthy), shards, uncoveredSlots };
}

/** Only a new map shows a slot that has lost its owner, or a new primary. */
function reloadMap({ router, settings }: CallContext): Promise<unknown> {
  const reloaded = new Deferred();
  const wait = router.wait({ command: 'health', endsAtClose: true }, settings, reloaded);
  const candidates = router.topology.candidates();
  // A dial to a port that is shut off would take all of the time.
  const source = candidates.find(({ open }) => open) ?? candidates[0];
  if (source && !wait.settled) forward(router.topology.load(source), wait, 0);
  return reloaded.promise.catch(() => {});
}

/** It reads a key, since a node that finds its cluster down still answers `PING`. */
async function ask(context: CallContext, { primary, slots }: Shard): Promise<Answer> {
  const slot = slots[0]?.[0] as number;
  const key = `${context.settings.keyPrefix.split('{')[0]}{${tagFor(slot)}}`;
  const answer = new Deferred();
  const spec = (word: string): CommandSpec => lookup(word) as CommandSpec;
  const request = new Request(
    spec('EXISTS'),
    slot,
    key,
    new Frame('EXISTS', [key]),
    context.settings,
    answer,
    0,
  );
  const start = preciseNow();
  request.route = ANY_ORDER;
  // Only a primary that serves sends a read on to a migration's target.
  request.hooks = {
    afterReply: (reply) => (reply instanceof Error && errorCode(reply) === 'ASK' ? 0 : reply),
  };
  context.router.submit(request);
  try {
    await answer.promise.catch((error: SlotwiseError) => {
      if (error.code !== 'NOPERM') throw error;
      return sendToNode(context, primary.address, spec('PING'), new Frame('PING', []));
    });
    return { latencyMs: preciseNow() - start, error: undefined };
  } catch (error) {
    return { latencyMs: undefined, error: error as SlotwiseError };
  }
}
