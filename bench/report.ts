import { builtInNames, clientNames, peerNames } from './clients';
import { bestPeer, clientLoad, cpuLead, type Figures, type Result, ratio, serverLoad } from './figures';
import { table, whole } from './table';
import { fieldOf, groups, type Price, type Target, workloadOf } from './workloads';

const threeDigits = new Intl.NumberFormat('en-US', {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

const times = (value: number | undefined): string => value?.toFixed(2) ?? '-';

const percent = (share: number | undefined): string =>
  share === undefined ? '-' : `${whole.format(share * 100)}%`;

function titleOf({ workload }: Result): string {
  const { title, callers, setup } = workloadOf(workload);
  if (setup?.channels) return title;
  return `${title}, ${callers} ${callers === 1 ? 'caller' : 'callers'}`;
}

export function formatWorkload(result: Result): string {
  const best = bestPeer(result);
  const rows = clientNames.flatMap((client) => {
    const figures = result.figures[client];
    if (!figures) return [];
    const { perSecond, perSecondByRound, clientCpuUs, serverCpuUs, p50Us, p99Us } = figures;
    const spread = (Math.max(...perSecondByRound) - Math.min(...perSecondByRound)) / perSecond;
    return [
      [
        client,
        whole.format(perSecond),
        percent(spread),
        ...[clientCpuUs, serverCpuUs, p50Us, p99Us].map((us) =>
          Number.isNaN(us) ? '-' : threeDigits.format(us),
        ),
        times(ratio(result, client, best)),
      ],
    ];
  });
  const header = [
    'client',
    'ops/s',
    'spread',
    'client µs/op',
    'server µs/op',
    'p50 µs',
    'p99 µs',
    '÷ best peer',
  ];
  const failures = Object.entries(result.failures).map(
    ([client, reason]) => `${client} DROPPED OUT: ${reason}`,
  );
  return [`${result.workload}: ${titleOf(result)}`, table(header, rows), ...failures].join('\n\n');
}

/** From this share of their core, the servers or a client are taken to be the limit. */
const SATURATED = 0.9;

/** Nothing is claimed unless every peer was measured: the missing one may have been the best. */
function reached(result: Result, { must, goal = Infinity, unlessServerBound }: Target): string {
  const lead = ratio(result, 'slotwise', bestPeer(result));
  const rivals = fieldOf(result.workload).filter(
    (name) => peerNames.includes(name) && !builtInNames.includes(name),
  );
  if (lead === undefined || !rivals.every((name) => result.figures[name])) return '-';
  if (workloadOf(result.workload).setup?.channels) {
    const waited = (['slotwise', ...rivals] as const).some(
      (name) => (clientLoad(result, name) ?? 0) < SATURATED,
    );
    return `${lead >= must ? 'must' : 'MISSED'}${waited ? ', but a client was kept waiting' : ''}`;
  }
  if (lead >= must) return lead >= goal ? 'goal' : 'must';
  if ((serverLoad(result) ?? 0) < SATURATED) return 'MISSED';
  return unlessServerBound ? 'server-bound' : 'MISSED, server-bound';
}

const COSTS = [
  ['slotwise ops/s', 'perSecond', whole],
  ['client µs/op', 'clientCpuUs', threeDigits],
  ['server µs/op', 'serverCpuUs', threeDigits],
] as const;

/** Throughput and CPU, each with its ratio to `baseline` if there is one. */
function costs(figures: Figures | undefined, baseline?: Figures): Row {
  return Object.fromEntries(
    COSTS.map(([title, cost, style]) => {
      if (!figures) return [title, '-'];
      const text = style.format(figures[cost]);
      return [title, baseline ? `${text} (${times(figures[cost] / baseline[cost])}×)` : text];
    }),
  );
}

/** A summary's cells, by their column's title. */
type Row = Record<string, string>;

function raceRow(result: Result, target: Target): Row {
  const best = bestPeer(result);
  // A burst is published before it is timed, so the server's CPU says nothing of what limited the rate.
  const load: Row = workloadOf(result.workload).setup?.channels
    ? { 'server µs/op': '-', 'client busy': percent(clientLoad(result, 'slotwise')) }
    : { 'servers busy': percent(serverLoad(result)) };
  return {
    ...costs(result.figures.slotwise),
    ...load,
    'best peer': best ?? '-',
    '÷ best': times(ratio(result, 'slotwise', best)),
    'CPU lead': times(cpuLead(result)),
    'floor ÷ best': times(ratio(result, 'floor', best)),
    '÷ built-in': times(ratio(result, 'slotwise', bestPeer(result, builtInNames))),
    'must / goal': `${target.must} / ${target.goal ?? '-'}`,
    reached: reached(result, target),
  };
}

function priceRow(result: Result, { of, over, atMost }: Price): Row {
  const row = costs(result.figures[of], result.figures[over]);
  const cost = ratio(result, over, of);
  if (atMost === undefined || cost === undefined) return row;
  return {
    ...row,
    cost: times(cost),
    'at most': String(atMost),
    reached: cost <= atMost ? 'must' : 'MISSED',
  };
}

function summaryRow(result: Result): Row {
  const { target, price } = workloadOf(result.workload);
  return {
    workload: titleOf(result),
    ...(target && raceRow(result, target)),
    ...(price && priceRow(result, price)),
  };
}

/** A table for each group that has results, by the group's name. Empty columns are left out. */
export function formatSummaries(results: Result[]): Map<string, string> {
  const tables = new Map<string, string>();
  for (const [group, names] of groups) {
    const rows = names
      .flatMap((name) => results.findLast(({ workload }) => workload === name) ?? [])
      .map(summaryRow);
    const header = [...new Set(rows.flatMap(Object.keys))].filter((title) =>
      rows.some((row) => (row[title] ?? '-') !== '-'),
    );
    const cells = rows.map((row) => header.map((title) => row[title] ?? '-'));
    if (rows.length > 0) tables.set(group, table(header, cells));
  }
  return tables;
}
