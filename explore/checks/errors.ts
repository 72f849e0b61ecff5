// Every error, and every connection that was given up, needs a cause.
import type { Breach, Call, Span } from '../history';
import { TAGS } from '../keys';
import { breachBy } from './breach';
import { anyTouches, around, widen } from './spans';
import { ofKind, type Timeline } from './timeline';

const DIALS = { most: 25, withinMs: 2000 };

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
  const span = timeline.spanOf(call);
  const recently = widen(span, timeline.allowance.recoveryMs, 0);
  const ofNodes = timeline.nodesFor(call).flatMap((node) => timeline.troublesOn(node));
  const breaks = [
    ...timeline.nodesFor(call).flatMap((node) => timeline.breaksOf(node)),
    ...hangUpsOf(timeline, client),
  ];
  const isOverloaded = anyTouches(ofKind(ofNodes, 'congested'), recently);
  // The server ends a blocked command's wait when asked, and says whether it had handed over an item.
  const isNeedlessDoubt =
    call.effect === 'pop' &&
    error?.outcome === 'unknown' &&
    !anyTouches([...breaks, ...timeline.obstaclesTo(call)], span);

  switch (error?.code) {
    case 'TIMEOUT':
      return end - start >= timeoutMs - 2 || isOverloaded;
    case 'ABORTED':
      return call.abortedAt !== undefined && !isNeedlessDoubt;
    case 'CLOSED':
      return call.closedAt !== undefined && !isNeedlessDoubt;
    case 'CONNECTION_LOST':
      return call.work === 'huge reply' || (call.effect !== 'read' && anyTouches(breaks, span));
    case 'UNAVAILABLE':
      return (
        call.failFast === true &&
        (anyTouches(breaks, recently) || anyTouches([...ofNodes, ...timeline.obstaclesTo(call)], recently))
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
    const stall = timeline
      .stallsOf(client)
      .find((it) => anyTouches([it], around(at, timeline.allowance.lateMs)));
    const causes = [...timeline.breaksOf(node), ...changes, ...hangUpsOf(timeline, client)];
    if (!anyTouches(causes, { from: Math.min(at, stall?.from ?? at), until: at }))
      yield { promise: 10, check: 'a healthy connection was closed', at, detail: `${client}: ${reason}` };
  }
}

/** While nothing is wrong, a client uses the connections that it has. */
export function* checkDials(timeline: Timeline): Iterable<Breach> {
  const { plan, calls } = timeline.history;
  const { recoveryMs } = timeline.allowance;
  const troubles = [...timeline.troubles, ...TAGS.flatMap((tag) => timeline.troublesOf(tag))];
  for (const { id } of plan.clients) {
    const dials = timeline.eventsOf('dial', id);
    const own = calls.filter(
      ({ client, work }) => client === id && (work === 'huge reply' || work === 'close'),
    );
    const causes = [...troubles, ...own.map((call) => timeline.spanOf(call))].map((it) =>
      widen(it, 0, recoveryMs),
    );
    const storm = dials.find(({ at }, i) => {
      const until = dials[i + DIALS.most]?.at ?? Infinity;
      const isStarting = at - (dials[0]?.at ?? 0) < timeline.allowance.callMs / 2;
      return until - at < DIALS.withinMs && !isStarting && !anyTouches(causes, { from: at, until });
    });
    const detail = `${id} dialled over ${DIALS.most} times in ${DIALS.withinMs} ms`;
    if (storm) yield { promise: 10, check: 'a storm of dials', at: storm.at, detail };
  }
}
