import { isText } from '../../commands/replies';
import type { RawReply } from '../../protocol/reader';
import { type DefinedScript, protectedCall } from '../scripts/defined';
import { Script } from '../scripts/script';

// A ledger is a hash. It holds `open` for as long as it exists, the number of the `last` group that ran until it is
// fenced, and under each group's number that group's receipt: '' from its claim until it has run.

export const LEDGER_SCRIPT = "exactlyOnce's script";

/** What the scripts answer in place of a receipt. */
export const LEDGER_MISSING = 0;
/** The group has not run, and never will: the one before it did not, or the ledger is fenced. */
export const NOT_RUN = 1;
/** The group's number was claimed by a script that then failed. */
export const UNKNOWABLE = 2;

/** Or they give this, and then the server's refusal of their first write. */
const REFUSED = 'refused: ';

/** A receipt has an entry for each write: one of these two, a reply that is text, nil or a count, or else a list. */
export const OK = -1;
/** The write did nothing, since its keys are not served there. */
export const TURNED_AWAY = -2;

/** The list has a kind and a value for each of the write's commands. */
export const KIND_REPLY = 0;
export const KIND_ERROR = 1;
/** An integer as text, because Lua would round it. */
export const KIND_UNSAFE_INTEGER = 2;

/** KEYS: the ledger. ARGV: its time to live. */
export const OPEN = `
local opened = redis.pcall('HSET', KEYS[1], 'open', 1, 'last', 0)
if type(opened) == 'table' then return '${REFUSED}' .. opened.err end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])`;

/** Says for each key in ARGV whether a script that has not declared it may read it. */
export const SURVEY = `
local served = {}
for i, key in ipairs(ARGV) do served[i] = type(redis.pcall('EXISTS', key)) == 'number' and 1 or 0 end
return served`;

/** KEYS: the ledger. ARGV: a group's number. Gives its receipt, or fences the ledger so that a late copy cannot run. */
export const RESOLVE = `
local state = redis.call('HMGET', KEYS[1], 'open', ARGV[1])
if not state[1] then return ${LEDGER_MISSING} end
if state[2] then return state[2] == '' and ${UNKNOWABLE} or cmsgpack.unpack(state[2]) end
local fenced = redis.pcall('HDEL', KEYS[1], 'last')
return type(fenced) == 'table' and '${REFUSED}' .. fenced.err or ${NOT_RUN}`;

/** The kind and the value of a command's reply; and whether the server turns a script away from some keys in ARGV. */
const JUDGING = `
local counters = { INCR = true, INCRBY = true, DECR = true, DECRBY = true }
local function judge(value, name, at)
  if type(value) == 'table' and value.err then return ${KIND_ERROR}, value.err end
  if type(value) ~= 'number' or math.abs(value) < 2 ^ 53 then return ${KIND_REPLY}, value end
  local exact = name == 'HINCRBY' and call('HGET', ARGV[at], ARGV[at + 1]) or counters[name] and call('GET', ARGV[at])
  if type(exact) == 'string' then return ${KIND_UNSAFE_INTEGER}, exact end
  return ${KIND_ERROR}, 'INTEGER_RANGE The command ran, but Lua rounded its reply.'
end
local function isElsewhere(from, to)
  if KEYS[2] then return false end
  -- In parts that fit the stack. They overlap, since the server judges one key more leniently than several.
  for first = from, math.max(from, to - 1), 1000 do
    if type(call('EXISTS', unpack(ARGV, first, math.min(first + 1000, to)))) == 'table' then return true end
  end
end`;

/**
 * Runs the commands from `at` to `stop`, each as its count of words and then the words. A script's words are an empty
 * name, its place among `scripts`, and what `EVAL` takes after the source. None runs if `MULTI` would refuse to queue one.
 */
const RUN_COMMANDS = `
-- The server gives cjson.null as a nil in its place, where cmsgpack would end the list. That packs 16 levels.
local function packable(value, depth)
  if type(value) == 'userdata' or type(value) == 'function' then return false end
  if type(value) ~= 'table' or depth > 16 then return value or false end
  for i, item in ipairs(value) do value[i] = packable(item, depth + 1) end
  return value
end
local function runCommands(at, stop)
  local entry, refusal, from = {}, nil, at + ARGV[at] < stop and at or stop
  while from < stop and not refusal do
    local name, last = ARGV[from + 1], from + ARGV[from]
    if name ~= '' then
      local problem = call('COMMAND', 'GETKEYS', unpack(ARGV, from + 1, last)).err or ''
      if problem:find('Invalid command') then refusal = 'ERR unknown command ' .. name
      elseif problem:find('Invalid number') then refusal = 'ERR wrong number of arguments for ' .. name
      elseif redis.acl_check_cmd and select(2, pcall(redis.acl_check_cmd, unpack(ARGV, from + 1, last))) ~= true then
        refusal = 'NOPERM this user may not run ' .. name .. ' with these arguments'
      end
    end
    from = last + 1
  end
  while at < stop do
    local name, last, kind, value = ARGV[at + 1], at + ARGV[at], ${KIND_ERROR}, refusal
    if not refusal and name == '' then
      local lastKey = at + 3 + ARGV[at + 3]
      ${protectedCall('scripts[tonumber(ARGV[at + 2])]', ', { unpack(ARGV, at + 4, lastKey) }, { unpack(ARGV, lastKey + 1, last) }')}
      if failure then value = failure else kind, value = ${KIND_REPLY}, packable(reply, 1) end
    elseif not refusal then
      kind, value = judge(call(unpack(ARGV, at + 1, last)), name, at + 2)
    end
    entry[#entry + 1] = kind
    entry[#entry + 1] = value
    at = last + 1
  end
  return entry
end`;

/** How many of ARGV come before the writes. */
const HEADER = 4;

/**
 * Runs a group. KEYS: the ledger, and either no other key or all of them. ARGV: the group's number, the first and last
 * receipts to drop, the ledger's time to live, and then parts of two forms:
 * - a command's name, its count of arguments, a count of writes, and their arguments, of which each first is the key;
 * - an empty name, counts of keys and of words, and one write: the keys that must be served here, and its commands.
 * The claim is the first write, since that is where the server checks `maxmemory`. No error escapes after it.
 */
const RUN_GROUP = `
local ARGV, call, type, unpack = ARGV, redis.pcall, type, unpack
local ledger, number = KEYS[1], ARGV[1]
local state = call('HMGET', ledger, 'last')
if state.err then return '${REFUSED}' .. state.err end
if tonumber(state[1]) ~= number - 1 then return ${NOT_RUN} end
local claim = call('HSET', ledger, 'last', number, number, '')
if type(claim) == 'table' then return '${REFUSED}' .. claim.err end
call('PEXPIRE', ledger, ARGV[4])
for old = tonumber(ARGV[2]), tonumber(ARGV[3]) do call('HDEL', ledger, string.format('%d', old)) end
${JUDGING}
${RUN_COMMANDS}
local function run()
  local receipt, size, at = {}, 0, ${HEADER + 1}
  while ARGV[at] do
    local name, width, count = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
    at = at + 3
    if name == '' then
      size = size + 1
      receipt[size] = isElsewhere(at, at + width - 1) and ${TURNED_AWAY} or runCommands(at + width, at + width + count)
      at = at + width + count
    else
      for place = size + 1, size + count do
        local value = call(name, unpack(ARGV, at, at + width - 1))
        local form = type(value)
        if form == 'table' and value.ok == 'OK' then value = ${OK}
        elseif form == 'table' or form == 'number' and (value < 0 or value >= 2 ^ 53) then
          value = form == 'table' and value.err and isElsewhere(at, at) and ${TURNED_AWAY} or { judge(value, name, at) }
        end
        receipt[place] = value
        at = at + width
      end
      size = size + count
    end
  end
  redis.call('HSET', ledger, number, cmsgpack.pack(receipt))
  return receipt
end
local hasRun, receipt = pcall(run)
return hasRun and receipt or ${UNKNOWABLE}`;

const MOST_CACHED = 1000;
const groupScripts = new Map<string, Script>();

/** The script that runs a group of writes, among whose commands may be these scripts. They come first, out of reach of its variables. */
export function groupScript(scripts: readonly DefinedScript[]): Script {
  const name = scripts.map(({ sha }) => sha).join();
  let script = groupScripts.get(name);
  if (script === undefined) {
    const functions = scripts.map(({ body }) => `function(KEYS, ARGV, ...) ${body}\nend`);
    script = new Script(`local scripts = { ${functions.join(', ')} }${RUN_GROUP}`);
    if (groupScripts.size >= MOST_CACHED) groupScripts.clear();
    groupScripts.set(name, script);
  }
  return script;
}

/** The refusal in a reply, if it is one: the server's error, or the text that a script gave for one. */
export function refusalIn(reply: RawReply): Error | undefined {
  if (reply instanceof Error) return reply;
  if (!isText(reply) || !String(reply).startsWith(REFUSED)) return undefined;
  // Redis 6.2 puts words of its own in front of the code.
  return new Error(
    String(reply)
      .slice(REFUSED.length)
      .replace(/^@user_script: \d+: -/, '')
      .trim(),
  );
}
