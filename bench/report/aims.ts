// What a headline workload aims for beyond its "must".
import { bestPeer, isServerBound, provenLead, type Result, ratio } from '../figures';
import { micros, type Row, times } from '../table';
import { titleOf, workloadOf } from '../workloads';

const NEAR_FLOOR = 0.9;
const CPU_SHARE = 1 / 5;

/** No row, unless the floor and every peer were measured. */
export function aimsRow(result: Result): Row[] {
  const { workload, figures } = result;
  const [ahead, best] = [provenLead(result), bestPeer(result)];
  const [ours, theirs] = [figures.slotwise, best && figures[best]];
  const ofFloor = ratio(result, 'slotwise', 'floor');
  if (ahead === undefined || ofFloor === undefined || !ours || !theirs) return [];
  const isAtGoal = ahead >= (workloadOf(workload).target?.goal ?? Infinity);
  const cpuShare = ours.clientCpuUs / theirs.clientCpuUs;
  const row = {
    workload: titleOf(workload),
    '÷ floor': times(ofFloor),
    'goal or floor': isAtGoal ? 'goal' : ofFloor >= NEAR_FLOOR ? 'floor' : 'MISSED',
    'p99 µs': micros(ours.p99Us),
    "best peer's": micros(theirs.p99Us),
    'p99 no worse': ours.p99Us <= theirs.p99Us ? 'met' : 'MISSED',
    "CPU ÷ best peer's": times(cpuShare),
    'a fifth': !isServerBound(result) ? 'n/a' : cpuShare <= CPU_SHARE ? 'met' : 'MISSED',
  };
  return [row];
}
