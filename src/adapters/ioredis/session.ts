import type { Address } from '../../base/address';
import { type Core, closeCore, openCore } from '../../client/open';
import { commandContext, isTraced, traced } from '../../client/tracing';
import { type CommandFacts, resolve } from '../../commands';
import { call, callScript } from '../../operations/call';
import type { DefinedScript } from '../../operations/defined-script';
import { callNode, mapLoaded } from '../../operations/node-call';
import { isWait } from '../../operations/replica-wait';
import { type Scope, withOptions } from '../../operations/scope';
import type { Field } from '../../protocol/encode';
import type { Issued } from './commander';
import { ConnectionName } from './connection-name';
import { type ClusterOptions, type StartupNodes, toCoreOptions, toSeeds } from './options';
import { connectionClosed, toError, toReply, withPrefix } from './translate';

/** The core for one period between `connect` and the end, and the translation of calls to it. */
export class Session {
  readonly core: Core;
  readonly keyPrefix: string;
  private readonly stringNumbers: boolean;
  private readonly binary: Scope;
  private readonly name: ConnectionName;

  constructor(nodes: StartupNodes, options: ClusterOptions) {
    this.core = openCore(toSeeds(nodes, options), toCoreOptions(nodes, options), {
      passwordIsOptional: true,
    });
    this.keyPrefix = options.keyPrefix ?? '';
    this.stringNumbers = this.core.scope.settings.bigints;
    this.binary = withOptions(this.core.scope, { buffers: true });
    this.name = new ConnectionName(this.core, options.redisOptions?.connectionName);
  }

  scope(buffers: boolean): Scope {
    return buffers ? this.binary : this.core.scope;
  }

  factsOf({ command }: Issued): CommandFacts {
    return typeof command === 'string' ? this.core.scope.state.catalog.facts(command) : command;
  }

  /** ioredis makes an object of `hgetall`'s reply also through `call`, if the name is in lower case. */
  isTyped({ command }: Issued): boolean {
    return typeof command !== 'string' || command === 'hgetall';
  }

  run(issued: Issued): Promise<unknown> {
    const scope = this.scope(issued.buffers);
    if (scope.router.shutdown.begun) return Promise.reject(connectionClosed());
    let facts = this.factsOf(issued);
    const args = withPrefix(facts, issued.args, this.keyPrefix);
    if (!facts.singleKey) {
      const special = this.runSpecial(resolve(facts, args), args);
      if (special) return this.translated(special, issued.buffers);
      facts = forAnyNode(facts, args);
    }
    const typed = this.isTyped(issued);
    const reply = isTraced()
      ? traced(commandContext(scope, facts, args), () => call(scope, facts, args, typed))
      : call(scope, facts, args, typed);
    return this.translated(reply, issued.buffers);
  }

  async runOnNode(node: Address, issued: Issued, keyPrefix: string): Promise<unknown> {
    const facts = this.factsOf(issued);
    const args = withPrefix(facts, issued.args, keyPrefix);
    const reply =
      this.runSpecial(resolve(facts, args), args) ??
      callNode(this.scope(issued.buffers), node, facts.word, args, this.isTyped(issued));
    return this.translated(reply, issued.buffers);
  }

  runScript(script: DefinedScript, keys: Field[], args: Field[], buffers: boolean): Promise<unknown> {
    return this.translated(callScript(this.scope(buffers), script, keys, args), buffers);
  }

  reply(reply: unknown, buffers: boolean): unknown {
    return buffers || this.stringNumbers ? toReply(reply, buffers, this.stringNumbers) : reply;
  }

  close(timeoutMs?: number): Promise<void> {
    return closeCore(this.core, timeoutMs);
  }

  private translated(reply: Promise<unknown>, buffers: boolean): Promise<unknown> {
    return reply.then(
      buffers || this.stringNumbers ? (value) => this.reply(value, buffers) : undefined,
      rethrow,
    );
  }

  /** What the core refuses, and working ioredis code relies on. */
  private runSpecial({ name }: CommandFacts, args: Field[]): Promise<unknown> | undefined {
    const { scope } = this.core;
    if (name === 'CLIENT SETNAME') return mapLoaded(scope, name).then(() => this.name.set(args[1] ?? ''));
    if (name !== 'SELECT' || args[0] !== String(scope.router.topology.context.connection.database))
      return undefined;
    return Promise.resolve('OK');
  }
}

/**
 * The core wants a node named for `INFO` and the like, where ioredis takes any. In a transaction, whatever has no
 * keys goes to the transaction's node. `WAIT` keeps the core's rules, without which it would vouch for nothing.
 */
export function forAnyNode(named: CommandFacts, args: Field[], inTransaction = false): CommandFacts {
  if (named.singleKey) return named;
  const facts = resolve(named, args);
  const isForOne = facts.spread !== undefined && (inTransaction || facts.spread.to === 'one');
  return isForOne && !isWait(facts) ? { ...facts, spread: undefined } : named;
}

function rethrow(error: unknown): never {
  throw toError(error);
}
