import type { Address } from '../../base/address';
import { type Core, closeCore, openCore } from '../../client/core';
import { commandTrace, isTraced, traced } from '../../client/tracing';
import { type CommandSpec, lookup, resolve } from '../../commands';
import { isWait } from '../../operations/batch/wait';
import { call, callScript } from '../../operations/call';
import { type CallContext, mapLoaded, withOptions } from '../../operations/context';
import { callNode } from '../../operations/node-call';
import type { DefinedScript } from '../../operations/scripts/defined';
import type { Field } from '../../protocol/encode';
import type { Issued } from './commander';
import { ConnectionName } from './connection-name';
import { type ClusterOptions, toCoreOptions, toOutageMs } from './options';
import { type StartupNodes, toSeeds } from './startup-nodes';
import { connectionClosed, toError, toReply, withPrefix } from './translate';

/** The core for one period between `connect` and the end, and the translation of calls to it. */
export class Bridge {
  readonly core: Core;
  readonly keyPrefix: string;
  private readonly stringNumbers: boolean;
  private readonly binary: CallContext;
  private readonly name: ConnectionName;

  constructor(nodes: StartupNodes, options: ClusterOptions) {
    const core = openCore(toSeeds(nodes), toCoreOptions(nodes, options), {
      // As in ioredis, a password for a server that has none is no error.
      toleratesLoginError: ({ message }) => message.includes('called without any password configured'),
    });
    this.core = { ...core, context: withOptions(core.context, { outageMs: toOutageMs(options) }) };
    this.keyPrefix = options.keyPrefix ?? '';
    this.stringNumbers = this.core.context.settings.bigints;
    this.binary = withOptions(this.core.context, { buffers: true });
    this.name = new ConnectionName(this.core, options.redisOptions?.connectionName);
  }

  context(buffers: boolean): CallContext {
    return buffers ? this.binary : this.core.context;
  }

  /** ioredis makes an object of `hgetall`'s reply also through `call`, if the name is in lower case. */
  specOf({ command }: Issued): CommandSpec {
    if (typeof command !== 'string') return command;
    return command === 'hgetall'
      ? (lookup(command) as CommandSpec)
      : this.core.context.state.catalog.spec(command);
  }

  run(issued: Issued): Promise<unknown> {
    const context = this.context(issued.buffers);
    if (context.router.shutdown.begun) return Promise.reject(connectionClosed());
    let spec = this.specOf(issued);
    const args = withPrefix(spec, issued.args, this.keyPrefix);
    if (!spec.singleKey) {
      const special = this.runSpecial(resolve(spec, args), args);
      if (special) return this.translated(special, issued.buffers);
      spec = forAnyNode(spec, args);
    }
    const reply = isTraced()
      ? traced(commandTrace(context, spec, args), () => call(context, spec, args))
      : call(context, spec, args);
    return this.translated(reply, issued.buffers);
  }

  async runOnNode(node: Address, issued: Issued, keyPrefix: string): Promise<unknown> {
    const spec = this.specOf(issued);
    const args = withPrefix(spec, issued.args, keyPrefix);
    const reply =
      this.runSpecial(resolve(spec, args), args) ?? callNode(this.context(issued.buffers), node, spec, args);
    return this.translated(reply, issued.buffers);
  }

  runScript(script: DefinedScript, keys: Field[], args: Field[], buffers: boolean): Promise<unknown> {
    return this.translated(callScript(this.context(buffers), script, keys, args), buffers);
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
  private runSpecial({ name }: CommandSpec, args: Field[]): Promise<unknown> | undefined {
    const { context } = this.core;
    if (name === 'CLIENT SETNAME') return mapLoaded(context, name).then(() => this.name.set(args[1] ?? ''));
    if (name !== 'SELECT' || args[0] !== String(context.router.topology.context.connection.database))
      return undefined;
    return Promise.resolve('OK');
  }
}

/**
 * The core wants a node named for `INFO` and the like, where ioredis takes any. In a transaction, whatever has no
 * keys goes to the transaction's node. `WAIT` keeps the core's rules, without which it would vouch for nothing.
 */
export function forAnyNode(named: CommandSpec, args: Field[], inTransaction = false): CommandSpec {
  if (named.singleKey) return named;
  const spec = resolve(named, args);
  const isForOne = spec.fanOut !== undefined && (inTransaction || spec.fanOut.to === 'one');
  return isForOne && !isWait(spec) ? { ...spec, fanOut: undefined } : named;
}

function rethrow(error: unknown): never {
  throw toError(error);
}
