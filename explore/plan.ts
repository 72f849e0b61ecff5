// What a seed stands for. A plan is plain data, and any of its clients and faults can be left out.
import { SERVERS } from '../scripts/servers.mjs';
import { TAGS } from './keys';
import { Random } from './random';

const HABITS = ['mixed', 'scripts', 'exactly-once', 'cached', 'replicas', 'subscriber', 'leases'] as const;

const SERVER_FAULTS = {
  migration: 7,
  'atomic migration': 3,
  failover: 3,
  kill: 5,
  freeze: 3,
  'partition from peers': 4,
  'partition from clients': 2,
  'partition from all': 1,
  cut: 3,
  silence: 2,
  busy: 3,
  pause: 1,
  full: 1,
  'empty replica': 3,
  'reused seed': 2,
  'reused address': 1,
};

/** These befall one client, or are its own doing. */
const CLIENT_FAULTS = {
  stop: 2,
  spin: 4,
  reopen: 2,
  crowd: 3,
  aborts: 2,
  burst: 2,
  upload: 2,
  'huge reply': 2,
  'slow read': 2,
};

export type Habit = (typeof HABITS)[number] | 'neighbour';
export type ServerFault = keyof typeof SERVER_FAULTS;
export type ClientFault = keyof typeof CLIENT_FAULTS;

export interface ClientPlan {
  readonly id: string;
  readonly habit: Habit;
  readonly tags: string[];
  /** A warm client has 0, and is at work before the faults begin. */
  readonly startMs: number;
  readonly timeoutMs: number;
  readonly failFast: boolean;
  readonly host: 'plain' | 'fake timers' | 'frozen prototypes';
}

export interface Fault {
  readonly id: string;
  readonly kind: ServerFault | ClientFault;
  readonly atMs: number;
  readonly forMs: number;
  readonly tag: string;
  /** The tag's primary at that moment, its replica, or the primary that a migration takes it to. */
  readonly node: 'primary' | 'replica' | 'target';
  /** Set for a `ClientFault`. */
  readonly client?: string;
}

export interface Plan {
  readonly seed: number;
  readonly server: string;
  readonly roundTripMs: number;
  readonly fullCoverage: boolean;
  /** Clients reach each shard at one address, which passes to whichever node is its primary. */
  readonly viaEndpoints: boolean;
  readonly clients: ClientPlan[];
  readonly faults: Fault[];
}

/** What a burst or an upload makes of its node's link, for the rest of the run. */
export const THIN_LINK = { uploadBytesPerSecond: 250_000, downloadBytesPerSecond: 400_000 };

/** Faults start within this time of their round's start, and so mostly overlap. */
const ONSET_MS = 4000;
const ROUND_MS = 12_000;
/** From a blip to well past a promotion. */
const LENGTHS_MS = [300, 1500, 3000, 5000, 8000, 8000];
/** These keep a core busy. */
const LONGEST_MS: Partial<Record<Fault['kind'], number>> = { busy: 3000, 'slow read': 1200 };

function drawClient(random: Random, id: string, habit: Habit, focus: string): ClientPlan {
  return {
    id,
    habit,
    tags: random.below(5) < 2 ? [focus] : TAGS,
    startMs: random.oneIn(5) ? 1 + random.below(ONSET_MS) : 0,
    timeoutMs: random.pick([4000, 10_000, 30_000, 30_000]),
    failFast: random.oneIn(5),
    host: random.weighted({ plain: 22, 'fake timers': 1, 'frozen prototypes': 1 }),
  };
}

function drawFault(random: Random, fromMs: number, focus: string, client?: ClientPlan): Omit<Fault, 'id'> {
  const kind = random.weighted<Fault['kind']>(client ? CLIENT_FAULTS : SERVER_FAULTS);
  return {
    kind,
    atMs: fromMs + random.below(ONSET_MS),
    forMs: Math.min(random.pick(LENGTHS_MS), LONGEST_MS[kind] ?? Infinity),
    tag: random.oneIn(5) ? random.pick(TAGS) : focus,
    node: random.weighted({ primary: 6, target: 3, replica: 1 }),
    ...(client && { client: client.id }),
  };
}

/** Most faults and some clients keep to one tag, so that they meet. */
export function drawPlan(seed: number, rounds = 1): Plan {
  const random = new Random(`plan ${seed}`);
  const server = random.pick(Object.keys(SERVERS));
  const roundTripMs = random.pick([0, 0, 0, 0, 0, 20, 200, 500]);
  const fullCoverage = random.oneIn(5);
  const focus = random.pick(TAGS);
  const habits: Habit[] = [...HABITS];
  const drawn = ['c1', 'c2', 'c3', 'c4'].map((id) => drawClient(random, id, random.take(habits), focus));
  const faults = Array.from({ length: rounds }, (_, round) => {
    const draw = (client?: ClientPlan) => drawFault(random, round * ROUND_MS, focus, client);
    return [
      ...Array.from({ length: 1 + random.below(4) }, () => draw()),
      ...drawn.filter(() => random.oneIn(2)).map(draw),
    ];
  })
    .flat()
    .sort((a, b) => a.atMs - b.atMs)
    .map((fault, i) => ({ id: `f${i + 1}`, ...fault }));
  const neighbour: ClientPlan = {
    id: 'c0',
    habit: 'neighbour',
    tags: [...TAGS, focus, focus],
    startMs: 0,
    timeoutMs: 10_000,
    failFast: false,
    host: 'plain',
  };
  const viaEndpoints = random.oneIn(6);
  return { seed, server, roundTripMs, fullCoverage, viaEndpoints, clients: [neighbour, ...drawn], faults };
}

export const partsOf = ({ faults, clients }: Plan): string[] => [...faults, ...clients].map(({ id }) => id);

/** The plan with only these clients and faults. A client's faults go with it. */
export function keepOnly(plan: Plan, ids: string[]): Plan {
  const isKept = (id: string | undefined): boolean => id === undefined || ids.includes(id);
  return {
    ...plan,
    clients: plan.clients.filter(({ id }) => isKept(id)),
    faults: plan.faults.filter(({ id, client }) => isKept(id) && isKept(client)),
  };
}
