// Every error, and every connection that was given up, needs a cause.
import type { Breach, Call, Span } from '../history';
import { breachBy } from './breach';
import { hungDialsFor } from './dials';
import { anyTouches, around, widen } from './spans';
import { LOSING, ofKind, type Timeline } from './timeline';

/** A cached read joins an earlier miss that has this much of its time left, and ends with it. */
const SHARED_MISS = 0.95;

/** A reply over the server's limit ends the shared connection that it is first asked for on, and no other. */
function hangUpsOf(timeline: Timeline, client: string): Span[] {
  return timeline.history.calls
    .filter((call) => call.client === client && call.work === 'huge reply')
    .map((call) => {
      const span = timeline.spanOf(call);
      const first = timeline.eventsOf('nodeDown', client).find(({ at }) => at >= call.start);
      const isAlone = !anyTouches(timeline.obstaclesTo(call), span);
      return widen({ ...span, until: (isAlone && first?.at) || span.until }, 0, 20);
    });
}

function hasCause(timeline: Timeline, call: Call): boolean {
  const { error, start, end = start, timeoutMs, client } = call;
  const span = timeline.withStalls(client, timeline.spanOf(call));
  const recently = widen(span, timeline.allowance.recoveryMs, 0);
  const ofNodes = timeline.nodesFor(call).flatMap((node) => timeline.troublesOn(node));
  const breaks = [...timeline.breaksFor(call), ...hangUpsOf(timeline, client)];
  const isOverloaded = anyTouches(ofKind(ofNodes, 'congested'), recently);
  // The server ends a blocked command's wait when asked, and says whether it had handed over an item.
  const isNeedlessDoubt =
    call.effect === 'pop' &&
    error?.outcome === 'unknown' &&
    !anyTouches([...breaks, ...timeline.obstaclesTo(call)], span);

  // A lost connection alone never leaves an exactly-once write in doubt.
  const mayStayInDoubt =
    !call.exactlyOnce || call.failFast === true || anyTouches(ofKind(ofNodes, ...LOSING), recently);

  // With full coverage required, a node may say so for less time than the observer takes to ask again.
  const wasClusterDown =
    timeline.history.plan.fullCoverage &&
    /CLUSTERDOWN/.test(error?.message ?? '') &&
    anyTouches(ofKind(timeline.troubles, ...LOSING), recently);

  switch (error?.code) {
    case 'TIMEOUT':
      return end - start >= timeoutMs * (call.source === 'cache' ? SHARED_MISS : 1) - 2 || isOverloaded;
    case 'ABORTED':
      return call.abortedAt !== undefined && !isNeedlessDoubt;
    case 'CLOSED':
      // The run's last close does not wait for the server's answer.
      return call.closedAt !== undefined && (!isNeedlessDoubt || call.closedAt >= timeline.history.end);
    case 'CONNECTION_LOST':
      return (
        call.work === 'huge reply' || (call.effect !== 'read' && mayStayInDoubt && anyTouches(breaks, span))
      );
    case 'UNAVAILABLE':
      return (
        call.failFast === true &&
        (anyTouches(breaks, recently) ||
          wasClusterDown ||
          anyTouches([...ofNodes, ...timeline.obstaclesTo(call), ...hungDialsFor(timeline, call)], recently))
      );
    case 'QUEUE_FULL':
      return isOverloaded;
    default:
      return (
        call.fails === true ||
        (/\bOOM\b/.test(error?.message ?? '') && anyTouches(ofKind(ofNodes, 'full'), span))
      );
  }
}

export function* checkErrors(timeline: Timeline): Iterable<Breach> {
  for (const call of timeline.history.calls) {
    if (call.error && !hasCause(timeline, call))
      yield breachBy(call, 2, `an error with no cause: ${call.error.code}`);
  }
}

export function* checkConnections(timeline: Timeline): Iterable<Breach> {
  const nodes = timeline.history.shards.flat();
  for (const { client, node, reason, at } of timeline.eventsOf('nodeDown')) {
    if (!nodes.includes(node)) continue;
    const { recoveryMs } = timeline.allowance;
    // A node that is cut off may be left, and one that changes role ends connections itself.
    const changes = ofKind(timeline.troublesOn(node), 'isolated', 'failover').map((it) =>
      widen(it, 0, recoveryMs),
    );
    const causes = [...timeline.breaksOf(node), ...changes, ...hangUpsOf(timeline, client)];
    if (!anyTouches(causes, timeline.withStalls(client, around(at, 0))))
      yield { promise: 10, check: 'a healthy connection was closed', at, detail: `${client}: ${reason}` };
  }
}
