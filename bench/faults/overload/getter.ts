// One client through the overload. It says when it is ready, starts when told to, and then sends its score.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ClientName, openClient } from '../../clients';
import { type Get, getsDueBy, KEY, REPLY_BYTES, SURGE_SECONDS, TIMEOUT_MS, WATCH_MS } from './load';
import { recoveryOf, score } from './score';

export interface Assignment {
  readonly client: ClientName;
  readonly seed: string;
}

const CHECK_GAP_MS = 250;

process.on('disconnect', () => process.exit());

const assignment: Assignment = JSON.parse(process.argv[2] ?? '');
const client = await openClient(assignment.client, [assignment.seed], { timeoutMs: TIMEOUT_MS });
// Opens the connection. While the other clients are loading, that can take longer than the timeout.
while (!(await client.get(KEY).catch(() => undefined))) await sleep(CHECK_GAP_MS);
process.send?.('ready');
await once(process, 'message');

const start = performance.now();
const elapsed = (): number => performance.now() - start;
const gets: Get[] = [];

async function issue(): Promise<void> {
  const get: Get = { issuedAt: elapsed() };
  gets.push(get);
  const reply = await client.get(KEY).catch(() => undefined);
  const settledAt = elapsed();
  const isWhole = typeof reply === 'string' && reply.length === REPLY_BYTES;
  if (isWhole && settledAt - get.issuedAt <= TIMEOUT_MS) get.servedAt = settledAt;
}

const load = setInterval(() => {
  // Paced by the clock, so a late timer does not lower the rate.
  for (const due = getsDueBy(elapsed()); gets.length < due; ) void issue();
}, 1);

while (recoveryOf(gets) === 'never' && elapsed() < SURGE_SECONDS * 1000 + WATCH_MS) await sleep(CHECK_GAP_MS);
clearInterval(load);
process.send?.(score(gets));
