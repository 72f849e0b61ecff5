import type { Breach, History } from '../history';
import type { Check } from './breach';
import { checkDials } from './dials';
import { checkConnections, checkErrors } from './errors';
import { checkMessages } from './messages';
import { checkOrder } from './order';
import { checkMemory, checkNuisances } from './process';
import { checkReads, checkReplies, checkSlowReads } from './reads';
import { Timeline } from './timeline';
import { checkDeadlines, checkOverload, checkService } from './waiting';
import { checkLogs, checkOutcomes, checkQueues } from './writes';

/** The gravest come first. */
const CHECKS: Check[] = [
  checkOutcomes,
  checkLogs,
  checkQueues,
  checkOrder,
  checkReplies,
  checkReads,
  checkErrors,
  checkDeadlines,
  checkService,
  checkOverload,
  checkMessages,
  checkConnections,
  checkSlowReads,
  checkDials,
  checkNuisances,
  checkMemory,
];

export function judge(history: History): Breach[] {
  const timeline = new Timeline(history);
  return CHECKS.flatMap((check) => [...check(timeline)]);
}
