import type { EventEmitter } from 'node:events';
import { Readable } from 'node:stream';
import { ContextEmitter } from '../../base/context-emitter';
import type { Promised } from '../../client/methods';
import { type CommandSpec, type Commands, commandNames, lookup } from '../../commands';
import type { Field } from '../../protocol/encode';
import { type Callback, type Loose, loosely, takeCallback } from './translate';

/** Anything, spelled out so that a callback's parameters get their types. */
export type Argument = Callback | object | string | number | bigint | boolean | null | undefined;

type Typed = Commands<Promised<false, false>>;

type Method<Result> = (...args: Argument[]) => Result;

const ALIASES = ['call', 'send_command'] as const;
/** Commands that the core has no method for. Those that it refuses say why. */
const EXTRA = ['select', 'auth', 'hello', 'discard', 'readonly', 'readwrite', 'reset', 'asking'] as const;

type Name = keyof Typed | (typeof ALIASES | typeof EXTRA)[number] | 'info' | 'scan' | 'role' | 'lastsave';

/** Each command by its precise signatures or else loosely, and its twin that gives `Buffer`s. */
export type PromisedCommands = Typed & ChainedCommands<Promise<Loose>>;

export type ChainedCommands<Result> = Record<Name | `${Name}Buffer`, Method<Result>>;

/** A command as ioredis code gave it. */
export interface Issued {
  /** Its spec or, for `call`, its name. */
  readonly command: CommandSpec | string;
  readonly args: Field[];
  readonly buffers: boolean;
  readonly callback: Callback | undefined;
}

export const send = Symbol('send');

export interface Sender {
  /** @internal */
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
    for (const name of [...commandNames, ...EXTRA]) {
      let command: CommandSpec | undefined;
      define(name + suffix, function (...args) {
        command ??= lookup(name) as CommandSpec;
        return this[send]({ command, callback: takeCallback(args), args: loosely(args, name), buffers });
      });
    }
    for (const name of ALIASES) {
      define(name + suffix, function (given, ...args) {
        const command = String(given);
        return this[send]({ command, callback: takeCallback(args), args: loosely(args, command), buffers });
      });
    }
  }
}

export interface ScanStreamOptions {
  match?: string | undefined;
  type?: string | undefined;
  count?: number | undefined;
  noValues?: boolean | undefined;
}

abstract class ScanningEmitter
  extends (ContextEmitter as unknown as new () => EventEmitter & PromisedCommands)
  implements Sender
{
  abstract [send](issued: Issued): Promise<unknown>;

  /** The pages of a scan, as a stream of arrays. */
  pages(
    command: string,
    key: unknown[],
    { match, type, count, noValues }: ScanStreamOptions = {},
    buffers = false,
  ): Readable {
    const options = Object.entries({ MATCH: match, TYPE: type, COUNT: count })
      .filter(([, value]) => value)
      .flat();
    if (noValues) options.push('NOVALUES');
    const step = (cursor: string): Promise<unknown> =>
      this[send]({ command, args: loosely([...key, cursor, ...options]), buffers, callback: undefined });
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

  hscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('HSCAN', [key], options, true);
  }

  sscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('SSCAN', [key], options, true);
  }

  zscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('ZSCAN', [key], options, true);
  }

  sscanStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('SSCAN', [key], options);
  }

  zscanStream(key: unknown, options?: ScanStreamOptions): Readable {
    return this.pages('ZSCAN', [key], options);
  }
}

/** The class above as users see it, so that the published types need not declare it. */
interface ScanStreams {
  hscanStream(key: unknown, options?: ScanStreamOptions): Readable;
  hscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable;
  sscanStream(key: unknown, options?: ScanStreamOptions): Readable;
  sscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable;
  zscanStream(key: unknown, options?: ScanStreamOptions): Readable;
  zscanBufferStream(key: unknown, options?: ScanStreamOptions): Readable;
  /** @internal */
  pages: ScanningEmitter['pages'];
}

/** What a cluster and its nodes have in common. */
export const Commander: abstract new () => EventEmitter & PromisedCommands & ScanStreams = ScanningEmitter;
