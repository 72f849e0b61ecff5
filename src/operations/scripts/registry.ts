import { type CommandSpec, sortPatterns } from '../../commands';
import type { Connection } from '../../connection/connection';
import { sendDirect } from '../../connection/connection';
import type { Field, Frame } from '../../protocol/encode';
import type { Reply } from '../../protocol/reader';
import { DefinedCall, DefinedScript } from './defined';
import { RawCall } from './raw';
import type { ScriptCall } from './script';
import { sha1 } from './script';

const MOST_SCRIPTS = 1000;
const RUNS_LUA = new Set(['EVAL', 'EVAL_RO', 'EVALSHA', 'EVALSHA_RO', 'FCALL', 'FCALL_RO']);

export function runsLua(word: string): boolean {
  return RUNS_LUA.has(word);
}

/** Like a script, `SORT` with a pattern reads keys that it does not declare. */
export function readsByPattern({ word, fields }: Frame): boolean {
  return (word === 'SORT' || word === 'SORT_RO') && sortPatterns(fields).length > 0;
}

/** The scripts and function libraries that were loaded through this client, kept for nodes that turn out to lack them. */
export class ScriptRegistry {
  /** By the name of a function, in lower case, the library that a node has listed it in. */
  readonly libraryOf = new Map<string, string>();
  private readonly scripts = new Map<string, DefinedScript>();
  /** Those whose `EVAL` went wrapped, so that no server has them under their own hash. */
  private readonly wrapped = new Map<string, DefinedScript>();
  private readonly libraries = new Map<string, Field>();

  get hasLibraries(): boolean {
    return this.libraries.size > 0;
  }

  /** How to run a raw command, if it is a script or the like. `keys` are those that it declares. */
  callFor(frame: Frame, spec: CommandSpec, keys: Field[], isQueued = false): ScriptCall | undefined {
    const { word, fields } = frame;
    if (!runsLua(word)) return readsByPattern(frame) ? new RawCall(frame, keys, spec, this) : undefined;
    // The server refuses a wrong count of keys itself, and that needs no source.
    if (String(fields[1]) !== String(keys.length)) return new RawCall(frame, keys, spec, this);
    const [source = ''] = fields;
    const isByHash = word.startsWith('EVALSHA');
    const suffix = word.endsWith('_RO') ? '_RO' : '';
    const callOf = (script: DefinedScript): DefinedCall =>
      new DefinedCall(script, keys, fields.slice(2 + keys.length), spec, suffix, isByHash);
    const sha = isByHash ? String(source).toLowerCase() : '';
    const loaded = this.scripts.get(sha) ?? this.wrapped.get(sha);
    if (loaded) return callOf(loaded);
    if (word !== 'EVAL' && word !== 'EVAL_RO') return new RawCall(frame, keys, spec, this);
    const wrap = (): DefinedCall => callOf(remember(this.wrapped, source));
    return isQueued ? wrap() : new RawCall(frame, keys, spec, this, wrap);
  }

  /** Takes note of a whole-cluster command as it is issued. */
  onCommand(name: string, fields: readonly Field[]): void {
    const [, argument] = fields;
    if (name === 'SCRIPT LOAD' && argument !== undefined) {
      remember(this.scripts, argument);
    } else if (name === 'FUNCTION DELETE') this.libraries.delete(String(argument));
    else if (name === 'FUNCTION FLUSH' || name === 'FUNCTION RESTORE') this.libraries.clear();
    if (name.startsWith('FUNCTION')) this.libraryOf.clear();
  }

  onReply(name: string, fields: readonly Field[], reply: Reply): void {
    if (name === 'FUNCTION LOAD') this.libraries.set(String(reply), fields.at(-1) as Field);
  }

  /** A node that has a library of the same name keeps its own. */
  offerLibraries(connection: Connection): void {
    for (const source of this.libraries.values())
      sendDirect(connection, ['FUNCTION', 'LOAD', source]).catch(() => {});
  }
}

function remember(scripts: Map<string, DefinedScript>, source: Field): DefinedScript {
  const script = DefinedScript.ofSource(source);
  const [oldest = ''] = scripts.keys();
  if (scripts.size >= MOST_SCRIPTS) scripts.delete(oldest);
  scripts.set(sha1(source), script);
  return script;
}
