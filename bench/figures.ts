import { builtInNames, type ClientName, peerNames } from './clients';
import type { Round } from './driver';
import { fieldOf, racerOf, workloadOf } from './workloads';

export interface MeasuredRound extends Round {
  readonly serverCpuUs: number;
}

/** One client on one workload. An operation is one awaited call, so a whole batch counts once. */
export interface Figures {
  readonly perSecond: number;
  readonly perSecondByRound: number[];
  readonly clientCpuUs: number;
  readonly serverCpuUs: number;
  readonly p50Us: number;
  readonly p99Us: number;
}

export interface Result {
  readonly workload: string;
  /** Whether the servers were held to one core. */
  readonly pinned: boolean;
  readonly figures: Partial<Record<ClientName, Figures>>;
  /** Why each client that has no figures dropped out. */
  readonly failures: Partial<Record<ClientName, string>>;
}

/** Interpolates between neighbours, so the median of an even count favours neither. */
export function quantile(values: number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  const position = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(position)] ?? Number.NaN;
  const above = sorted[Math.ceil(position)] ?? Number.NaN;
  return below + (above - below) * (position % 1);
}

export const median = (values: number[]): number => quantile(values, 0.5);

/** Rates and CPU are medians of the rounds. Latencies are pooled, since one round has few samples past its p99. */
export function summarise(rounds: MeasuredRound[]): Figures {
  const perSecondByRound = rounds.map((round) => (round.operations / round.elapsedMs) * 1000);
  const latenciesUs = rounds.flatMap((round) => round.latenciesUs);
  return {
    perSecond: median(perSecondByRound),
    perSecondByRound,
    clientCpuUs: median(rounds.map((round) => round.clientCpuUs / round.operations)),
    serverCpuUs: median(rounds.map((round) => round.serverCpuUs / round.operations)),
    p50Us: median(latenciesUs),
    p99Us: quantile(latenciesUs, 0.99),
  };
}

export function bestPeer({ figures }: Result, among = peerNames): ClientName | undefined {
  const rate = (name: ClientName): number => figures[name]?.perSecond ?? 0;
  return among.filter((name) => figures[name]).sort((a, b) => rate(b) - rate(a))[0];
}

/** One client's throughput over another's, where both were measured. */
export function ratio({ figures }: Result, of: ClientName, to: ClientName | undefined): number | undefined {
  const [top, bottom] = [figures[of], to && figures[to]];
  return top && bottom && top.perSecond / bottom.perSecond;
}

/** The figures of the slotwise client that races the peers. */
export const racerFigures = ({ workload, figures }: Result): Figures | undefined =>
  figures[racerOf(workload)];

/** Its throughput over the best peer's. */
export const lead = (result: Result): number | undefined =>
  ratio(result, racerOf(result.workload), bestPeer(result));

/** The same, but only if every peer was measured: the missing one may have been the best. */
export function provenLead(result: Result): number | undefined {
  const { hasBuiltIn } = workloadOf(result.workload);
  const rivals = fieldOf(result.workload).filter(
    (name) => peerNames.includes(name) && !(hasBuiltIn && builtInNames.includes(name)),
  );
  return rivals.every((name) => result.figures[name]) ? lead(result) : undefined;
}

/** How many times slotwise's client CPU the thriftiest peer spends. It hardly depends on what limits the rate. */
export function cpuLead(result: Result): number | undefined {
  const ours = racerFigures(result);
  const peers = peerNames.flatMap((name) => result.figures[name]?.clientCpuUs ?? []);
  return ours && peers.length > 0 ? Math.min(...peers) / ours.clientCpuUs : undefined;
}

/** The share of the timed span in which a client was working rather than waiting. */
export function clientLoad({ figures }: Result, client: ClientName | undefined): number | undefined {
  const own = client && figures[client];
  return own && (own.perSecond * own.clientCpuUs) / 1e6;
}

/** The share of their one core that the servers used under slotwise. */
export function serverLoad(result: Result): number | undefined {
  const ours = racerFigures(result);
  return ours && result.pinned ? (ours.perSecond * ours.serverCpuUs) / 1e6 : undefined;
}

/** From this share of their core, the servers or a client are taken to be the limit. */
export const SATURATED = 0.9;

export const isServerBound = (result: Result): boolean => (serverLoad(result) ?? 0) >= SATURATED;
