import { builtInNames, clientNames, peerNames } from './clients';
import { bestPeer, type Result, ratio } from './figures';
import { workloads } from './workloads';

const whole = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat('en-US', {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

const times = (value: number | undefined): string => value?.toFixed(2) ?? '-';

/** A Markdown table, padded to read well in a terminal: the first column to the left, the rest to the right. */
function table(header: string[], rows: string[][]): string {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  );
  const rule = widths.map((width, column) => (column === 0 ? '' : ':').padStart(width, '-'));
  const pad = (cell: string, column: number): string =>
    column === 0 ? cell.padEnd(widths[0] ?? 0) : cell.padStart(widths[column] ?? 0);
  return [header, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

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
function reached(result: Result): string {
  const lead = ratio(result, 'slotwise', bestPeer(result));
  const complete = peerNames.every((name) => result.figures[name] || builtInNames.includes(name));
  if (lead === undefined || !complete) return '-';
  const { must, goal } = workloads[result.workload];
  if (lead >= goal) return 'goal';
  return lead >= must ? 'must' : 'MISSED';
}

export function formatSummary(results: Result[]): string {
  const rows = results.map((result) => {
    const best = bestPeer(result);
    const { must, goal } = workloads[result.workload];
    return [
      titleOf(result),
      best ?? '-',
      times(ratio(result, 'slotwise', best)),
      times(ratio(result, 'floor', best)),
      times(ratio(result, 'slotwise', 'floor')),
      String(must),
      String(goal),
      reached(result),
    ];
  });
  return table(
    [
      'workload',
      'best peer',
      'slotwise ÷ best',
      'floor ÷ best',
      'slotwise ÷ floor',
      'must',
      'goal',
      'reached',
    ],
    rows,
  );
}
