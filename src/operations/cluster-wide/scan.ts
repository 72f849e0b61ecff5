import type { Address } from '../../base/address';
import { nextTick, setImmediate } from '../../base/timers';
import { type Checks, checkOptions, expecting, text, wholeNumber } from '../../base/validate';
import { type CommandSpec, lookup } from '../../commands';
import { isText, unexpectedReply } from '../../commands/replies';
import type { Connection } from '../../connection/connection';
import { type Argument, type Field, isArgument } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { toNode } from '../../routing/route';
import { commandRequest } from '../command';
import { type CallContext, Deferred } from '../context';

export interface ScanOptions {
  /** A glob pattern, as the server's `MATCH` takes it. */
  match?: string | Uint8Array | undefined;
  /** How many entries the server looks at in each step. Default 1,000. */
  count?: number | undefined;
}

export interface KeyScanOptions extends ScanOptions {
  /** Only keys of this type, such as `'hash'`. */
  type?: string | undefined;
}

const DEFAULT_COUNT = 1000;
const SCAN_CHECKS: Checks<ScanOptions> = {
  match: expecting('a string or bytes', isArgument),
  count: wholeNumber,
};

export function checkScanOptions(options: unknown, ofKeys: boolean): KeyScanOptions {
  return checkOptions<KeyScanOptions>(
    options,
    (ofKeys ? { ...SCAN_CHECKS, type: text } : SCAN_CHECKS) as Checks<KeyScanOptions>,
  );
}

/**
 * A position in one scan. A cursor means something only to the process that gave it, so the scan starts
 * again whenever a step is answered on another connection: after a migration, a failover or a restart.
 */
export class Cursor {
  done = false;
  private position: Field = '0';
  private connection: Connection | undefined = undefined;

  constructor(
    private readonly word: 'SCAN' | 'HSCAN' | 'SSCAN' | 'ZSCAN',
    private readonly key: Argument[],
    private readonly options: KeyScanOptions,
  ) {}

  /** Takes one step, on `node` or else where the key is. */
  async step(context: CallContext, node?: Address): Promise<Field[]> {
    const { match, type, count = DEFAULT_COUNT } = this.options;
    const args = [...this.key, this.position, 'COUNT', count];
    if (match !== undefined) args.push('MATCH', match);
    if (type !== undefined) args.push('TYPE', type);
    context.router.shutdown.guard(this.word);
    const deferred = new Deferred<[Field, Field[]]>();
    const request = commandRequest(lookup(this.word) as CommandSpec, args, context, deferred, 0);
    let used: Connection | undefined;
    if (node) request.route = toNode(node);
    request.hooks = {
      beforeSend: (_request, _node, connection) => {
        used = connection;
        return false;
      },
      afterReply: (reply) => {
        if (reply instanceof Error || this.isStep(reply, used)) return reply;
        throw unexpectedReply(this.word);
      },
    };
    context.router.submit(request);
    const [next, items] = await deferred.promise;
    const holds = this.position === '0' || used === this.connection;
    this.connection = used;
    this.position = holds ? String(next) : '0';
    this.done = holds && this.position === '0';
    return items;
  }

  /** A step that neither gives anything nor moves on would be taken again for ever. */
  private isStep(reply: RawReply, from: Connection | undefined): boolean {
    const [next, items] = Array.isArray(reply) ? reply : [];
    if (!isText(next) || !Array.isArray(items) || !items.every(isText)) return false;
    if (items.length > 0) return items.length % 2 === 0 || this.word === 'SCAN' || this.word === 'SSCAN';
    return this.position === '0' || String(next) !== this.position || from !== this.connection;
  }
}

/** The pages of `HSCAN`, `SSCAN` or `ZSCAN`, as items or as pairs. */
export async function* scanValue(
  context: CallContext,
  word: 'HSCAN' | 'SSCAN' | 'ZSCAN',
  key: Argument,
  options: unknown,
): AsyncGenerator<unknown[]> {
  const cursor = new Cursor(word, [key], checkScanOptions(options, false));
  while (!cursor.done) {
    const items = await cursor.step(context);
    yield word === 'SSCAN'
      ? items
      : Array.from({ length: items.length / 2 }, (_, i) => [items[2 * i], items[2 * i + 1]]);
  }
}

/** Gives the items of pages one by one, at a fraction of a generator's cost, and fetches one page ahead. */
export class PageIterator<T> implements AsyncIterableIterator<T> {
  private items: T[] = [];
  private index = 0;
  private returned = false;
  private ahead: Promise<IteratorResult<T[]>> | undefined = undefined;
  private turning: Promise<boolean> | undefined = undefined;

  constructor(private readonly pages: AsyncGenerator<T[]>) {}

  next(): Promise<IteratorResult<T>> {
    if (this.index < this.items.length)
      return Promise.resolve({ value: this.items[this.index++] as T, done: false });
    this.turning ??= this.turnPage().finally(() => {
      this.turning = undefined;
    });
    return this.turning.then((more) => (more ? this.next() : { value: undefined, done: true }));
  }

  async return(): Promise<IteratorResult<T>> {
    this.returned = true;
    this.items = [];
    this.ahead = undefined;
    this.pages.return(undefined).catch(() => {});
    return { value: undefined, done: true };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  private async turnPage(): Promise<boolean> {
    for (;;) {
      const coming = this.ahead ?? this.pages.next();
      this.ahead = undefined;
      const page = await coming;
      if (page.done) return false;
      if (page.value.length === 0) continue;
      this.ahead = this.pages.next();
      this.ahead.catch(() => {});
      // The next step goes on the wire first, so that the server works while this page is used.
      await new Promise((resolve) => nextTick(setImmediate, resolve));
      this.items = this.returned ? [] : page.value;
      this.index = 0;
      return true;
    }
  }
}
