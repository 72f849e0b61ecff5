// How long calls took, against their deadlines and against what stood in their way.
import type { Breach, Call, Span } from '../history';
import { BLOB_BYTES, tagOf } from '../keys';
import { THIN_LINK } from '../plan';
import { breachBy, hasResolved } from './breach';
import { hungDialsFor } from './dials';
import { anyTouches, around, lengthOf, longestGap, overlaps, widen } from './spans';
import { keysWaitedFor, ofKind, type Timeline } from './timeline';

/** How long a client may wait for the answer to an unblock, or for a reply that is arriving after a stall. */
const GRACE_MS = 1000;
/** The goal is half. Other clients share the link. */
const LEAST_SHARE = 0.35;
/** A client has this long to find that it is overloaded, and is then judged over at least as long. */
const SETTLING_MS = 1400;

/** A block of 0 is for ever. */
const blockOf = ({ blockMs }: Call): number => (blockMs === 0 ? Infinity : (blockMs ?? 0));

export function* checkDeadlines(timeline: Timeline): Iterable<Breach> {
  const { lateMs } = timeline.allowance;
  for (const call of timeline.history.calls) {
    const { start, end, timeoutMs, abortedAt = Infinity, blockMs } = call;
    if (end === undefined) yield breachBy(call, 3, 'a call outlasted close()');
    const due = Math.min(start + timeoutMs + blockOf(call), abortedAt);
    const overdue = { from: due, until: timeline.spanOf(call).until };
    const allowedMs =
      lateMs +
      (blockMs === undefined && call.work !== 'close' ? 0 : GRACE_MS + 2 * timeline.history.plan.roundTripMs);
    if (overdue.until - due <= allowedMs) continue;
    const stalls = timeline
      .stallsOf(call.client)
      .map((it) => widen(it, 0, Math.min(GRACE_MS, it.until - it.from)));
    if (lengthOf(longestGap(overdue, stalls)) > allowedMs)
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

/** A `watch` that a fault sends round again joins the end of the queue for a lease, behind those that came meanwhile. */
function requeueingOf(timeline: Timeline, call: Call, faults: Span[]): Span[] {
  if (call.work !== 'watch') return [];
  const span = timeline.spanOf(call);
  const rejoinedAt = Math.max(...faults.filter((fault) => overlaps(fault, span)).map(({ until }) => until));
  return timeline.history.calls
    .filter((other) => other.client === call.client && other.needs?.includes('lease') && hasResolved(other))
    .map((other) => timeline.spanOf(other))
    .filter(({ from, until }) => from <= rejoinedAt && until < span.until);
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
    const breaks = timeline.breaksFor(call);
    const isBystander = !anyTouches([...obstacles, ...breaks], widen(span, recoveryMs, 0));
    const excuses = [
      ...obstacles,
      ...timeline.stallsOf(call.client),
      ...queueingOf(timeline, call),
      ...requeueingOf(timeline, call, [...obstacles, ...breaks]),
      ...hungDialsFor(timeline, call),
    ];
    const idleMs = lengthOf(longestGap(span, excuses)) - blockOf(call);
    const detail = `${idleMs} ms with nothing in its way`;
    if (isBystander && idleMs > callMs)
      yield breachBy(call, 6, 'a call to a healthy shard was held up', detail);
    else if (idleMs > recoveryMs)
      yield breachBy(call, 2, 'a call went on waiting after its trouble ended', detail);
  }
}

/** While nothing else disturbs a burst, a good part of what the link carries is served. */
export function* checkOverload(timeline: Timeline): Iterable<Breach> {
  const { calls, plan } = timeline.history;
  for (const burst of ofKind(timeline.troubles, 'congested')) {
    const offered = calls.filter(({ work, start }) => work === 'burst' && overlaps(burst, around(start, 0)));
    const [first] = offered;
    if (!first) continue;
    const others = [
      ...timeline.troublesOf(tagOf(first.key ?? '')).filter(({ kind }) => kind !== 'congested'),
      ...timeline.breaksFor(first),
      ...timeline.stallsOf(first.client),
      ...calls
        .filter(({ work }) => work === 'huge reply' || work === 'close')
        .map((it) => timeline.spanOf(it)),
      around(first.start, 0),
    ].map((span) => widen(span, first.timeoutMs, SETTLING_MS + 4 * plan.roundTripMs));
    const calm = longestGap({ from: first.start, until: (offered.at(-1) as Call).start }, others);
    const carried = Math.round(((lengthOf(calm) / 1000) * THIN_LINK.downloadBytesPerSecond) / BLOB_BYTES);
    const served = offered.filter(
      (call) => hasResolved(call) && overlaps(calm, around(call.start, 0)),
    ).length;
    if (lengthOf(calm) >= SETTLING_MS && served < LEAST_SHARE * carried)
      yield breachBy(first, 7, 'overload starved the callers', `${served} served of the ${carried} that fit`);
  }
}
