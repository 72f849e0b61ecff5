import type { Breach, Call, Span, Trouble } from '../history';
import { isSharded, TAGS, tagOf } from '../keys';
import { breachBy } from './breach';
import { anyTouches, around, widen } from './spans';
import { ofKind, type Timeline } from './timeline';

/** From each confirmation until shortly before its client was closed, when a message may still be on its way. */
function subscriptionsOf(
  timeline: Timeline,
): (Span & { client: string; channel: string; closedAt: number })[] {
  return timeline.eventsOf('subscribed').map(({ client, channel, at }) => {
    const closing = timeline.eventsOf('closing', client).find((event) => event.at >= at);
    const closedAt = closing?.at ?? timeline.history.end;
    return { client, channel, closedAt, from: at, until: closedAt - timeline.allowance.callMs };
  });
}

/** An ordinary channel may be heard through any primary. */
function troublesOfChannel(timeline: Timeline, channel: string): Trouble[] {
  const tags = isSharded(channel) ? [tagOf(channel)] : TAGS;
  return tags.flatMap((tag) => timeline.troublesOf(tag));
}

/** A message is heard once. If not, a gap is reported, and only while there is trouble or just after. */
export function* checkMessages(timeline: Timeline): Iterable<Breach> {
  const { recoveryMs, callMs } = timeline.allowance;
  const publishes = timeline.history.calls.filter(({ effect }) => effect === 'publish');
  for (const { client, channel, closedAt, ...span } of subscriptionsOf(timeline)) {
    const heard = timeline.eventsOf('message', client).filter((event) => event.channel === channel);
    const gaps = timeline.eventsOf('gap', client).filter((event) => event.channel === channel);
    const troubles = troublesOfChannel(timeline, channel);
    const stalls = timeline.stallsOf(client);
    const upsets = [...troubles, ...stalls].map((it) => widen(it, callMs, recoveryMs));
    // A subscriber cannot tell that the cluster bus has lost a message.
    const busFaults = ofKind(
      timeline.troubles,
      'isolated',
      'killed',
      'frozen',
      'slow',
      'refusing',
      'starved',
    );
    const isUnknowable = (at: number): boolean =>
      !isSharded(channel) && anyTouches(busFaults, around(at, recoveryMs, callMs));

    for (const publish of publishes.filter(({ key }) => key === channel)) {
      const [run, again] = timeline.runsOf(publish.token);
      if (!run || again || run.at < span.from || run.at > span.until) continue;
      const times = heard.filter(({ token }) => token === publish.token).length;
      const isReported = gaps.some(({ at }) => at >= run.at);
      const breach = (promise: number, check: string): Breach =>
        breachBy(publish, promise, check, `by ${client}`);
      if (times > 1 && !isReported) yield breach(6, 'a message was heard twice');
      if (times > 0 || isStray(timeline, publish, run.node, run.at)) continue;
      if (!anyTouches(upsets, around(run.at, 0)))
        yield breach(9, 'a message was missed with nothing in its way');
      else if (!isReported && !isUnknowable(run.at) && !anyTouches(upsets, around(closedAt, 0)))
        yield breach(2, 'a message was missed, and no gap reported');
    }
  }
}

/** Whether the node that took a message may have been unable to pass it on. */
function isStray(timeline: Timeline, publish: Call, node: string, at: number): boolean {
  const { recoveryMs, callMs } = timeline.allowance;
  const own = ofKind(timeline.troublesOn(node), 'isolated', 'killed', 'frozen');
  const isSplit = isSharded(publish.key ?? '') && timeline.isDamaged(publish);
  return (
    isSplit || timeline.history.strangers.includes(node) || anyTouches(own, around(at, recoveryMs, callMs))
  );
}
