import { combinedOutcome, SlotwiseError } from '../../base/errors';
import type { Merge } from '../../commands';
import type { Reply } from '../../protocol/reader';
import { keyIdentity } from '../../protocol/slot';

/** Makes the cluster's answer out of its nodes', or throws if one that it needs is missing. */
export function merge(command: string, how: Merge, answers: PromiseSettledResult<Reply>[]): Reply {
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

/** `WAITAOF` gives two counts. */
function least(a: Reply, b: Reply): Reply {
  return Array.isArray(a)
    ? a.map((item, i) => least(item, (b as Reply[])[i] ?? 0))
    : Math.min(a as number, b as number);
}

const MERGES: Record<Merge, (replies: Reply[]) => Reply> = {
  same: first,
  anySuccess: first,
  sum: (replies) => (replies as number[]).reduce((sum, count) => sum + count, 0),
  min: (replies) => replies.reduce(least),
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
