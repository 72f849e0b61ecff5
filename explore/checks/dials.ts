import type { Breach, Call, Span } from '../history';
import { anyTouches, around, widen } from './spans';
import { ofKind, type Timeline } from './timeline';

const CONNECT_TIMEOUT_MS = 5000;
const DIALS = { inCalm: 30, inTrouble: 80, withinMs: 2000 };

/**
 * The times in which a call may be waiting for a dial that will never be answered, which takes `connectTimeoutMs` to
 * give up: one that was silenced as it logged in, or that reached a silent primary before its address passed on.
 */
export function hungDialsFor(timeline: Timeline, call: Call): Span[] {
  const { roundTripMs, viaEndpoints } = timeline.history.plan;
  const troubles = timeline.nodesFor(call).flatMap((node) => timeline.troublesOn(node));
  const isHung = (at: number): boolean =>
    anyTouches(ofKind(troubles, 'silenced'), around(at, 0, timeline.allowance.lateMs + 2 * roundTripMs)) ||
    (viaEndpoints &&
      anyTouches(ofKind(troubles, 'frozen', 'unreachable'), around(at, 0)) &&
      ofKind(troubles, 'replaced').some(({ until }) => until >= at));
  return timeline
    .eventsOf('dial', call.client)
    .filter(({ at }) => isHung(at))
    .map(({ at }) => widen(timeline.withStalls(call.client, around(at, 0)), 0, CONNECT_TIMEOUT_MS));
}

/** A client uses the connections that it has, and paces its dials when it loses them. */
export function* checkDials(timeline: Timeline): Iterable<Breach> {
  const { plan, calls, shards } = timeline.history;
  const { recoveryMs, callMs } = timeline.allowance;
  for (const { id } of plan.clients) {
    const dials = timeline.eventsOf('dial', id).map(({ at }) => at);
    const own = calls.filter(
      ({ client, work }) => client === id && (work === 'huge reply' || work === 'close'),
    );
    const causes = [
      ...shards.flat().flatMap((node) => timeline.breaksOf(node)),
      ...[
        ...ofKind(timeline.troubles, 'isolated', 'failover'),
        ...own.map((call) => timeline.spanOf(call)),
      ].map((span) => widen(span, 0, recoveryMs)),
      around(dials[0] ?? 0, callMs),
    ];
    const at = dials.find((from, i) => {
      const most = anyTouches(causes, around(from, 0, DIALS.withinMs)) ? DIALS.inTrouble : DIALS.inCalm;
      return (dials[i + most] ?? Infinity) - from < DIALS.withinMs;
    });
    if (at !== undefined) yield { promise: 10, check: 'a storm of dials', at, detail: `by ${id}` };
  }
}
