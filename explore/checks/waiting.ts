// How long calls took, against their deadlines and against what stood in their way.
import type { Breach, Call, Span } from '../history';
import { BLOB_BYTES, tagOf } from '../keys';
import { THIN_LINK } from '../plan';
import { breachBy, hasResolved } from './breach';
import { anyTouches, longestGap, touching, widen } from './spans';
import { keysWaitedFor, ofKind, type Timeline } from './timeline';

/** How long a client may wait for the answer to an unblock, or for a reply that is arriving after a stall. */
const GRACE_MS = 1000;
/** The goal is half. Other clients share the link. */
const LEAST_SHARE = 0.35;
const SHORTEST_BURST_MS = 2500;

/** A block of 0 is for ever. */
const blockOf = ({ blockMs }: Call): number => (blockMs === 0 ? Infinity : (blockMs ?? 0));

export function* checkDeadlines(timeline: Timeline): Iterable<Breach> {
  const { lateMs } = timeline.allowance;
  for (const call of timeline.history.calls) {
    const { start, timeoutMs, abortedAt = Infinity, blockMs } = call;
    const due = Math.min(start + timeoutMs + blockOf(call), abortedAt);
    const overdue = { from: due, until: timeline.spanOf(call).until };
    const allowedMs =
      lateMs +
      (blockMs === undefined && call.work !== 'close' ? 0 : GRACE_MS + 2 * timeline.history.plan.roundTripMs);
    if (overdue.until - due <= allowedMs) continue;
    const stalls = timeline
      .stallsOf(call.client)
      .map((it) => widen(it, 0, Math.min(GRACE_MS, it.until - it.from)));
    if (longestGap(overdue, stalls) > allowedMs)
      yield breachBy(call, 3, 'a call outlasted its deadline', `due after ${due - start} ms`);
  }
}

/** The time that a call spends behind earlier ones of its client: on its keys, or for a lease. Those are judged themselves. */
function queueingOf(timeline: Timeline, call: Call): Span[] {
  const keys = keysWaitedFor(call);
  const primariesOf = (it: Call): string[] => (it.needs?.includes('lease') ? timeline.nodesFor(it) : []);
  const primaries = primariesOf(call);
  const isAhead = (other: Call): boolean =>
    call.work === 'close'
      ? blockOf(other) < Infinity
      : keysWaitedFor(other).some((key) => keys.includes(key)) ||
        primariesOf(other).some((node) => primaries.includes(node));
  return timeline.history.calls
    .filter(
      ({ client, number, end = Infinity }) =>
        client === call.client && number < call.number && end >= call.start,
    )
    .filter(isAhead)
    .map((other) => timeline.spanOf(other));
}

/** No call goes on waiting while its shard is well: neither a bystander's, nor one whose trouble has ended. */
export function* checkService(timeline: Timeline): Iterable<Breach> {
  const { callMs, recoveryMs } = timeline.allowance;
  for (const call of timeline.history.calls) {
    const span = timeline.spanOf(call);
    if (span.until - span.from <= callMs + blockOf(call) || call.work === 'huge reply') continue;
    const obstacles = timeline
      .obstaclesTo(call)
      .filter(({ kind }) => kind !== 'congested' || call.work !== 'upload');
    const breaks = timeline.nodesFor(call).flatMap((node) => timeline.breaksOf(node));
    const isBystander = !anyTouches([...obstacles, ...breaks], widen(span, recoveryMs, 0));
    const excuses = [...obstacles, ...timeline.stallsOf(call.client), ...queueingOf(timeline, call)];
    const idleMs = longestGap(span, excuses) - blockOf(call);
    const detail = `${idleMs} ms with nothing in its way`;
    if (isBystander && idleMs > callMs)
      yield breachBy(call, 6, 'a call to a healthy shard was held up', detail);
    else if (idleMs > recoveryMs)
      yield breachBy(call, 2, 'a call went on waiting after its trouble ended', detail);
  }
}

/** In the second half of a burst that nothing else disturbs, a good part of what the link carries is served. */
export function* checkOverload(timeline: Timeline): Iterable<Breach> {
  const congestions = ofKind(timeline.troubles, 'congested');
  for (const burst of congestions.filter(({ from, until }) => until - from >= SHORTEST_BURST_MS)) {
    const calls = timeline.history.calls.filter(
      ({ work, start, key = '' }) =>
        work === 'burst' &&
        start >= (burst.from + burst.until) / 2 &&
        start <= burst.until &&
        anyTouches(ofKind(timeline.troublesOf(tagOf(key)), 'congested'), burst),
    );
    const [first] = calls;
    if (!first || touching(congestions, widen(burst, timeline.allowance.recoveryMs, 0)).length > 1) continue;
    const others = [
      ...timeline.troublesOf(tagOf(first.key ?? '')).filter(({ kind }) => kind !== 'congested'),
      ...timeline.nodesFor(first).flatMap((node) => timeline.breaksOf(node)),
      ...timeline.stallsOf(first.client),
      ...timeline.history.calls
        .filter(({ work }) => work === 'huge reply' || work === 'close')
        .map((it) => timeline.spanOf(it)),
    ];
    const carried = (((burst.until - burst.from) / 2000) * THIN_LINK.downloadBytesPerSecond) / BLOB_BYTES;
    const served = calls.filter(hasResolved).length;
    if (served < LEAST_SHARE * carried && !anyTouches(others, widen(burst, timeline.allowance.callMs)))
      yield breachBy(
        first,
        7,
        'overload starved the callers',
        `${served} served of the ${Math.round(carried)} that fit`,
      );
  }
}
