// The README's table of exactly-once writes beside plain ones.
import { bestPeer, lead, type Result, racerFigures } from '../figures';
import { type Row, rate, tableOf, times } from '../table';
import { onceNames, titleOf, workloadOf } from '../workloads';

export const mainOnceNames = onceNames.filter((name) => workloadOf(name).target);

function onceRow(result: Result): Row {
  const best = bestPeer(result);
  return {
    'calls a second': titleOf(result.workload),
    'slotwise, plain': rate(result.figures.slotwise?.perSecond),
    'with `exactlyOnce`': rate(racerFigures(result)?.perSecond),
    'best peer, plain': rate(best && result.figures[best]?.perSecond),
    '`exactlyOnce` ÷ best peer': `${times(lead(result))}×`,
  };
}

export const formatOnceForReadme = (results: Result[]): string => tableOf(results.map(onceRow));
