// Sets what each write was told against what the servers ran and kept.
import type { Breach, Call, Execution } from '../history';
import { keysOf, TAGS, tagOf } from '../keys';
import { breachBy, hasResolved } from './breach';
import { anyTouches, around } from './spans';
import { ofKind, type Timeline } from './timeline';

/** How near to a kill a reply may have left without its line for the monitor. */
const BLIND_MS = 300;

const isWrite = ({ effect }: Call): boolean =>
  effect === 'append' || effect === 'push' || effect === 'publish';

export function* checkOutcomes(timeline: Timeline): Iterable<Breach> {
  const { calls, strangers, stored } = timeline.history;
  for (const call of calls.filter(isWrite)) {
    const runs = timeline.runsOf(call.token);
    const where = `ran on ${runs.map(({ node }) => node).slice(0, 3)}`;
    if (runs.some(({ node }) => strangers.includes(node)))
      yield breachBy(call, 9, 'a write went to another cluster');
    if (isDoubled(timeline, call, runs))
      yield breachBy(call, 1, 'a write ran twice', `${runs.length} runs; ${where}`);

    const kept = stored[call.key ?? '']?.includes(call.token);
    if (call.error?.outcome === 'not-applied' && (runs.length > 0 || kept))
      yield breachBy(call, 1, "a write was 'not-applied', and ran", where);

    const isAcknowledged = hasResolved(call) || call.error?.outcome === 'applied';
    if (isAcknowledged && runs.length === 0 && !kept && !mayBeUnseen(timeline, call))
      yield breachBy(call, 1, 'a write was acknowledged, and never ran');
  }
}

/**
 * A server that is killed may have replied without telling its monitor, and takes messages before it has a new
 * one. Redis 7.2 does not show a command that waited out a pause.
 */
function mayBeUnseen(timeline: Timeline, call: Call): boolean {
  const kills = ofKind(timeline.troubles, 'killed').map((kill) =>
    call.effect === 'publish' ? kill : around(kill.from, BLIND_MS),
  );
  const pauses = ofKind(timeline.troubles, 'paused', 'failover');
  return anyTouches([...kills, ...pauses], timeline.spanOf(call));
}

/** An exactly-once write rightly runs again where replication lost its first run along with the receipt. */
function isDoubled(timeline: Timeline, call: Call, runs: Execution[]): boolean {
  if (runs.length < 2 || !call.exactlyOnce) return runs.length > 1;
  const kept = timeline.history.stored[call.key ?? '']?.filter((token) => token === call.token) ?? [];
  return kept.length > 1 || runs.slice(0, -1).some((run) => !mayBeLost(timeline, call, run));
}

/** Replication is asynchronous, so a primary that is lost takes its last writes with it. */
function mayBeLost(timeline: Timeline, call: Call, { at }: Execution): boolean {
  const tag = tagOf(call.key ?? '');
  return timeline.damagedFrom(tag) < Infinity || timeline.doubtsAbout(tag).some(({ until }) => until >= at);
}

/** An acknowledged append is in its log, and its reply is the log's length up to there. */
export function* checkLogs(timeline: Timeline): Iterable<Breach> {
  const { calls, stored } = timeline.history;
  for (const call of calls.filter((call) => call.effect === 'append' && hasResolved(call))) {
    const log = stored[call.key ?? ''] ?? [];
    const index = log.indexOf(call.token);
    const [run, again] = timeline.runsOf(call.token);
    const length = log.slice(0, index + 1).join('').length;
    if (index < 0 && run && !mayBeLost(timeline, call, run))
      yield breachBy(call, 2, 'an acknowledged write is gone');
    if (
      index >= 0 &&
      !again &&
      call.reply !== length &&
      timeline.damagedFrom(tagOf(call.key ?? '')) === Infinity
    )
      yield breachBy(call, 6, 'a wrong reply', `got ${JSON.stringify(call.reply)} in place of ${length}`);
  }
}

/** Every item that was pushed is still there, or was given to one caller, or went to a pop that is `'unknown'`. */
export function* checkQueues(timeline: Timeline): Iterable<Breach> {
  const { calls, stored, start, end } = timeline.history;
  for (const tag of TAGS) {
    const { queue } = keysOf(tag);
    if (
      timeline.damagedFrom(tag) < Infinity ||
      anyTouches(timeline.doubtsAbout(tag), { from: start, until: end })
    )
      continue;
    const pops = calls.filter(({ effect, key }) => effect === 'pop' && key === queue);
    const found = [...pops.map(({ reply }) => reply), ...(stored[queue] ?? [])];
    const pushes = calls.filter(({ key, token }) => key === queue && timeline.runsOf(token).length === 1);
    const timesFound = ({ token }: Call): number => found.filter((item) => item === token).length;
    const doubtful = pops.filter(({ error, end }) => end === undefined || error?.outcome === 'unknown');
    for (const push of pushes.filter((push) => timesFound(push) > 1))
      yield breachBy(push, 1, 'an item was given twice');
    for (const push of pushes.filter((push) => timesFound(push) === 0).slice(doubtful.length))
      yield breachBy(push, 1, "an item was popped, and neither given nor 'unknown'");
  }
}
