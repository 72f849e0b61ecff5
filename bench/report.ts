import { builtInNames, clientNames, peerNames } from './clients';
import { bestPeer, cpuLead, type Figures, type Result, ratio, serverLoad } from './figures';
import { table, whole } from './table';
import { fieldOf, groups, type Target, workloads } from './workloads';

const threeDigits = new Intl.NumberFormat('en-US', {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

const times = (value: number | undefined): string => value?.toFixed(2) ?? '-';

function titleOf({ workload }: Result): string {
  const { title, callers } = workloads[workload];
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
        `${whole.format(spread * 100)}%`,
        ...[clientCpuUs, serverCpuUs, p50Us, p99Us].map(threeDigits.format),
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
  const failures = Object.entries(result.failures).map(([client, reason]) => `${client} FAILED: ${reason}`);
  return [`${result.workload}: ${titleOf(result)}`, table(header, rows), ...failures].join('\n\n');
}

/** From this share of their core, the servers are taken to be the limit. */
const SERVER_BOUND = 0.9;

/** Nothing is claimed unless every peer was measured: the missing one may have been the best. */
function reached(result: Result, { must, goal = Infinity, unlessServerBound }: Target): string {
  const lead = ratio(result, 'slotwise', bestPeer(result));
  const rivals = fieldOf(result.workload).filter(
    (name) => peerNames.includes(name) && !builtInNames.includes(name),
  );
  if (lead === undefined || !rivals.every((name) => result.figures[name])) return '-';
  if (lead >= must) return lead >= goal ? 'goal' : 'must';
  if ((serverLoad(result) ?? 0) < SERVER_BOUND) return 'MISSED';
  return unlessServerBound ? 'server-bound' : 'MISSED, server-bound';
}

const COSTS = [
  ['perSecond', whole],
  ['clientCpuUs', threeDigits],
  ['serverCpuUs', threeDigits],
] as const;

/** Throughput and CPU, each with its ratio to `baseline` if there is one. */
function costs(figures: Figures | undefined, baseline?: Figures): string[] {
  return COSTS.map(([cost, style]) => {
    if (!figures) return '-';
    const text = style.format(figures[cost]);
    return baseline ? `${text} (${times(figures[cost] / baseline[cost])}×)` : text;
  });
}

const SUMMARY_HEADER = [
  'workload',
  'slotwise ops/s',
  'client µs/op',
  'server µs/op',
  'servers busy',
  'best peer',
  '÷ best',
  'CPU lead',
  'floor ÷ best',
  '÷ built-in',
  'must / goal',
  'reached',
];

function summaryRow(result: Result): string[] {
  const { target } = workloads[result.workload];
  const { slotwise, 'slotwise-once': once } = result.figures;
  if (!target) return [titleOf(result), ...costs(once, slotwise)];
  const best = bestPeer(result);
  const load = serverLoad(result);
  return [
    titleOf(result),
    ...costs(slotwise),
    load === undefined ? '-' : `${whole.format(load * 100)}%`,
    best ?? '-',
    times(ratio(result, 'slotwise', best)),
    times(cpuLead(result)),
    times(ratio(result, 'floor', best)),
    times(ratio(result, 'slotwise', bestPeer(result, builtInNames))),
    `${target.must} / ${target.goal ?? '-'}`,
    reached(result, target),
  ];
}

/** A table for each group that has results, by the group's name. Empty columns are left out. */
export function formatSummaries(results: Result[]): Map<string, string> {
  const tables = new Map<string, string>();
  for (const [group, names] of groups) {
    const rows = names
      .flatMap((name) => results.findLast(({ workload }) => workload === name) ?? [])
      .map(summaryRow);
    const filled = (_: string, column: number): boolean => rows.some((row) => (row[column] ?? '-') !== '-');
    if (rows.length > 0)
      tables.set(
        group,
        table(
          SUMMARY_HEADER.filter(filled),
          rows.map((row) => row.filter(filled)),
        ),
      );
  }
  return tables;
}
