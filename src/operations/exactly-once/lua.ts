import type { Field, Frame } from '../../protocol/encode';
import type { Request } from '../../routing/request';
import { unsupported } from '../command';
import { DefinedCall, type DefinedScript, protectedCall } from '../scripts/defined';
import { runsLua } from '../scripts/registry';
import { Script } from '../scripts/script';

/** What the scripts answer in place of a receipt. */
export const LEDGER_MISSING = 0;
export const NO_RECEIPT = 1;
/** The number was claimed by a script that then failed, or is below the watermark. */
export const UNKNOWABLE = 2;
/** The write that was sent just before this one did not run, so this one may not either. */
export const OUT_OF_TURN = 3;

/** A receipt is a flat list of a kind and a value for each command. */
export const KIND_REPLY = 0;
export const KIND_ERROR = 1;
/** An integer as text, because Lua would round it. */
export const KIND_UNSAFE_INTEGER = 2;

/** KEYS: the ledger. ARGV: its time to live. */
export const OPEN = new Script(`
redis.call('HSET', KEYS[1], 'mark', 0)
return redis.call('PEXPIRE', KEYS[1], ARGV[1])`);

/** KEYS[1] is the ledger, and ARGV[1] the write's number. */
const REPLAY = `
local ledger, number = KEYS[1], ARGV[1]
local state = redis.call('HMGET', ledger, 'mark', number)
if not state[1] then return ${LEDGER_MISSING} end
local low = tonumber(state[1])
if tonumber(number) < low or state[2] == '' then return ${UNKNOWABLE} end
if state[2] then return cmsgpack.unpack(state[2]) end`;

export const LOOK = new Script(`${REPLAY}
return ${NO_RECEIPT}`);

/**
 * A script that runs `work` at most once for each number. ARGV goes on with the watermark, the ledger's
 * time to live, and the number of the write that must have run first, or -1. `work` fills `receipt`.
 * The claim is the first write, since that is where the server checks `maxmemory`.
 */
function ledgerScript(work: string, prelude: string): Script {
  return new Script(`${prelude}${REPLAY}
if tonumber(ARGV[4]) >= low and redis.call('HEXISTS', ledger, ARGV[4]) == 0 then return ${OUT_OF_TURN} end
redis.call('HSET', ledger, number, '')
redis.call('PEXPIRE', ledger, ARGV[3])
local mark = tonumber(ARGV[2])
if mark > low then
  if mark - low <= 2048 then
    for old = low, mark - 1 do redis.call('HDEL', ledger, old) end
  else
    for _, old in ipairs(redis.call('HKEYS', ledger)) do
      if old ~= 'mark' and tonumber(old) < mark then redis.call('HDEL', ledger, old) end
    end
  end
  redis.call('HSET', ledger, 'mark', ARGV[2])
end
local receipt = {}
${work}
redis.call('HSET', ledger, number, cmsgpack.pack(receipt))
return receipt`);
}

/** Of several commands none may run if `MULTI` would have refused to queue one. Leaves the reason in `refusal`. */
const CHECK_COMMANDS = `
local refusal, from = nil, ARGV[at + ARGV[at] + 1] and at
while from and ARGV[from] and not refusal do
  local name, last = ARGV[from + 1], from + ARGV[from]
  if name ~= '' then
    local problem = redis.pcall('COMMAND', 'GETKEYS', unpack(ARGV, from + 1, last)).err or ''
    if problem:find('Invalid command') then refusal = 'ERR unknown command ' .. name
    elseif problem:find('Invalid number') then refusal = 'ERR wrong number of arguments for ' .. name
    elseif redis.acl_check_cmd and select(2, pcall(redis.acl_check_cmd, unpack(ARGV, from + 1, last))) ~= true then
      refusal = 'NOPERM this user may not run ' .. name .. ' with these arguments'
    end
  end
  from = last + 1
end`;

/** The server gives `cjson.null` as a nil in its place, where cmsgpack would end the list. That packs 16 levels. */
const PACKABLE = `
local function packable(value, depth)
  if type(value) == 'userdata' or type(value) == 'function' then return false end
  if type(value) ~= 'table' or depth > 16 then return value or false end
  for i, item in ipairs(value) do value[i] = packable(item, depth + 1) end
  return value
end`;

/**
 * The rest of ARGV is commands, each as its count of words and then the words. A script's words are an
 * empty name, its place among `scripts`, and what `EVAL` takes after the source.
 */
const RUN_COMMANDS = `
${PACKABLE}
local at, counters = 5, { INCR = true, INCRBY = true, DECR = true, DECRBY = true }
${CHECK_COMMANDS}
while ARGV[at] do
  local last = at + tonumber(ARGV[at])
  local name, kind, value = ARGV[at + 1], ${KIND_REPLY}, false
  if refusal then
    kind, value = ${KIND_ERROR}, refusal
  elseif name == '' then
    local lastKey = at + 3 + tonumber(ARGV[at + 3])
    ${protectedCall('scripts[tonumber(ARGV[at + 2])]', ', { unpack(ARGV, at + 4, lastKey) }, { unpack(ARGV, lastKey + 1, last) }')}
    if failure then kind, value = ${KIND_ERROR}, failure else value = packable(reply, 1) end
  else
    value = redis.pcall(unpack(ARGV, at + 1, last))
    if type(value) == 'table' and value.err then
      kind, value = ${KIND_ERROR}, value.err
    elseif type(value) == 'number' and math.abs(value) >= 2 ^ 53 then
      if name == 'HINCRBY' then kind, value = ${KIND_UNSAFE_INTEGER}, redis.call('HGET', ARGV[at + 2], ARGV[at + 3])
      elseif counters[name] then kind, value = ${KIND_UNSAFE_INTEGER}, redis.call('GET', ARGV[at + 2])
      else kind, value = ${KIND_ERROR}, 'INTEGER_RANGE The command ran, but Lua rounded its reply.' end
    end
  end
  receipt[#receipt + 1] = kind
  receipt[#receipt + 1] = value
  at = last + 1
end`;

const MOST_CACHED = 1000;
const writeScripts = new Map<string, Script>();

/** The script that runs a write's commands, among which may be these scripts. They come first, out of reach of its variables. */
export function writeScript(scripts: readonly DefinedScript[]): Script {
  const name = scripts.map(({ sha }) => sha).join();
  let script = writeScripts.get(name);
  if (script === undefined) {
    const functions = scripts.map(({ body }) => `function(KEYS, ARGV, ...) ${body}\nend`);
    script = ledgerScript(RUN_COMMANDS, `local scripts = { ${functions.join(', ')} }`);
    if (writeScripts.size >= MOST_CACHED) writeScripts.clear();
    writeScripts.set(name, script);
  }
  return script;
}

/** Lua's stack holds 8,000 values, and Redis 6.2.6 crashes near that. */
const MOST_ARGUMENTS = 7900;
const WIDE_BITFIELD = /^[iu](5[4-9]|6[0-4])$/i;

/** A request's commands as the ledger's script takes them. */
export interface Work {
  readonly script: Script;
  readonly words: Field[];
}

export type Command = Frame | DefinedCall;

/** A request's commands, if it has no script. */
export function commandsOf({ frame: first }: Request): Command[] {
  const commands: Frame[] = [];
  for (let frame: Frame | undefined = first; frame; frame = frame.next)
    if (frame.word !== 'MULTI' && frame.word !== 'EXEC') commands.push(frame);
  return commands;
}

/** Throws if a script cannot run the request's commands and give the same replies. */
export function workOf({ spec: { name }, route, keys }: Request, commands: readonly Command[]): Work {
  const scripts: DefinedScript[] = [];
  const words: Field[] = [];
  for (const command of commands) {
    const isScript = command instanceof DefinedCall;
    if (isScript && !scripts.includes(command.script)) scripts.push(command.script);
    const fields = isScript
      ? [`${scripts.indexOf(command.script) + 1}`, `${command.keys.length}`, ...command.keys, ...command.args]
      : command.fields;
    const obstacle =
      route.kind === 'blocking' ? 'it blocks' : obstacleIn(command, fields, keys !== undefined);
    if (obstacle) {
      throw unsupported(
        name,
        `exactlyOnce cannot cover ${isScript ? 'EVAL' : command.word}: ${obstacle}. Run it through with({ exactlyOnce: false })`,
      );
    }
    words.push(String(fields.length + 1), isScript ? '' : command.word);
    for (const field of fields) words.push(field);
  }
  return { script: writeScript(scripts), words };
}

function obstacleIn(command: Command, fields: readonly Field[], hasKeys: boolean): string | undefined {
  if (fields.length > MOST_ARGUMENTS) return `it has more than ${MOST_ARGUMENTS} arguments`;
  if (command instanceof DefinedCall) return hasKeys ? undefined : 'it has no key to keep a receipt beside';
  const { word } = command;
  if (runsLua(word)) return 'of scripts, it covers only those from defineScript';
  const isWide = word === 'BITFIELD' && fields.some((field, i) => i > 0 && WIDE_BITFIELD.test(String(field)));
  return isWide || word === 'INCREX' ? 'Lua would round its integers' : undefined;
}
