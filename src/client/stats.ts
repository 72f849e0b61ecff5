import type { Cache } from '../cache/cache';
import { Counters, type Totals } from '../nodes/counters';
import type { NodeBacklog } from '../nodes/node';
import type { Router } from '../routing/router';

export interface Counts extends Totals {
  /** The backlog at this moment. */
  queuedCommands: number;
  queuedBytes: number;
}

export interface Stats extends Counts {
  /** Each key of an `mget` counts as one read. `bypassReason` is set while reads from some node go uncached. */
  cache: { hits: number; misses: number; bytes: number; bypassReason?: string };
  /** By `host:port`. The totals also count nodes that have left. */
  nodes: Record<string, Counts & { connected: boolean }>;
}

function counts(counters: Counters, backlogs: NodeBacklog[]): Counts {
  return {
    ...counters,
    queuedCommands: backlogs.reduce((sum, { commands }) => sum + commands, 0),
    queuedBytes: backlogs.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}

export function statsOf({ topology, unrouted }: Router, cache: Cache | undefined): Stats {
  const nodes = [...topology.nodes.values()];
  const bypassReason = cache?.bypassReason;
  const total = nodes.reduce(
    (sum, { counters }) => sum.add(counters),
    new Counters().add(topology.unattributed),
  );
  return {
    ...counts(total, [unrouted, ...nodes.map(({ backlog }) => backlog)]),
    cache: {
      hits: cache?.hits ?? 0,
      misses: cache?.misses ?? 0,
      bytes: cache?.store.bytes ?? 0,
      ...(bypassReason && { bypassReason }),
    },
    nodes: Object.fromEntries(
      nodes.map((node) => [
        node.label,
        { ...counts(node.counters, [node.backlog]), connected: node.connected },
      ]),
    ),
  };
}
