import { auditLists, type Lists, writeName } from '../faults/audit';
import type { Write } from '../faults/writes';
import { quantile } from '../figures';
import type { ClientProcess } from './client-process';
import { listKey, QUEUES, queueKey, type Usage } from './terms';

/** What was found once the cluster had recovered from one fault. */
export interface Checkpoint {
  readonly fault: string;
  readonly at: number;
  readonly usage: Usage;
  readonly stale: string[];
  readonly hits: number;
  readonly silent: string[];
}

/** One promise, and the instances in which it was broken. */
export type Finding = [promise: string, breaches: string[]];

export interface Trend {
  readonly name: keyof Usage;
  readonly early: number;
  readonly late: number;
  readonly allowed: number;
}

/** How far each may rise and be flat. Sockets and timers vary with the calls in flight and the leases lately used. */
const ALLOWED_RISE: Usage = { heap: 512 * 1024, external: 512 * 1024, sockets: 12, timers: 12 };

/** Compares the last quarter of the run with the second. In the first, code is still being compiled. */
export function findTrends(checkpoints: Checkpoint[]): Trend[] {
  const quarter = checkpoints.length / 4;
  return (Object.keys(ALLOWED_RISE) as (keyof Usage)[]).map((name) => {
    const samples = checkpoints.map(({ usage }) => usage[name]);
    const median = (nth: number): number =>
      quantile(samples.slice(Math.floor(quarter * (nth - 1)), Math.ceil(quarter * nth)), 0.5);
    return { name, early: median(2), late: median(4), allowed: ALLOWED_RISE[name] };
  });
}

export function auditCheckpoints(checkpoints: Checkpoint[]): Finding[] {
  const breaches = (find: (checkpoint: Checkpoint) => string[]): string[] =>
    checkpoints.flatMap((checkpoint, i) =>
      find(checkpoint).map((what) => `${what} after fault ${i + 1} (${checkpoint.fault})`),
    );
  return [
    ['stale cache entries', breaches(({ stale }) => stale)],
    ['times that the cache served nothing', breaches(({ hits }) => (hits === 0 ? ['no hit'] : []))],
    ['silent subscriptions', breaches(({ silent }) => silent)],
  ];
}

/** Sets what the client said against what the servers hold. */
export function auditWrites(
  client: ClientProcess,
  stored: Lists,
  ranOnLostPrimary: Set<string>,
  checkpoints: Checkpoint[],
): { findings: Finding[]; unreplicated: number } {
  const itemsOf = (key: string): number[] => stored.get(key) ?? [];
  const pushedTo = (list: number): string => (list < QUEUES ? queueKey(list) : listKey(list));
  const outcomeOf = ({ settledAt, error }: Write) => (settledAt && !error ? 'applied' : error?.outcome);
  const outcomes = new Map(client.writes.map((writes, list) => [pushedTo(list), writes.map(outcomeOf)]));

  const pushed = new Map(stored);
  const undelivered: string[] = [];
  for (let queue = 0; queue < QUEUES; queue++) {
    const [key, popped] = [queueKey(queue), itemsOf(listKey(queue))];
    pushed.set(key, [...popped, ...itemsOf(key)]);
    undelivered.push(
      ...popped.map((item) => writeName(key, item)).filter((name) => !client.popped.has(name)),
    );
  }
  const { lost, doubled, phantom } = auditLists(outcomes, pushed);
  const missing = lost.filter((name) => !ranOnLostPrimary.has(name));

  const wronglyAnswered = client.writes
    .slice(QUEUES)
    .flat()
    .filter((write) => {
      const items = itemsOf(listKey(write.list));
      const isRight = items[(write.reply as number) - 1] === write.number;
      return outcomeOf(write) === 'applied' && !isRight && items.includes(write.number);
    });
  const doubtfulPops = client.errors.filter(
    ({ work, outcome }) => work === 'blocking pop' && outcome === 'unknown',
  );
  // No fault outlasts a deadline, so only a write on the wire or one whose signal fired may fail.
  const unexpected = client.errors.filter(
    ({ work, code, outcome }) =>
      !(code === 'CONNECTION_LOST' && outcome === 'unknown') &&
      !(code === 'ABORTED' && work === 'firing signal'),
  );

  const issuedAt = new Map(
    client.writes.flat().map((write) => [writeName(pushedTo(write.list), write.number), write.issuedAt]),
  );
  const placed = (name: string): string => {
    const i = checkpoints.findIndex(({ at }) => at > (issuedAt.get(name) as number));
    return `${name} in fault ${i + 1} (${checkpoints[i]?.fault})`;
  };

  const findings: Finding[] = [
    ['writes doubled', doubled.map(placed)],
    ['writes acknowledged but missing', missing.map(placed)],
    ["writes 'not-applied' but applied", phantom.map(placed)],
    ['wrong replies', wronglyAnswered.map(({ list, number }) => writeName(listKey(list), number))],
    ["items popped, and neither given nor 'unknown'", undelivered.slice(doubtfulPops.length)],
    ['unexpected errors', unexpected.map(({ work, code, message }) => `${work}: ${code} ${message}`)],
  ];
  return { findings, unreplicated: lost.length - missing.length };
}
