// Tasks on many keys at a time.
import type { Client, Step } from '../clients/client';
import { chunks, type Entry, tagged } from './entries';
import { sameReplies, type Task } from './task';

const toObject = (entries: Entry[]): Record<string, string> =>
  Object.fromEntries(entries.map(({ key, value }) => [key, value]));

const storing = (entries: Entry[]) => (client: Client) => client.mset(toObject(entries));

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

export function del(entries: Entry[], size: number): Task<string[]> {
  return {
    inputs: chunks(entries, size).map((chunk) => chunk.map(({ key }) => key)),
    keysPerOperation: size,
    spendsInputs: true,
    seed: storing(entries),
    run: (client, keys) => client.del(keys),
    isRight: (reply) => reply === size,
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
export function multi(entries: Entry[], size: number): Task<Steps, unknown[]> {
  return { ...pipeline(tagged(entries, size), size), run: (client, { steps }) => client.multi(steps) };
}

/** A scan is checked by a sum over what it gives: a set of it all would show in the figures. */
export const weigh = (text: string): number => text.length * text.charCodeAt(text.length - 1);

/** A whole scan is one operation. */
export function scanKeys(entries: Entry[], count: number): Task<number, number> {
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
