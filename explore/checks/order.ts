import type { Breach, Call, Execution, Span } from '../history';
import { breachBy, hasResolved } from './breach';
import { around, overlaps, widen } from './spans';
import type { Timeline } from './timeline';

const REFUSALS = ['CLUSTERDOWN', 'LOADING', 'BUSY', 'MASTERDOWN', 'READONLY'];

/**
 * Promise 4's limit: a node refused one command and, having become available, ran the next on the same wire.
 * The client then reports a refusal at about the time of that run.
 */
export function becameAvailable(timeline: Timeline, client: string, ran: Span): boolean {
  const lateMs = timeline.allowance.lateMs + timeline.history.plan.roundTripMs;
  const heard = widen({ ...timeline.withStalls(client, ran), from: ran.from }, 1, lateMs);
  return timeline
    .eventsOf('refusal', client)
    .some(({ at, reason }) => REFUSALS.includes(reason) && overlaps(heard, around(at, 0)));
}

export function* checkOrder(timeline: Timeline): Iterable<Breach> {
  /** By client and key, the write that ran last among those issued so far. */
  const latest = new Map<string, { call: Call; run: Execution }>();
  for (const call of timeline.history.calls) {
    const runs = timeline.runsOf(call.token);
    // A deposed primary may wake, and run its copy of an exactly-once write that has long been answered.
    const run = runs.findLast(({ at }) => at <= timeline.spanOf(call).until + 1) ?? runs[0];
    // A write that is 'unknown' may still be on its way.
    if (call.effect !== 'append' || call.unordered || !run || !hasResolved(call)) continue;
    const place = `${call.client} ${call.key}`;
    const earlier = latest.get(place);
    if (!earlier || earlier.run.at <= run.at || !timeline.isSameClient(earlier.call, call))
      latest.set(place, { call, run });
    else if (!becameAvailable(timeline, call.client, around(run.at, 0)))
      yield breachBy(call, 4, 'a write overtook an earlier one', earlier.call.token);
  }
}
