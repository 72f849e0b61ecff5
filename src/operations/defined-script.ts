import { invalidArgument, kindOf } from '../base/errors';
import { type CommandFacts, lookup } from '../commands';
import { type Field, Frame, toFields } from '../protocol/encode';
import { type RawReply, serverError } from '../protocol/replies';
import { type Receiver, Request } from '../routing/request';
import { commonSlot, distinctKeys } from './command';
import { prefixed } from './prefix';
import type { Scope } from './scope';
import { runScript, Script } from './script';

/** What the script's own errors begin with, so that none can pass for a refusal by the server. */
const OWN_ERROR = 'SLOTWISE_SCRIPT ';
const MOST_CACHED = 1000;
const caches = [new Map<string, DefinedScript>(), new Map<string, DefinedScript>()];

/** Lua that runs `fn` and leaves its result in `reply`, or else its error's text in `failure`. */
export function guardedCall(fn: string, args = ''): string {
  return `local ok, reply = pcall(${fn}${args})
local failure = type(reply) == 'table' and type(reply.err) == 'string' and reply.err or not ok and tostring(reply)`;
}

/** A script from `defineScript`. It runs inside a function, which keeps its line numbers. */
export class DefinedScript extends Script {
  /** The script that each frame runs, for those that may come to be wrapped again. */
  static readonly byFrame = new WeakMap<Frame, DefinedScript>();

  private constructor(
    shebang: string,
    /** The user's Lua, without its `#!` line. */
    readonly body: string,
    readonly facts: CommandFacts,
  ) {
    super(`${shebang}local function script(...) ${body}\nend\n${guardedCall('script')}
if failure then return { err = '${OWN_ERROR}' .. failure } end
return reply`);
  }

  static of(lua: unknown, unclaimed = false): DefinedScript {
    if (typeof lua !== 'string')
      throw invalidArgument(`defineScript takes Lua as a string, not ${kindOf(lua)}.`);
    const cache = caches[Number(unclaimed)] as Map<string, DefinedScript>;
    let script = cache.get(lua);
    if (script === undefined) {
      // An editor may save a byte order mark, and a template literal often starts with a new line.
      const [, shebang = '', body = ''] = /^\uFEFF?(?:\s*(#![^\r\n]*)\r?\n)?(.*)$/s.exec(lua) ?? [];
      const facts = lookup(/\bno-writes\b/.test(shebang) ? 'EVAL_RO' : 'EVAL') as CommandFacts;
      script = new DefinedScript(shebang && `${shebang}\n`, body, facts);
      script.unclaimed = unclaimed;
      if (cache.size >= MOST_CACHED) cache.clear();
      cache.set(lua, script);
    }
    return script;
  }

  /** Checks a call's keys and arguments, and gives them as `EVAL` takes them after the source. */
  command({ settings }: Scope, keys: unknown = [], args: unknown = []): { keys: Field[]; rest: Field[] } {
    if (!Array.isArray(keys) || !Array.isArray(args)) {
      throw invalidArgument('A script takes an array of keys and an array of arguments.', 'EVAL');
    }
    const rest = toFields('the script', [keys.length, ...keys, ...args], 1);
    if (settings.keyPrefix !== '') {
      for (let i = 1; i <= keys.length; i++) rest[i] = prefixed(settings.keyPrefix, rest[i] as Field);
    }
    return { keys: rest.slice(1, keys.length + 1), rest };
  }

  request(scope: Scope, givenKeys: unknown, args: unknown, receiver: Receiver, index: number): Request {
    const { keys, rest } = this.command(scope, givenKeys, args);
    // Each attempt makes its own frame. This one gives the size, and the source for exactlyOnce to wrap.
    const frame = scope.settings.exactlyOnce ? this.whole(rest) : new Frame('EVALSHA', rest);
    const slot = commonSlot('The script', keys);
    const request = new Request(this.facts, slot, distinctKeys(keys), frame, scope.settings, receiver, index);
    if (scope.settings.exactlyOnce) DefinedScript.byFrame.set(frame, this);
    runScript(request, this, rest);
    return request;
  }

  override open(reply: RawReply, { facts, node }: Request): RawReply {
    if (!(reply instanceof Error) || !reply.message.startsWith(OWN_ERROR)) return reply;
    return serverError(new Error(reply.message.slice(OWN_ERROR.length)), {
      outcome: this.facts.repeatable ? 'not-applied' : 'unknown',
      command: facts.name,
      node: node?.label,
    });
  }
}
