// The width cells: a row for each, the clients that dropped out, and the cells that are behind.
import { bestPeer, cpuLead, lead, type Result } from '../figures';
import { rate, tableOf, times } from '../table';
import { WIDTH_LIMIT } from '../width';
import { titleOf } from '../workloads';

function verdict(results: Result[]): string {
  const ranked = results.flatMap((result) => {
    const ahead = result.failures.slotwise ? 0 : lead(result);
    return ahead === undefined ? [] : { name: result.workload, ahead };
  });
  const behind = ranked
    .filter(({ ahead }) => ahead < WIDTH_LIMIT)
    .sort((a, b) => a.ahead - b.ahead)
    .map(({ name, ahead }) => `\`${name}\` (${ahead === 0 ? 'failed' : times(ahead)})`);
  const count = `${ranked.length - behind.length} of ${ranked.length} cells reach ${WIDTH_LIMIT} of the best peer.`;
  return behind.length === 0 ? count : `${count} Behind, worst first: ${behind.join(', ')}.`;
}

export function formatWidth(results: Result[]): string {
  const rows = results.map((result) => ({
    workload: titleOf(result.workload),
    cell: result.workload,
    'slotwise ops/s': rate(result.figures.slotwise?.perSecond),
    'best peer': bestPeer(result) ?? '-',
    '÷ best': times(lead(result)),
    'CPU lead': times(cpuLead(result)),
  }));
  const dropped = results.flatMap(({ workload, failures }) =>
    Object.entries(failures).map(([client, why]) => `- ${client} dropped out of \`${workload}\`: ${why}`),
  );
  return [tableOf(rows), dropped.join('\n'), verdict(results)].filter(Boolean).join('\n\n');
}
