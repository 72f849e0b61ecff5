// One client under load. It reports as it goes, so that a crash or a hang leaves a record to audit.
import { type ClientName, openClient } from '../clients';
import { BURST, keyOf, LISTS, type News, now, WRITES_PER_SECOND, type Write } from './writes';

export interface Assignment {
  readonly client: ClientName;
  readonly seeds: string[];
}

const BURST_GAP_MS = (1000 * BURST) / WRITES_PER_SECOND;
const NEWS_GAP_MS = 100;

process.on('disconnect', () => process.exit());

const assignment: Assignment = JSON.parse(process.argv[2] ?? '');
const client = await openClient(assignment.client, assignment.seeds);

const lengths = new Array<number>(LISTS).fill(0);
const changed: Write[] = [];
let unsettled = 0;
let bursts = 0;
let stopped = false;

/** The minimal standard generator, so that every client and every run picks the same lists. */
let random = 1;
function nextList(): number {
  random = (random * 48_271) % 2_147_483_647;
  return random % LISTS;
}

async function push(list: number): Promise<void> {
  const number = lengths[list] as number;
  lengths[list] = number + 1;
  const write = { list, number, issuedAt: now() };
  changed.push(write);
  unsettled++;
  try {
    const reply = await client.rpush(keyOf(assignment.client, list), String(number));
    changed.push({ ...write, settledAt: now(), reply });
  } catch (error) {
    const { outcome } = error as { outcome?: string };
    changed.push({ ...write, settledAt: now(), error: { message: String(error), outcome } });
  }
  unsettled--;
}

const start = now();
const load = setInterval(() => {
  // Paced by the clock, so a late timer makes for more bursts and not a lower rate.
  for (; bursts < (now() - start) / BURST_GAP_MS; bursts++) {
    const list = nextList();
    for (let i = 0; i < BURST; i++) void push(list);
  }
}, BURST_GAP_MS);

setInterval(() => {
  process.send?.({ writes: changed.splice(0), drained: stopped && unsettled === 0 } satisfies News);
}, NEWS_GAP_MS);

process.once('message', () => {
  clearInterval(load);
  stopped = true;
});
