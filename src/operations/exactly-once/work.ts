import type { Field, Frame } from '../../protocol/encode';
import type { Request } from '../../routing/request';
import { unsupported } from '../command';
import { DefinedCall, type DefinedScript } from '../scripts/defined';
import { runsLua } from '../scripts/registry';
import type { Script } from '../scripts/script';
import { groupScript } from './lua';

/** Lua's stack holds 8,000 values, and Redis 6.2.6 crashes near that. */
const MOST_ARGUMENTS = 7900;
const WIDE_BITFIELD = /^[iu](5[4-9]|6[0-4])$/i;
/** Lua that changes what holds for the rest of its script, and so for the writes after it. */
const CHANGES_THE_RUN = /setresp|set_repl|['"]select['"]/i;

export type Command = Frame | DefinedCall;

/** A write's commands, as a group's script takes them. */
export interface Work {
  readonly script: Script;
  readonly commands: number;
  readonly words: readonly Field[];
  readonly goesAlone: boolean;
}

/** Throws if a script cannot run the command and give the same reply. */
export function checkCovered({ spec, route, keys }: Request, command: Command): void {
  const obstacle = route.kind === 'blocking' ? 'it blocks' : obstacleIn(command, keys !== undefined);
  if (obstacle === undefined) return;
  const word = command instanceof DefinedCall ? 'EVAL' : command.word;
  throw unsupported(
    spec.name,
    `exactlyOnce cannot cover ${word}: ${obstacle}. Run it through with({ exactlyOnce: false })`,
  );
}

export function obstacleIn(command: Command, hasKeys: boolean): string | undefined {
  const isScript = command instanceof DefinedCall;
  if ((isScript ? command.keys.length + command.args.length + 2 : command.fields.length) > MOST_ARGUMENTS)
    return `it has more than ${MOST_ARGUMENTS} arguments`;
  if (isScript) return hasKeys ? undefined : 'it has no key, and so no primary to keep a receipt';
  const { word, fields } = command;
  if (runsLua(word)) return 'of scripts, it covers only those from defineScript';
  const isWide =
    word.startsWith('BITFIELD') && fields.some((field, i) => i > 0 && WIDE_BITFIELD.test(String(field)));
  return isWide || word === 'INCREX' ? 'Lua would round its integers' : undefined;
}

export function workOf(commands: readonly Command[]): Work {
  const scripts: DefinedScript[] = [];
  const words: Field[] = [];
  for (const command of commands) {
    const isScript = command instanceof DefinedCall;
    if (isScript && !scripts.includes(command.script)) scripts.push(command.script);
    const fields = isScript
      ? [`${scripts.indexOf(command.script) + 1}`, `${command.keys.length}`, ...command.keys, ...command.args]
      : command.fields;
    words.push(String(fields.length + 1), isScript ? '' : command.word);
    for (const field of fields) words.push(field);
  }
  const goesAlone = scripts.some(({ body }) => CHANGES_THE_RUN.test(body));
  return { script: groupScript(scripts), commands: commands.length, words, goesAlone };
}
