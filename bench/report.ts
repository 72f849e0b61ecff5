import { builtInNames, clientNames, peerNames } from './clients';
import { bestPeer, type Figures, type Result, ratio } from './figures';
import { table, whole } from './table';
import { type Target, type Workload, workloads } from './workloads';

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

/** Nothing is claimed unless every peer was measured: the missing one may have been the best. */
function reached(result: Result, { must, goal }: Target): string {
  const lead = ratio(result, 'slotwise', bestPeer(result));
  const complete = peerNames.every((name) => result.figures[name] || builtInNames.includes(name));
  if (lead === undefined || !complete) return '-';
  if (lead >= goal) return 'goal';
  return lead >= must ? 'must' : 'MISSED';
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

function summaryRow(result: Result): string[] {
  const { target }: Workload = workloads[result.workload];
  const { slotwise, 'slotwise-once': once } = result.figures;
  if (!target) return [titleOf(result), ...costs(once, slotwise)];
  const best = bestPeer(result);
  return [
    titleOf(result),
    ...costs(slotwise),
    best ?? '-',
    times(ratio(result, 'slotwise', best)),
    times(ratio(result, 'floor', best)),
    times(ratio(result, 'slotwise', bestPeer(result, builtInNames))),
    `${target.must} / ${target.goal}`,
    reached(result, target),
  ];
}

export function formatSummary(results: Result[]): string {
  const header = [
    'workload',
    'slotwise ops/s',
    'client µs/op',
    'server µs/op',
    'best peer',
    '÷ best',
    'floor ÷ best',
    '÷ built-in',
    'must / goal',
    'reached',
  ];
  const rows = results.map(summaryRow).map((row) => header.map((_, column) => row[column] ?? '-'));
  return table(header, rows);
}
