import type { Breach, Call } from '../history';
import { FIRST_TOKEN, tagOf } from '../keys';
import { breachBy, hasResolved } from './breach';
import { becameAvailable } from './order';
import { anyTouches, around } from './spans';
import { ofKind, type Timeline } from './timeline';

/** Clocks are read in whole milliseconds. */
const CLOCK_MS = 2;

/** Replies that the caller knew to be wrong, and pairs that were read apart. */
export function* checkReplies(timeline: Timeline): Iterable<Breach> {
  for (const call of timeline.history.calls) {
    const { wrong, reply, keys, work } = call;
    const isPair = work === 'read pair' && keys !== undefined && Array.isArray(reply);
    const isTorn = isPair && reply[0] !== reply[1];
    if ((!wrong && !isTorn) || timeline.isDamaged(call)) continue;
    if (isTorn) yield breachBy(call, 5, 'keys with one tag were read apart', `got ${reply}`);
    else if (work.startsWith('script')) yield breachBy(call, 2, 'a script gave a wrong result', wrong);
    else yield breachBy(call, 6, 'a wrong reply', wrong);
  }
}

/** A read gives a value that its log had at some moment of the call, or a little before if it is cached. */
export function* checkReads(timeline: Timeline): Iterable<Breach> {
  const { calls, stored } = timeline.history;
  const writes = new Map(calls.map((call) => [call.token, call]));
  for (const read of calls.filter((call) => call.effect === 'read' && hasResolved(call))) {
    const { key = '', reply, source } = read;
    if (timeline.isDamaged(read)) continue;
    const log = stored[key] ?? [];
    const index = log.lastIndexOf(reply as string);
    const write = writes.get(reply as string);
    if (reply === null) yield breachBy(read, 9, 'a key that exists was read as missing');
    else if (reply !== FIRST_TOKEN && (write?.key !== key || write.start > timeline.spanOf(read).until))
      yield breachBy(read, 6, 'a wrong reply', `got the log that ends in ${reply}`);
    // A replica may be any way behind, and a value that replication lost has no place in the log.
    else if (source !== 'replica' && index >= 0 && timeline.damagedFrom(tagOf(key)) === Infinity) {
      const missed = log.slice(index + 1).flatMap((token) => writes.get(token) ?? []);
      yield* checkFreshness(timeline, read, missed);
    }
  }
}

function* checkFreshness(timeline: Timeline, read: Call, missed: Call[]): Iterable<Breach> {
  const { client, source, start, key = '' } = read;
  const span = timeline.spanOf(read);
  const isCached = source === 'cache' && read.keys === undefined;
  const { staleMs, invalidationMs } = timeline.allowance;
  const upsets = [...timeline.troublesOf(tagOf(key)), ...timeline.breaksFor(read)];
  const cachedMs = anyTouches(upsets, around(start, staleMs, 0)) ? staleMs : invalidationMs;
  const since = start - (isCached ? cachedMs : CLOCK_MS);
  const ranAt = ({ token }: Call): number => timeline.runsOf(token).at(-1)?.at ?? Infinity;
  const isOwn = (write: Call): boolean =>
    write.client === client &&
    write.number < read.number &&
    hasResolved(write) &&
    (!write.unordered || (write.end as number) < start) &&
    timeline.isSameClient(write, read);

  const old = missed.find((write) => ranAt(write) < since);
  const own = missed.find(isOwn);
  if ((!old && !own) || anyTouches(timeline.doubtsAbout(tagOf(key)), span)) return;
  // An invalidation queues behind whatever else is on the link.
  const isHeldUp = anyTouches(
    ofKind(timeline.troublesOf(tagOf(key)), 'congested', 'starved'),
    around(since, 0, start - since),
  );
  if (old && !(isCached && isHeldUp)) {
    const detail = `missed ${old.token}, which ran ${Math.round(start - ranAt(old))} ms before`;
    yield breachBy(
      read,
      isCached ? 9 : 4,
      isCached ? 'a stale value from the cache' : 'a stale read',
      detail,
    );
  } else if (own && !becameAvailable(timeline, client, span))
    yield breachBy(read, 4, "a read overtook its client's write", `${own.token} ${own.work}`);
}

/** A slow read is not sent to a second node while the first is at work on it. */
export function* checkSlowReads(timeline: Timeline): Iterable<Breach> {
  for (const call of timeline.history.calls.filter(({ effect }) => effect === 'echo')) {
    const runs = timeline.runsOf(call.token);
    const span = timeline.spanOf(call);
    const upsets = runs.flatMap(({ node }) => [
      ...timeline.breaksOf(node),
      ...ofKind(timeline.troublesOn(node), 'isolated', 'failover'),
    ]);
    if (
      runs.length > 1 &&
      !anyTouches([...upsets, ...timeline.obstaclesTo(call).filter(({ tag }) => tag)], span)
    )
      yield breachBy(call, 10, 'a slow read ran twice', `on ${runs.map(({ node }) => node)}`);
  }
}
