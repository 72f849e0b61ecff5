import type { Client, FullClient, Hash, Step } from './clients/client';

/** What the callers of a workload do. Inputs are built beforehand, so none of that work is timed. */
export interface Task<Input = unknown, Reply = unknown, Able extends Client = Client> {
  /** The callers take these in turn, over and over. */
  readonly inputs: Input[];
  /** How many keys the servers must have read or written for each operation. A scan has no such count. */
  readonly keysPerOperation?: number;
  /** Set where a ledger's keys or trimmed entries would be counted too: the servers' calls of this command stand in for keys. */
  readonly countedCommand?: string;
  /** Stores what the task expects to find. */
  seed?(client: Client): Promise<unknown>;
  run(client: Able, input: Input): Promise<Reply>;
  isRight(reply: Reply, input: Input): boolean;
}

/** What is published to a subscriber: these messages in turn, over and over. */
export interface Feed {
  readonly command: 'PUBLISH' | 'SPUBLISH';
  readonly channel: string;
  readonly messages: string[];
}

interface Entry {
  readonly key: string;
  readonly value: string;
}

const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** A value that starts with its label. It goes through a Buffer because V8 keeps a padded string as a rope. */
const filled = (label: string, bytes: number): string => Buffer.alloc(bytes, `${label};`).toString();

/** Untagged keys, each with a value of its own, so that a reply given to the wrong caller is noticed. */
export function strings(count: number, bytes: number): Entry[] {
  return range(count).map((index) => ({ key: `s${bytes}:${index}`, value: filled(String(index), bytes) }));
}

function chunks<Item>(items: Item[], size: number): Item[][] {
  return range(Math.floor(items.length / size)).map((index) => items.slice(index * size, (index + 1) * size));
}

const toObject = (entries: Entry[]): Record<string, string> =>
  Object.fromEntries(entries.map(({ key, value }) => [key, value]));

const storing = (entries: Entry[]) => (client: Client) => client.mset(toObject(entries));

function sameReplies(replies: unknown[], expected: string[]): boolean {
  if (replies.length !== expected.length) return false;
  for (let i = 0; i < expected.length; i++) if (replies[i] !== expected[i]) return false;
  return true;
}

/** Each process has a channel of its own, so that it hears nothing on another client's turn. */
export function feed(command: Feed['command'], bytes: number): Feed {
  return {
    command,
    channel: `news:${process.pid}`,
    messages: range(100).map((index) => filled(String(index), bytes)),
  };
}

export function get(entries: Entry[]): Task<Entry> {
  return {
    inputs: entries,
    keysPerOperation: 1,
    seed: storing(entries),
    run: (client, { key }) => client.get(key),
    isRight: (reply, { value }) => reply === value,
  };
}

export function set(entries: Entry[]): Task<Entry> {
  return {
    ...get(entries),
    run: (client, { key, value }) => client.set(key, value),
    isRight: (reply) => reply === 'OK',
  };
}

/** Clients take turns on the same counters, so each knows only that a counter has grown. */
export function incr(count: number): Task<{ key: string; last: number }> {
  const inputs = range(count).map((index) => ({ key: `n:${index}`, last: 0 }));
  return {
    inputs,
    keysPerOperation: 1,
    countedCommand: 'incr',
    seed: storing(inputs.map(({ key }) => ({ key, value: '0' }))),
    run: (client, { key }) => client.call('INCR', key),
    isRight(reply, counter) {
      if (typeof reply !== 'number' || reply <= counter.last) return false;
      counter.last = reply;
      return true;
    },
  };
}

export function mget(entries: Entry[], size: number): Task<{ keys: string[]; values: string[] }, unknown[]> {
  return {
    inputs: chunks(entries, size).map((chunk) => ({
      keys: chunk.map(({ key }) => key),
      values: chunk.map(({ value }) => value),
    })),
    keysPerOperation: size,
    seed: storing(entries),
    run: (client, { keys }) => client.mget(keys),
    isRight: (replies, { values }) => sameReplies(replies, values),
  };
}

export function mset(entries: Entry[], size: number): Task<Record<string, string>> {
  return {
    inputs: chunks(entries, size).map(toObject),
    keysPerOperation: size,
    seed: storing(entries),
    run: (client, object) => client.mset(object),
    isRight: (reply) => reply === 'OK',
  };
}

interface Steps {
  readonly steps: Step[];
  readonly expected: string[];
}

/** `GET` and `SET` by turns. */
export function pipeline(entries: Entry[], size: number): Task<Steps, unknown[]> {
  return {
    inputs: chunks(entries, size).map((chunk) => ({
      steps: chunk.map(({ key, value }, index) => ({ key, value: index % 2 ? value : undefined })),
      expected: chunk.map(({ value }, index) => (index % 2 ? 'OK' : value)),
    })),
    keysPerOperation: size,
    seed: storing(entries),
    run: (client, { steps }) => client.pipeline(steps),
    isRight: (replies, { expected }) => sameReplies(replies, expected),
  };
}

/** The same as a transaction, whose keys share a tag. */
export function multi(entries: Entry[], size: number): Task<Steps, unknown[], FullClient> {
  const tagged = entries.map(({ key, value }, index) => ({
    key: `{${Math.floor(index / size)}}${key}`,
    value,
  }));
  return { ...pipeline(tagged, size), run: (client, { steps }) => client.multi(steps) };
}

/** Each key is given the value that it has, so the old value is known. */
export function script(entries: Entry[]): Task<Entry, unknown, FullClient> {
  return { ...get(entries), keysPerOperation: 2, run: (client, { key, value }) => client.swap(key, value) };
}

const STREAM_ID = /^\d+-\d+$/;

/** The server picks the ids, so a reply can only be known to be an id, and not the stream's last one. */
export function xadd(
  entries: Entry[],
  maxLength: number,
): Task<Entry & { last: string }, unknown, FullClient> {
  return {
    inputs: entries.map(({ key, value }) => ({ key, value, last: '' })),
    keysPerOperation: 1,
    countedCommand: 'xadd',
    run: (client, { key, value }) => client.xadd(key, maxLength, 'event', value),
    isRight(reply, stream) {
      if (typeof reply !== 'string' || reply === stream.last || !STREAM_ID.test(reply)) return false;
      stream.last = reply;
      return true;
    },
  };
}

/** As with hashes, each sorted set is checked by one member, and here by its length too. */
export function zrange(
  count: number,
  size: number,
  bytes: number,
): Task<Entry & { rank: number }, unknown[], FullClient> {
  const keyOf = (set: number): string => `z${size}:${set}`;
  const memberOf = (set: number, rank: number): string => filled(`${set}.${rank}`, bytes);
  return {
    inputs: range(count).map((set) => {
      const rank = Math.floor((set * size) / count);
      return { key: keyOf(set), rank, value: memberOf(set, rank) };
    }),
    keysPerOperation: 1,
    seed: (client) =>
      Promise.all(
        range(count).map((set) =>
          client.call(
            'ZADD',
            keyOf(set),
            ...range(size).flatMap((rank) => [String(rank), memberOf(set, rank)]),
          ),
        ),
      ),
    run: (client, { key }) => client.zrange(key),
    isRight: (members, { rank, value }) => members.length === size && members[rank] === value,
  };
}

/** A whole scan is one operation. It is checked by a sum over its keys: a set of them would show in the figures. */
export function scanKeys(entries: Entry[], count: number): Task<number, number, FullClient> {
  const weigh = (key: string): number => key.length * key.charCodeAt(key.length - 1);
  return {
    inputs: [entries.reduce((sum, { key }) => sum + weigh(key), 0)],
    seed: storing(entries),
    async run(client) {
      let sum = 0;
      await client.scanKeys(count, (key) => {
        sum += weigh(key);
      });
      return sum;
    },
    isRight: (sum, expected) => sum === expected,
  };
}

/** Each hash is checked by one field, a different one from its neighbour's: looking up all would show in the figures. */
export function hgetall(count: number, fields: number, bytes: number): Task<Entry & { field: string }, Hash> {
  const keyOf = (hash: number): string => `h${fields}:${hash}`;
  const pairOf = (hash: number, field: number): [string, string] => [
    `field${field}`,
    filled(`${hash}.${field}`, bytes),
  ];
  return {
    inputs: range(count).map((hash) => {
      const [field, value] = pairOf(hash, hash % fields);
      return { key: keyOf(hash), field, value };
    }),
    keysPerOperation: 1,
    seed: (client) =>
      Promise.all(
        range(count).map((hash) =>
          client.call('HSET', keyOf(hash), ...range(fields).flatMap((field) => pairOf(hash, field))),
        ),
      ),
    run: (client, { key }) => client.hgetall(key),
    isRight: (hash, { field, value }) =>
      (Array.isArray(hash) ? hash.find((pair) => pair.field === field)?.value : hash[field]) === value,
  };
}
