import { createHash } from 'node:crypto';
import { keySlot } from '../../src';
import { type Habit, headOf, isOneOf, type Visit } from './relay';

type Test = (command: string[], visit: Visit) => boolean;

export const refusing =
  (text: string, test: Test): Habit =>
  (command, visit) =>
    test(command, visit) ? { reply: new Error(text) } : undefined;

/** The keys that a script declares. Nothing for any other command. */
export const declaredKeys = (command: string[]) =>
  /^EVAL/i.test(command[0]) ? command.slice(3, 3 + Number(command[2])) : undefined;

export const slotsOf = (keys: string[]) =>
  new Set(keys.map((key) => keySlot(Buffer.from(key, 'latin1')))).size;

export const scriptsNeedAKey = refusing(
  'ERR Lua scripts without any input keys are not supported',
  (command) => declaredKeys(command)?.length === 0,
);

/** As a proxy has it, which sees only the keys that a script declares. */
export const scriptsKeepToOneSlot = refusing(
  'CROSSSLOT Keys in request do not hash to the same slot',
  (command) => slotsOf(declaredKeys(command) ?? []) > 1,
);

const sources = new Map<string, string>();

/** Has the habits after it see each script's source. */
export const scriptsInFull: Habit = (command) => {
  const [word, script, ...rest] = command;
  if (word === 'EVAL') sources.set(createHash('sha1').update(script, 'latin1').digest('hex'), script);
  return word === 'EVALSHA' && sources.has(script)
    ? { run: ['EVAL', sources.get(script), ...rest] }
    : undefined;
};

const FORBIDDING = `
local real, declared = redis, {}
for _, key in ipairs(KEYS) do declared[key] = true end
local function guarded(call)
  return function(name, key, ...)
    if name ~= 'COMMAND' and not declared[key] then return { err = 'ERR script tried accessing an undeclared key' } end
    return call(name, key, ...)
  end
end
local redis = { call = guarded(real.call), pcall = guarded(real.pcall) }
`;

export const scriptsDeclareTheirKeys: Habit = (command, visit) => {
  const { run = command } = (scriptsInFull(command, visit) ?? {}) as { run?: string[] };
  return run[0] === 'EVAL' ? { run: run.with(1, FORBIDDING + run[1]) } : undefined;
};

export const mostArguments = (most: number) =>
  refusing('ERR too many arguments in the request', (command) => command.length > most);

/** It tolerates nothing before `AUTH`, since how much a service does is not documented. */
export const loginComesFirst: Habit = (command, visit) => {
  if (visit.earlier.length === 0 && command[0] !== 'AUTH') visit.hangUp();
  return undefined;
};

export const trackingNeedsResp3 = refusing(
  'ERR Client tracking is supported only with RESP3, and without REDIRECT',
  (command, { earlier }) =>
    headOf(command) === 'CLIENT TRACKING' && (command.includes('REDIRECT') || !earlier.includes('HELLO 3')),
);

/** Refuses the next few commands of a name, and then no more. */
export function failingAtFirst(name: string, text: string, times: number): Habit {
  let left = times;
  return refusing(text, (command) => isOneOf(headOf(command), [name]) && left-- > 0);
}

/** A proxy's list of nodes has no traffic between them to report. */
export const listing =
  (primary: { id: string; port: number }, replica: { id: string; port: number }): Habit =>
  (command) =>
    headOf(command) === 'CLUSTER NODES'
      ? {
          reply:
            `${primary.id} 127.0.0.1:${primary.port}@0 myself,master - 0 0 0 connected 0-16383\n` +
            `${replica.id} 127.0.0.1:${replica.port}@0 slave ${primary.id} 0 0 0 connected\n`,
        }
      : undefined;
