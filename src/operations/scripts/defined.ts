import { invalidArgument, kindOf } from '../../base/errors';
import type { CallSettings } from '../../base/options';
import { type CommandSpec, lookup } from '../../commands';
import type { Connection } from '../../connection/connection';
import type { Node } from '../../nodes/node';
import { type Field, type Frame, toFields } from '../../protocol/encode';
import type { RawReply } from '../../protocol/reader';
import { type LockRequest, SENT_WHOLE } from '../../routing/key-locks';
import { type Request, Resend } from '../../routing/request';
import { prefixed } from '../prefix';
import { Script, type ScriptCall, scriptError, UNFENCED } from './script';

/** What the script's own errors begin with, so that none can pass for a refusal by the server. */
const OWN_ERROR = 'SLOTWISE_SCRIPT ';
const MOST_CACHED = 1000;
const cache = new Map<string, DefinedScript>();

/** Lua that runs `fn` and leaves its result in `reply`, or else its error's text in `failure`. It runs no metamethod unprotected. */
export function protectedCall(fn: string, args = ''): string {
  return `local ok, reply = pcall(${fn}${args})
local failure = type(reply) == 'table' and rawget(reply, 'err')
if type(failure) ~= 'string' then
  failure = not ok and select(2, pcall(tostring, reply))
  if not ok and type(failure) ~= 'string' then failure = 'ERR unknown error' end
end`;
}

/** Lua whose source is known. It runs inside a function, which keeps its line numbers and marks its errors. */
export class DefinedScript extends Script {
  /** The user's Lua, without its `#!` line. */
  readonly body: string;
  readonly spec: CommandSpec;

  protected constructor(lua: Field) {
    const text = typeof lua === 'string' ? lua : lua.toString('latin1');
    // An editor may save a byte order mark, and a template literal often starts with a new line.
    const [, shebang = '', body = ''] = /^\uFEFF?(?:\s*(#![^\r\n\\]*)\r?\n)?(.*)$/s.exec(text) ?? [];
    // The last of the keys is the slot's guard, which the script is not shown.
    const source = `${shebang && `${shebang}\n`}KEYS[#KEYS] = nil local function script(...) ${body}\nend
${protectedCall('script')}
if failure then return { err = '${OWN_ERROR}' .. failure } end
return reply`;
    super(typeof lua === 'string' ? source : Buffer.from(source, 'latin1'));
    this.body = body;
    this.spec = lookup(/\bno-writes\b/.test(shebang) ? 'EVAL_RO' : 'EVAL') as CommandSpec;
  }

  static of(lua: unknown): DefinedScript {
    if (typeof lua !== 'string')
      throw invalidArgument(`defineScript takes Lua as a string, not ${kindOf(lua)}.`);
    let script = cache.get(lua);
    if (script === undefined) {
      script = new DefinedScript(lua);
      if (cache.size >= MOST_CACHED) cache.clear();
      cache.set(lua, script);
    }
    return script;
  }

  /** For the source that a raw command has. */
  static ofSource(source: Field): DefinedScript {
    return typeof source === 'string' ? DefinedScript.of(source) : new DefinedScript(source);
  }

  /** Sent by its hash, it can get `NOSCRIPT` where a script sent whole would run. */
  lockOn(keys: Field[]): LockRequest {
    return { keys, shareGroup: this.shareGroup, mayBeMissing: true };
  }

  /** Checks a call's keys and arguments. */
  call({ keyPrefix }: CallSettings, keys: unknown = [], args: unknown = []): DefinedCall {
    if (!Array.isArray(keys) || !Array.isArray(args)) {
      throw invalidArgument('A script takes an array of keys and an array of arguments.', 'EVAL');
    }
    const own = toFields('the script', [...keys]);
    return new DefinedCall(
      this,
      keyPrefix === '' ? own : own.map((key) => prefixed(keyPrefix, key)),
      toFields('the script', [...args], -keys.length),
      this.spec,
    );
  }
}

/** One call of a defined script. */
export class DefinedCall implements ScriptCall {
  readonly fenced = UNFENCED;

  /** `suffix` is `'_RO'` for the read-only form. */
  constructor(
    readonly script: DefinedScript,
    readonly keys: Field[],
    readonly args: readonly Field[],
    readonly spec: CommandSpec,
    private readonly suffix = '',
    private readonly mayGoByHash = true,
  ) {}

  get lock(): LockRequest {
    return this.script.lockOn(this.keys);
  }

  get texts(): readonly Field[] {
    return [this.script.body, ...this.args];
  }

  beforeSend(request: Request, _node: Node, connection: Connection, guard: Field | undefined): boolean {
    const { script, suffix } = this;
    const { lock } = request;
    const fields = this.fields(guard);
    const goesWhole = !this.mayGoByHash || (lock?.mayBeMissing && lock.shareGroup === SENT_WHOLE);
    request.frame = goesWhole ? script.whole(fields, suffix) : script.frame(connection, fields, suffix);
    return false;
  }

  afterReply(reply: RawReply, request: Request): RawReply | Resend {
    if (!(reply instanceof Error)) return reply;
    return this.script.wasMissing(reply, request) ? Resend.Now : this.result([reply], request);
  }

  /** `NOSCRIPT` would come when it is too late to take a transaction's other commands back, so it goes whole. */
  queued(guard: Field | undefined): Frame[] {
    // That may load the script between two other calls, and so ends their share group.
    this.script.shareGroup = {};
    return [this.script.whole(this.fields(guard), this.suffix)];
  }

  result([reply = null]: RawReply[], request: Request): RawReply {
    if (!(reply instanceof Error) || !reply.message.startsWith(OWN_ERROR)) return reply;
    return scriptError(new Error(reply.message.slice(OWN_ERROR.length)), this.spec, request);
  }

  /** With no guard, the first key is named again in its place. */
  private fields(guard: Field | undefined): Field[] {
    const { keys, args } = this;
    const last = guard ?? keys[0];
    const fields: Field[] = ['', last === undefined ? '0' : String(keys.length + 1)];
    for (const key of keys) fields.push(key);
    if (last !== undefined) fields.push(last);
    for (const arg of args) fields.push(arg);
    return fields;
  }
}
