import type { Field, Frame } from '../protocol/encode';
import type { Request } from '../routing/request';
import { unsupported } from './command';
import { DefinedCall, type DefinedScript } from './defined-script';
import { writeScript } from './ledger-script';
import { runsLua } from './loaded-code';
import type { Script } from './script';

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
export function workOf({ facts: { name }, blocked, keys }: Request, commands: readonly Command[]): Work {
  const scripts: DefinedScript[] = [];
  const words: Field[] = [];
  for (const command of commands) {
    const isScript = command instanceof DefinedCall;
    if (isScript && !scripts.includes(command.script)) scripts.push(command.script);
    const fields = isScript
      ? [`${scripts.indexOf(command.script) + 1}`, `${command.keys.length}`, ...command.keys, ...command.args]
      : command.fields;
    const obstacle = blocked ? 'it blocks' : obstacleIn(command, fields, keys !== undefined);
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
