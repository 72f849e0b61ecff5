import { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import type { Promised } from '../../client/methods';
import { type CommandFacts, type Commands, commandNames, lookup } from '../../commands';
import { type Callback, takeCallback } from './translate';

// biome-ignore lint/suspicious/noExplicitAny: ioredis takes nearly anything, and code written for it expects to use the reply unchecked
export type Loose = any;

type Typed = Commands<Promised<false, false>>;

/** Each command by its precise signatures or else loosely, and its twin that gives `Buffer`s. */
export type PromisedCommands = {
  [Name in keyof Typed]: Typed[Name] & ((...args: Loose[]) => Promise<Loose>);
} & Record<
  `${keyof Typed}Buffer` | 'call' | 'callBuffer' | 'send_command' | 'info' | 'scan' | 'select',
  (...args: Loose[]) => Promise<Loose>
>;

export type ChainedCommands<Self> = Record<keyof PromisedCommands, (...args: Loose[]) => Self>;

/** A command as ioredis code gave it. */
export interface Issued {
  /** Its facts or, for `call`, its name. */
  readonly command: CommandFacts | string;
  readonly args: unknown[];
  readonly buffers: boolean;
  readonly callback: Callback | undefined;
}

export const send = Symbol('send');

export interface Sender {
  [send](issued: Issued): unknown;
}

/** Puts a method for each command, and its twin, on a prototype that lacks it. */
export function addCommands(prototype: object): void {
  const define = (name: string, method: (this: Sender, ...args: unknown[]) => unknown): void => {
    if (!(name in prototype))
      Object.defineProperty(prototype, name, { value: method, writable: true, configurable: true });
  };
  for (const buffers of [false, true]) {
    const suffix = buffers ? 'Buffer' : '';
    for (const name of [...commandNames, 'select']) {
      let command: CommandFacts | undefined;
      define(name + suffix, function (...args) {
        command ??= lookup(name) as CommandFacts;
        return this[send]({ command, callback: takeCallback(args), args, buffers });
      });
    }
    for (const name of ['call', 'send_command']) {
      define(name + suffix, function (command, ...args) {
        return this[send]({ command: String(command), callback: takeCallback(args), args, buffers });
      });
    }
  }
}

export interface ScanStreamOptions {
  match?: string | undefined;
  type?: string | undefined;
  count?: number | undefined;
}

/** What a cluster and its nodes have in common. */
export abstract class Commander
  extends (EventEmitter as unknown as new () => EventEmitter & PromisedCommands)
  implements Sender
{
  abstract [send](issued: Issued): Promise<unknown>;

  /** The pages of a scan, as a stream of arrays. */
  protected pages(
    command: string,
    key: unknown[],
    { match, type, count }: ScanStreamOptions = {},
    buffers = false,
  ): Readable {
    const options = Object.entries({ MATCH: match, TYPE: type, COUNT: count }).filter(
      ([, value]) => value !== undefined,
    );
    const step = (cursor: string): Promise<unknown> =>
      this[send]({ command, args: [...key, cursor, ...options.flat()], buffers, callback: undefined });
    async function* scan(): AsyncGenerator<unknown[]> {
      let cursor = '0';
      do {
        const [next, items] = (await step(cursor)) as [unknown, unknown[]];
        cursor = String(next);
        yield items;
      } while (cursor !== '0');
    }
    return Readable.from(scan());
  }

  hscanStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('HSCAN', [key], options);
  }

  sscanStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('SSCAN', [key], options);
  }

  zscanStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('ZSCAN', [key], options);
  }
}
