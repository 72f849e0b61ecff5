// Every client's figures on one workload.
import { clientNames } from '../clients';
import { bestPeer, type Result, ratio } from '../figures';
import { micros, percent, type Row, rate, tableOf, times } from '../table';
import { titleOf } from '../workloads';

export function formatWorkload(result: Result): string {
  const best = bestPeer(result);
  const rows = clientNames.flatMap((client): Row[] => {
    const figures = result.figures[client];
    if (!figures) return [];
    const { perSecond, perSecondByRound, clientCpuUs, serverCpuUs, p50Us, p99Us } = figures;
    const row = {
      client,
      'ops/s': rate(perSecond),
      spread: percent((Math.max(...perSecondByRound) - Math.min(...perSecondByRound)) / perSecond),
      'client µs/op': micros(clientCpuUs),
      'server µs/op': micros(serverCpuUs),
      'p50 µs': micros(p50Us),
      'p99 µs': micros(p99Us),
      '÷ best peer': times(ratio(result, client, best)),
    };
    return [row];
  });
  const failures = Object.entries(result.failures).map(([client, why]) => `${client} DROPPED OUT: ${why}`);
  return [`${result.workload}: ${titleOf(result.workload)}`, tableOf(rows), ...failures].join('\n\n');
}
