// Tasks on one string key at a time.
import type { Bytes, FullClient } from '../clients/client';
import { type Entry, range } from './entries';
import { same, type Task } from './task';

const storing = (entries: Entry<Bytes>[]) => (client: FullClient) =>
  Promise.all(entries.map(({ key, value }) => client.set(key, value)));

export function get<Kind extends Bytes>(entries: Entry<Kind>[]): Task<Entry<Kind>> {
  return {
    inputs: entries,
    keysPerOperation: 1,
    seed: storing(entries),
    run: (client, { key }) => client.get(key),
    isRight: (reply, { value }) => same(reply, value),
  };
}

export function getByCall(entries: Entry[]): Task<Entry> {
  return { ...get(entries), run: (client, { key }) => client.call('GET', key) };
}

export function set(entries: Entry<Bytes>[]): Task<Entry<Bytes>> {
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
    countedCommands: ['incr'],
    seed: storing(inputs.map(({ key }) => ({ key, value: '0' }))),
    run: (client, { key }) => client.call('INCR', key),
    isRight(reply, counter) {
      if (typeof reply !== 'number' || reply <= counter.last) return false;
      counter.last = reply;
      return true;
    },
  };
}

/** Each key is given the value that it has, so the old value is known. */
export function script(entries: Entry[]): Task<Entry> {
  return { ...get(entries), keysPerOperation: 2, run: (client, { key, value }) => client.swap(key, value) };
}

/** The same, by `WATCH`. No two callers are on one key at once, so nothing conflicts. */
export function watch(entries: Entry[]): Task<Entry> {
  return {
    ...get(entries),
    countedCommands: ['set'],
    run: (client, { key, value }) => client.watchAndSwap(key, value),
  };
}
