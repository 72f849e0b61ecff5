import { invalidArgument, kindOf, type SlotwiseError } from '../base/errors';
import { DEFAULT_CALL_SETTINGS } from '../base/options';
import { assumedFacts, type CommandFacts, factsFromServer, lookup, resolve } from '../commands';
import { Frame } from '../protocol/encode';
import type { Reply } from '../protocol/replies';
import { askNode } from './node-call';
import { type Scope, withOptions } from './scope';

/** Other calls wait behind a lookup, so a silent node is soon left for another. */
const FIRST_PATIENCE_MS = 600;
const MOST_NAMES = 10_000;

/** The facts of every command: from the table, or else from the server, which is asked once. */
export class Catalog {
  private readonly learned = new Map<string, CommandFacts>();
  private readonly lookups = new Map<string, Promise<void>>();

  /** For a name given to `call`. Until an unknown one has been looked up, the facts are `assumed`. */
  facts(name: unknown): CommandFacts {
    const known =
      typeof name === 'string' ? (lookup(name) ?? this.learned.get(name.toUpperCase())) : undefined;
    if (known) return known;
    if (typeof name === 'string' && /^[!-~]{1,200}$/.test(name)) return assumedFacts(name);
    const given = typeof name === 'string' ? 'empty, or several words' : kindOf(name);
    throw invalidArgument(
      `A command's name must be one word, as in call('CONFIG', 'GET', …), but it is ${given}.`,
    );
  }

  /** The facts after `lookUp`. The assumed ones stand if the server would not say. */
  settled({ word }: CommandFacts): CommandFacts {
    return this.learned.get(word) ?? { ...assumedFacts(word), assumed: false };
  }

  lookUp(scope: Scope, { word }: CommandFacts): Promise<void> {
    if (this.learned.has(word)) return Promise.resolve();
    const lookup = this.lookups.get(word) ?? this.ask(scope, word).finally(() => this.lookups.delete(word));
    this.lookups.set(word, lookup);
    return lookup;
  }

  private async ask(scope: Scope, word: string): Promise<void> {
    const facts = resolve(lookup('COMMAND') as CommandFacts, ['INFO']);
    const shared = { ...scope, settings: DEFAULT_CALL_SETTINGS };
    for (let timeoutMs = FIRST_PATIENCE_MS; ; timeoutMs *= 2) {
      try {
        const reply = await askNode(
          withOptions(shared, { timeoutMs }),
          undefined,
          facts,
          new Frame('COMMAND', ['INFO', word]),
        );
        const [entry] = reply as Reply[];
        this.learn(word, entry ? factsFromServer(entry) : undefined);
        return;
      } catch (error) {
        const { code } = error as SlotwiseError;
        if (code === 'NOPERM' || code === 'ERR') this.learn(word, undefined);
        if (code !== 'TIMEOUT' || !scope.router.isLookingUp) return;
      }
    }
  }

  private learn(word: string, facts: CommandFacts | undefined): void {
    if (this.learned.size >= MOST_NAMES) this.learned.clear();
    // A server that has renamed a command still describes it by its old name.
    this.learned.set(word, { ...(facts ?? assumedFacts(word)), word, assumed: false });
  }
}
