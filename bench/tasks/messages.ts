import { type Entry, filled, range } from './entries';
import type { Task } from './task';

/** What is published to a subscriber: these messages in turn, over and over. */
export interface Feed {
  readonly command: 'PUBLISH' | 'SPUBLISH';
  readonly channel: string;
  readonly messages: string[];
}

/** Each process has a channel of its own, so that it hears nothing on another client's turn. */
export function feed(command: Feed['command'], bytes: number): Feed {
  return {
    command,
    channel: `news:${process.pid}`,
    messages: range(100).map((index) => filled(String(index), bytes)),
  };
}

/** Nobody listens, so each reply is 0, and the servers' count shows that the message went. */
export function publish(entries: Entry[]): Task<Entry> {
  return {
    inputs: entries,
    keysPerOperation: 1,
    countedCommands: ['publish'],
    run: (client, { key, value }) => client.publish(key, value),
    isRight: (reply) => reply === 0,
  };
}
