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
import { type ClusterNode, type ClusterOptions, toCoreOptions, toSeeds } from './options';
import { connectionClosed, toArguments, toError, toReply } from './translate';

/** The core for one period between `connect` and the end, and the translation of calls to it. */
export class Session {
  readonly core: Core;
  readonly keyPrefix: string;
  private readonly stringNumbers: boolean;
  private readonly binary: Scope;

  constructor(nodes: ClusterNode | readonly ClusterNode[], options: ClusterOptions) {
    this.core = openCore(toSeeds(nodes, options), toCoreOptions(nodes, options));
    this.keyPrefix = options.keyPrefix ?? '';
    this.stringNumbers = this.core.scope.settings.bigints;
    this.binary = withOptions(this.core.scope, { buffers: true });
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
    const facts = this.factsOf(issued);
    const args = toArguments(facts, issued.args, this.keyPrefix);
    const typed = this.isTyped(issued);
    const special = facts.singleKey ? undefined : this.runSpecial(scope, resolve(facts, args), args);
    const run = (): Promise<unknown> => call(scope, facts, args, typed);
    return this.translated(
      special ?? (isTraced() ? traced(commandContext(scope, facts, args), run) : run()),
      issued.buffers,
    );
  }

  runOnNode(node: Address, issued: Issued, keyPrefix: string): Promise<unknown> {
    const facts = this.factsOf(issued);
    const args = toArguments(facts, issued.args, keyPrefix);
    const scope = this.scope(issued.buffers);
    const reply =
      resolve(facts, args).name === 'CLIENT SETNAME'
        ? this.rename(args[1])
        : callNode(scope, node, facts.word, args, this.isTyped(issued));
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
  private runSpecial(scope: Scope, facts: CommandFacts, args: Field[]): Promise<unknown> | undefined {
    if (facts.name === 'CLIENT SETNAME') return this.rename(args[1]);
    if (facts.name === 'SELECT' && args[0] === String(scope.router.topology.context.connection.database))
      return Promise.resolve('OK');
    if (facts.spread?.to !== 'one' || facts.refusal || isWait(facts)) return undefined;
    const { topology } = scope.router;
    const toAnyNode = (): Promise<unknown> =>
      callNode(scope, topology.anyPrimary()?.address as Address, facts.word, args, false);
    return topology.loaded ? toAnyNode() : mapLoaded(scope, facts.name).then(toAnyNode);
  }

  /** Names the shared connections, those to come included. */
  private async rename(name: Field | undefined): Promise<'OK'> {
    const { topology } = this.core.scope.router;
    topology.context.connection.name = String(name ?? '');
    const open = [...topology.nodes.values()].filter((node) => node.open);
    await Promise.all(open.map((node) => node.ask('CLIENT', 'SETNAME', name ?? '')));
    return 'OK';
  }
}

function rethrow(error: unknown): never {
  throw toError(error);
}
