import type { Field, Frame } from '../protocol/encode';
import type { Request } from '../routing/request';
import { unsupported } from './command';
import { DefinedScript } from './defined-script';
import { writeScript } from './ledger-script';
import type { Script } from './script';

/** Lua's stack holds 8,000 values, and Redis 6.2.6 crashes near that. */
const MOST_ARGUMENTS = 7900;
const WIDE_BITFIELD = /^[iu](5[4-9]|6[0-4])$/i;
const RAW_SCRIPTS = /^(EVAL|FCALL)/;

/** A request's commands as the ledger's script takes them. */
export interface Work {
  readonly script: Script;
  readonly words: Field[];
}

/** Throws if a script cannot run the request and give the same reply. */
export function workOf({ frame: first, facts: { name }, blocked, keys }: Request): Work {
  const scripts: DefinedScript[] = [];
  const words: Field[] = [];
  for (let frame: Frame | undefined = first; frame; frame = frame.next) {
    const { word, fields } = frame;
    if (word === 'MULTI' || word === 'EXEC') continue;
    const script = word === 'EVAL' ? DefinedScript.byFrame.get(frame) : undefined;
    const obstacle = blocked ? 'it blocks' : obstacleIn(frame, script, keys !== undefined);
    if (obstacle) {
      throw unsupported(
        name,
        `exactlyOnce cannot cover ${word}: ${obstacle}. Run it through with({ exactlyOnce: false })`,
      );
    }
    if (script && !scripts.includes(script)) scripts.push(script);
    words.push(String(fields.length + 1), script ? '' : word);
    for (const [at, field] of fields.entries())
      words.push(script && at === 0 ? String(scripts.indexOf(script) + 1) : field);
  }
  return { script: writeScript(scripts), words };
}

function obstacleIn(
  { word, fields }: Frame,
  script: DefinedScript | undefined,
  hasKeys: boolean,
): string | undefined {
  if (RAW_SCRIPTS.test(word) && !script) return 'of scripts, it covers only those from defineScript';
  if (script && !hasKeys) return 'it has no key to keep a receipt beside';
  if (fields.length > MOST_ARGUMENTS) return `it has more than ${MOST_ARGUMENTS} arguments`;
  const isWide = word === 'BITFIELD' && fields.some((field, i) => i > 0 && WIDE_BITFIELD.test(String(field)));
  return isWide || word === 'INCREX' ? 'Lua would round its integers' : undefined;
}
