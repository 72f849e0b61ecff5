// Tasks on hashes, lists, sorted sets and streams.
import type { Bytes, Client, Hash } from '../clients/client';
import { weigh } from './batches';
import { chunks, type Entry, filled, range, strings } from './entries';
import { same, type Task } from './task';

/** Adds items to the collection at `key`, each given as its arguments, a thousand to a command. */
function fill(client: Client, command: string, key: string, items: string[][]): Promise<unknown> {
  const pieces = chunks(items, Math.min(items.length, 1000));
  return Promise.all(pieces.map((piece) => client.call(command, key, ...piece.flat())));
}

const inForm = (text: string, buffers: boolean): Bytes => (buffers ? Buffer.from(text) : text);

const STREAM_ID = /^\d+-\d+$/;

/** The server picks the ids, so a reply can only be known to be an id, and not the stream's last one. */
export function xadd(entries: Entry[], maxLength: number): Task<Entry & { last: string }> {
  return {
    inputs: entries.map(({ key, value }) => ({ key, value, last: '' })),
    keysPerOperation: 1,
    countedCommands: ['xadd'],
    run: (client, { key, value }) => client.xadd(key, maxLength, 'event', value),
    isRight(reply, stream) {
      if (typeof reply !== 'string' || reply === stream.last || !STREAM_ID.test(reply)) return false;
      stream.last = reply;
      return true;
    },
  };
}

/** Each hash is checked by one field, a different one from its neighbour's: looking up all would show in the figures. */
export function hgetall(
  count: number,
  fields: number,
  bytes: number,
  buffers = false,
): Task<{ key: string; field: string; rawField: Bytes; value: Bytes }, Hash> {
  const keyOf = (hash: number): string => `h${fields}:${hash}`;
  const pairOf = (hash: number, field: number): [string, string] => [
    `field${field}`,
    filled(`${hash}.${field}`, bytes),
  ];
  const pairsOf = (hash: number): string[][] => range(fields).map((field) => pairOf(hash, field));
  return {
    inputs: range(count).map((hash) => {
      const [field, value] = pairOf(hash, hash % fields);
      return { key: keyOf(hash), field, rawField: inForm(field, buffers), value: inForm(value, buffers) };
    }),
    keysPerOperation: 1,
    seed: (client) =>
      Promise.all(range(count).map((hash) => fill(client, 'HSET', keyOf(hash), pairsOf(hash)))),
    run: (client, { key }) => client.hgetall(key),
    isRight: (hash, { field, rawField, value }) =>
      same(Array.isArray(hash) ? hash.find((pair) => same(pair.field, rawField))?.value : hash[field], value),
  };
}

/** Each sorted set or list is checked by its length and one member. */
export function readRange(
  method: 'zrange' | 'lrange',
  count: number,
  size: number,
  buffers = false,
): Task<{ key: string; rank: number; value: Bytes }, unknown[]> {
  const keyOf = (set: number): string => `z${size}:${set}`;
  const memberOf = (set: number, rank: number): string => filled(`${set}.${rank}`, 20);
  const seedOne = (client: Client, set: number): Promise<unknown> =>
    method === 'zrange'
      ? fill(
          client,
          'ZADD',
          keyOf(set),
          range(size).map((rank) => [String(rank), memberOf(set, rank)]),
        )
      : fill(
          client,
          'RPUSH',
          keyOf(set),
          range(size).map((rank) => [memberOf(set, rank)]),
        );
  return {
    inputs: range(count).map((set) => {
      const rank = Math.floor((set * size) / count);
      return { key: keyOf(set), rank, value: inForm(memberOf(set, rank), buffers) };
    }),
    keysPerOperation: 1,
    seed: (client) => Promise.all(range(count).map((set) => seedOne(client, set))),
    run: (client, { key }) => client[method](key),
    isRight: (members, { rank, value }) => members.length === size && same(members[rank], value),
  };
}

/** A whole scan of one hash is one operation. */
export function scanHash(fields: number, count: number): Task<number, number> {
  const pairs = strings(fields, 20).map(({ key, value }): [string, string] => [key, value]);
  return {
    inputs: [pairs.reduce((sum, [field, value]) => sum + weigh(field) + weigh(value), 0)],
    seed: (client) => fill(client, 'HSET', 'hash', pairs),
    async run(client) {
      let sum = 0;
      await client.scanHash('hash', count, (field, value) => {
        sum += weigh(field) + weigh(value);
      });
      return sum;
    },
    isRight: (sum, expected) => sum === expected,
  };
}

/** Each list holds its value `depth` times, so an item is always waiting. */
export function blpop(lists: Entry[], depth: number): Task<Entry> {
  return {
    inputs: range(depth).flatMap(() => lists),
    keysPerOperation: 1,
    countedCommands: ['blpop'],
    spendsInputs: true,
    seed: (client) =>
      Promise.all(
        lists.map(({ key, value }) =>
          fill(
            client,
            'RPUSH',
            key,
            range(depth).map(() => [value]),
          ),
        ),
      ),
    run: (client, { key }) => client.blpop(key),
    isRight: (item, { value }) => item === value,
  };
}
