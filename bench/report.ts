import { builtInNames, type ClientName, clientNames, peerNames } from './clients';
import { bestPeer, type Result, ratio } from './figures';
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

/** Throughput, and the CPU of the client and of the servers. */
function costs({ figures }: Result, client: ClientName): string[] {
  const found = figures[client];
  if (!found) return ['-', '-', '-'];
  return [whole.format(found.perSecond), ...[found.clientCpuUs, found.serverCpuUs].map(threeDigits.format)];
}

function summaryRows(result: Result): string[][] {
  const { target }: Workload = workloads[result.workload];
  const plain = [titleOf(result), ...costs(result, 'slotwise')];
  if (!target) {
    const share = times(ratio(result, 'slotwise-once', 'slotwise'));
    return [
      plain,
      [`the same with \`exactlyOnce\` (${share} of the rate)`, ...costs(result, 'slotwise-once')],
    ];
  }
  const best = bestPeer(result);
  return [
    [
      ...plain,
      best ?? '-',
      times(ratio(result, 'slotwise', best)),
      times(ratio(result, 'floor', best)),
      times(ratio(result, 'slotwise', bestPeer(result, builtInNames))),
      `${target.must} / ${target.goal}`,
      reached(result, target),
    ],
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
  const rows = results.flatMap(summaryRows).map((row) => header.map((_, column) => row[column] ?? '-'));
  return table(header, rows);
}
