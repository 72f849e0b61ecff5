// What the soak's two processes agree on.
import { keyOf, type Write } from '../faults/writes';

export interface Assignment {
  readonly seeds: string[];
  readonly seed: number;
  readonly hasShardedChannels: boolean;
}

/** Every write of the client pushes its number onto a list. The first few lists are filled through a queue. */
export const listKey = (list: number): string => keyOf('soak', list);
export const queueKey = (list: number): string => keyOf('soak-queue', list);
export const QUEUES = 4;

/** Another client writes the time to these keys and channels. */
export const CACHED_KEYS = Array.from({ length: 200 }, (_, i) => `cached:${i}`);
export const CHANNELS = ['plain:0', 'plain:1'];
export const MATCHED_CHANNELS = ['matched:0', 'matched:1'];
export const PATTERN = 'matched:*';
export const SHARDED_CHANNELS = Array.from({ length: 12 }, (_, i) => `sharded:${i}`);

/** What the client has done since its last such message. It keeps no record of its own. */
export interface Progress {
  /** Each is listed when it is issued, and again when it settles. */
  readonly writes: Write[];
  /** The items that blocking pops gave, by the write's name. */
  readonly popped: string[];
  readonly errors: { work: string; code: string; outcome: string; message: string }[];
  calls: number;
}

export interface Usage {
  readonly heap: number;
  readonly external: number;
  readonly sockets: number;
  readonly timers: number;
}

/** The client's answer to each question of the parent. */
export interface Answers {
  /** What a cached read of each key gives, and how many of them came from memory. */
  cache: { values: (string | null)[]; hits: number };
  /** By channel, the time in its latest message. */
  heard: Record<string, number>;
  usage: Usage;
  /** Stops the load, and gives the number of calls that never settled. */
  stop: number;
}

export type Message = { progress: Progress } | { answer: Answers[keyof Answers] };
