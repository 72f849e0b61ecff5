import { type Address, formatAddress } from '../base/address';
import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';
import { DEFAULT_CALL_SETTINGS } from '../base/options';
import { assumedSpec, type CommandSpec, lookup, resolve, specFromServer, untransformed } from '../commands';
import { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { NO_SLOT } from '../routing/request';
import { type CallContext, withOptions } from './context';
import { sendToNode } from './node-call';

/** Calls wait for a lookup, so a silent node is soon left for another. */
const FIRST_PATIENCE_MS = 600;
const MOST_NAMES = 10_000;

/** The spec of every command: from the table, or else from the server, which is asked once. */
export class Catalog {
  private readonly learned = new Map<string, CommandSpec>();
  private readonly lookups = new Map<string, { done: Promise<void>; askers: (() => boolean)[] }>();

  /** For a name given to `call`, whose reply is not transformed. Until an unknown one has been looked up, the spec is `assumed`. */
  spec(name: unknown): CommandSpec {
    const known =
      typeof name === 'string' ? (lookup(name) ?? this.learned.get(name.toUpperCase())) : undefined;
    if (known) return untransformed(known);
    if (typeof name === 'string' && /^[!-~]{1,200}$/.test(name)) return assumedSpec(name);
    const given = typeof name === 'string' ? 'empty, or several words' : kindOf(name);
    throw invalidArgument(
      `A command's name must be one word, as in call('CONFIG', 'GET', …), but it is ${given}.`,
    );
  }

  /** The spec after `lookUp`. The assumed one stands if the server would not say. */
  settled({ word }: CommandSpec): CommandSpec {
    return this.learned.get(word) ?? { ...assumedSpec(word), assumed: false };
  }

  /** Asks the primary of the slot that the call seems to be for, so that no other shard's trouble holds it up. */
  lookUp(context: CallContext, { word }: CommandSpec, slot = NO_SLOT, isWanted = () => false): Promise<void> {
    if (this.learned.has(word)) return Promise.resolve();
    const owner = context.router.topology.owners[slot];
    const first = owner?.failure || owner?.isExcluded ? undefined : owner?.address;
    const name = `${word} ${first && formatAddress(first)}`;
    let lookup = this.lookups.get(name);
    if (lookup === undefined) {
      const askers: (() => boolean)[] = [];
      const done = this.fetchSpec(context, word, first, () => askers.some((asker) => asker()));
      lookup = { done: done.finally(() => this.lookups.delete(name)), askers };
      this.lookups.set(name, lookup);
    }
    lookup.askers.push(isWanted);
    return lookup.done;
  }

  private async fetchSpec(
    context: CallContext,
    word: string,
    first: Address | undefined,
    isWanted: () => boolean,
  ): Promise<void> {
    const spec = resolve(lookup('COMMAND') as CommandSpec, ['INFO']);
    const shared = { ...context, settings: DEFAULT_CALL_SETTINGS };
    for (let timeoutMs = FIRST_PATIENCE_MS; ; timeoutMs *= 2) {
      try {
        const reply = await sendToNode(
          withOptions(shared, { timeoutMs }),
          timeoutMs === FIRST_PATIENCE_MS ? first : undefined,
          spec,
          new Frame('COMMAND', ['INFO', word]),
        );
        const [entry] = reply as Reply[];
        this.learn(word, entry ? specFromServer(entry) : undefined);
        return;
      } catch (error) {
        const { code } = error as SlotwiseError;
        if (code === 'NOPERM' || code === 'ERR') this.learn(word, undefined);
        if (code !== 'TIMEOUT' || !isWanted()) return;
      }
    }
  }

  private learn(word: string, spec: CommandSpec | undefined): void {
    if (this.learned.size >= MOST_NAMES) this.learned.clear();
    // A server that has renamed a command still describes it by its old name.
    this.learned.set(word, { ...(spec ?? assumedSpec(word)), word, assumed: false });
  }
}
