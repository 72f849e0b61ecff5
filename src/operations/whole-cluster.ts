import type { Address } from '../base/address';
import { combinedOutcome, SlotwiseError } from '../base/errors';
import { type CommandFacts, expand, lookup, type Merge, resolve } from '../commands';
import { Frame, toFields } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { keyIdentity } from '../protocol/slot';
import { NO_FRAME, NO_SLOT, Request } from '../routing/request';
import type { Shard } from '../topology/topology';
import { checkNotRefused, commandRequest, factsNamed, unsupported } from './command';
import { Deferred, type Scope } from './scope';

/** Resolves once the slot map is loaded. It is a request for no replies, so it has a call's deadline and signal. */
export function mapLoaded({ router, settings }: Scope, command: string): Promise<unknown> {
  const deferred = new Deferred();
  const facts = { ...(lookup('PING') as CommandFacts), name: command };
  const request = new Request(facts, NO_SLOT, undefined, NO_FRAME, settings, deferred, 0);
  request.replies = 0;
  router.submit(request);
  return deferred.promise;
}

/** Sends a command to one node, which may answer with a redirect: that is then the error. */
export async function callNode(scope: Scope, node: Address, name: unknown, given: unknown[]): Promise<Reply> {
  const facts = resolve(factsNamed(name), given);
  scope.router.shutdown.guard(facts.name);
  checkNotRefused(facts);
  const deferred = new Deferred<Reply>();
  const request = commandRequest(facts, expand(facts, given), scope.settings, deferred, 0);
  request.pinned = node;
  request.slot = NO_SLOT;
  request.ordered = false;
  scope.router.submit(request);
  return deferred.promise;
}

/** Prepares a command that asks every shard, or every node, and merges their answers. Throws if it has no such answer. */
export function wholeClusterCall(scope: Scope, facts: CommandFacts, args: unknown[]): () => Promise<unknown> {
  const { spread } = facts;
  if (spread === undefined || spread.to === 'one') throw unsupported(facts.name, spread?.advice ?? '');
  const frame = new Frame(facts.word, toFields(facts.name, args));
  const { topology } = scope.router;
  return async () => {
    if (!topology.loaded) await mapLoaded(scope, facts.name);
    const asked = [...topology.shards.values()].flatMap((shard) => [
      ask(scope, facts, frame, shard),
      ...(spread.to === 'all' ? shard.replicas.map(({ address }) => ask(scope, facts, frame, address)) : []),
    ]);
    return merge(facts.name, spread.merge, await Promise.allSettled(asked));
  };
}

/** A shard is reached by way of one of its slots, so the request follows a failover. */
function ask(
  { router, settings }: Scope,
  facts: CommandFacts,
  frame: Frame,
  to: Shard | Address,
): Promise<Reply> {
  const deferred = new Deferred<Reply>();
  const request = new Request(facts, NO_SLOT, undefined, frame, settings, deferred, 0);
  if ('host' in to) request.pinned = to;
  else {
    const slot = router.topology.owners.indexOf(to.primary, to.slots[0]?.[0]);
    if (slot === -1) request.pinned = to.primary.address;
    else request.slot = slot;
  }
  router.submit(request);
  return deferred.promise;
}

function merge(command: string, how: Merge, answers: PromiseSettledResult<Reply>[]): Reply {
  const replies = answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
  const failures = answers.flatMap((answer) =>
    answer.status === 'rejected' ? [{ error: answer.reason as SlotwiseError }] : [],
  );
  const cause = failures[0]?.error;
  if (cause === undefined || (how === 'anySuccess' && replies.length > 0)) return MERGES[how](replies);
  throw new SlotwiseError(
    cause.code,
    `${command} failed on ${failures.length} of ${answers.length} nodes: ${cause.message}`,
    {
      outcome: combinedOutcome(failures, answers.length),
      command,
      node: cause.node,
      cause,
    },
  );
}

type Name = string | Buffer;

const first = (replies: Reply[]): Reply => replies[0] ?? null;

const MERGES: Record<Merge, (replies: Reply[]) => Reply> = {
  same: first,
  anySuccess: first,
  sum: (replies) => (replies as number[]).reduce((sum, count) => sum + count, 0),
  min: (replies) => Math.min(...(replies as number[])),
  concat: (replies) => (replies as Reply[][]).flat(),
  union: (replies) => [
    ...new Map((replies as Name[][]).flat().map((name) => [keyIdentity(name), name])).values(),
  ],
  every: (replies) =>
    (replies as number[][]).reduce((all, flags) => all.map((flag, i) => flag & (flags[i] ?? 0))),
  // Each node lists the names in the order that they were asked for.
  sumPairs: (replies) =>
    (replies as Reply[][]).reduce((all, pairs) =>
      all.map((item, i) => (i % 2 === 0 ? item : (item as number) + (pairs[i] as number))),
    ),
  random: (replies) => {
    const found = replies.filter((reply) => reply !== null);
    return found[Math.floor(Math.random() * found.length)] ?? null;
  },
};
