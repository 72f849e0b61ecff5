import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';
import { DEFAULT_CALL_SETTINGS } from '../base/options';
import { assumedSpec, type CommandSpec, lookup, resolve, specFromServer } from '../commands';
import { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import { type CallContext, withOptions } from './context';
import { askNode } from './node-call';

/** Other calls wait behind a lookup, so a silent node is soon left for another. */
const FIRST_PATIENCE_MS = 600;
const MOST_NAMES = 10_000;

/** The spec of every command: from the table, or else from the server, which is asked once. */
export class Catalog {
  private readonly learned = new Map<string, CommandSpec>();
  private readonly lookups = new Map<string, Promise<void>>();

  /** For a name given to `call`. Until an unknown one has been looked up, the spec is `assumed`. */
  spec(name: unknown): CommandSpec {
    const known =
      typeof name === 'string' ? (lookup(name) ?? this.learned.get(name.toUpperCase())) : undefined;
    if (known) return known;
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

  lookUp(context: CallContext, { word }: CommandSpec): Promise<void> {
    if (this.learned.has(word)) return Promise.resolve();
    const lookup = this.lookups.get(word) ?? this.ask(context, word).finally(() => this.lookups.delete(word));
    this.lookups.set(word, lookup);
    return lookup;
  }

  private async ask(context: CallContext, word: string): Promise<void> {
    const spec = resolve(lookup('COMMAND') as CommandSpec, ['INFO']);
    const shared = { ...context, settings: DEFAULT_CALL_SETTINGS };
    for (let timeoutMs = FIRST_PATIENCE_MS; ; timeoutMs *= 2) {
      try {
        const reply = await askNode(
          withOptions(shared, { timeoutMs }),
          undefined,
          spec,
          new Frame('COMMAND', ['INFO', word]),
        );
        const [entry] = reply as Reply[];
        this.learn(word, entry ? specFromServer(entry) : undefined);
        return;
      } catch (error) {
        const { code } = error as SlotwiseError;
        if (code === 'NOPERM' || code === 'ERR') this.learn(word, undefined);
        if (code !== 'TIMEOUT' || !context.router.isLookingUp) return;
      }
    }
  }

  private learn(word: string, spec: CommandSpec | undefined): void {
    if (this.learned.size >= MOST_NAMES) this.learned.clear();
    // A server that has renamed a command still describes it by its old name.
    this.learned.set(word, { ...(spec ?? assumedSpec(word)), word, assumed: false });
  }
}
