// A workload's row in its group's table: slotwise against its target, or the price of a feature.
import { builtInNames } from '../clients';
import {
  bestPeer,
  clientLoad,
  cpuLead,
  type Figures,
  isServerBound,
  lead,
  provenLead,
  type Result,
  racerFigures,
  ratio,
  SATURATED,
  serverLoad,
} from '../figures';
import { micros, percent, type Row, rate, times } from '../table';
import { fieldOf, type Price, type Target, titleOf, workloadOf } from '../workloads';

function reached(result: Result, { must, goal = Infinity, unlessServerBound }: Target): string {
  const ahead = provenLead(result);
  if (ahead === undefined) return '-';
  if (workloadOf(result.workload).setup?.channels) {
    const waited = fieldOf(result.workload).some((name) => (clientLoad(result, name) ?? 0) < SATURATED);
    return `${ahead >= must ? 'must' : 'MISSED'}${waited ? ', but a client was kept waiting' : ''}`;
  }
  if (ahead >= must) return ahead >= goal ? 'goal' : 'must';
  if (!isServerBound(result)) return 'MISSED';
  return unlessServerBound ? 'server-bound' : 'MISSED, server-bound';
}

const COSTS = [
  ['slotwise ops/s', 'perSecond', rate],
  ['client µs/op', 'clientCpuUs', micros],
  ['server µs/op', 'serverCpuUs', micros],
] as const;

/** Throughput and CPU, each with its ratio to `baseline` if there is one. */
function costs(figures: Figures | undefined, baseline?: Figures): Row {
  return Object.fromEntries(
    COSTS.map(([title, cost, format]) => {
      if (!figures) return [title, '-'];
      const text = format(figures[cost]);
      return [title, baseline ? `${text} (${times(figures[cost] / baseline[cost])}×)` : text];
    }),
  );
}

function raceRow(result: Result): Row {
  const { target, racer, hasBuiltIn, setup } = workloadOf(result.workload);
  // A burst is published before it is timed, so the server's CPU says nothing of what limited the rate.
  const load: Row = setup?.channels
    ? { 'server µs/op': '-', 'client busy': percent(clientLoad(result, 'slotwise')) }
    : { 'servers busy': percent(serverLoad(result)) };
  return {
    ...costs(racerFigures(result), racer && result.figures.slotwise),
    ...load,
    'best peer': bestPeer(result) ?? '-',
    '÷ best': times(lead(result)),
    'CPU lead': times(cpuLead(result)),
    '÷ built-in': hasBuiltIn ? times(ratio(result, 'slotwise', bestPeer(result, builtInNames))) : '-',
    ...(target && {
      'must / goal': `${target.must} / ${target.goal ?? '-'}`,
      reached: reached(result, target),
    }),
  };
}

function priceRow(result: Result, { of, over, atMost }: Price): Row {
  const row = costs(result.figures[of], result.figures[over]);
  const cost = ratio(result, over, of);
  if (cost === undefined) return row;
  return {
    ...row,
    cost: times(cost),
    'at most': String(atMost),
    reached: cost <= atMost ? 'must' : 'MISSED',
  };
}

export function targetRow(result: Result): Row {
  const { price } = workloadOf(result.workload);
  return {
    workload: titleOf(result.workload),
    ...(price ? priceRow(result, price) : raceRow(result)),
  };
}
