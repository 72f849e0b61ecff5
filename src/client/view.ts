import { invalidArgument } from '../base/errors';
import { checkViewOptions, type ViewOptions } from '../base/options';
import type { CommandFacts } from '../commands';
import { call } from '../operations/call';
import { factsNamed } from '../operations/command';
import { callNode, mapLoaded } from '../operations/node-call';
import { type Scope, withOptions } from '../operations/scope';
import {
  type AnyReply,
  type CallArgument,
  CommandMethods,
  type Decoding,
  type Issuer,
  issue,
} from './methods';
import { Pipeline } from './pipeline';

interface Promised<Buffers extends boolean, Bigints extends boolean> extends Decoding<Buffers, Bigints> {
  result: Promise<this['value']>;
}

export type Role = 'primary' | 'replica';

export interface ClusterNode<Buffers extends boolean = false, Bigints extends boolean = false> {
  id: string;
  host: string;
  port: number;
  role: Role;
  /** The ranges of slots that its shard serves, ends included. */
  slots: [first: number, last: number][];
  /** Runs a command on this node. A redirect is not followed: it is the error. */
  call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>>;
}

/** The commands of a cluster, with one set of call options. */
export class View<Buffers extends boolean = false, Bigints extends boolean = false>
  extends CommandMethods<Promised<Buffers, Bigints>>
  implements Issuer
{
  readonly #scope: Scope;

  constructor(scope: Scope) {
    super();
    this.#scope = scope;
  }

  /** Runs any command, a module's too, and gives the raw reply. */
  call(name: string, ...args: CallArgument[]): Promise<AnyReply<Decoding<Buffers, Bigints>>> {
    try {
      return call(this.#scope, factsNamed(name), args, false) as Promise<never>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** A view with other call options, over the same connections. */
  with<NewBuffers extends boolean = Buffers, NewBigints extends boolean = Bigints>(
    options: ViewOptions<NewBuffers, NewBigints>,
  ): View<NewBuffers, NewBigints> {
    return new View(withOptions(this.#scope, checkViewOptions(options)));
  }

  pipeline(...none: []): Pipeline<Buffers, Bigints> {
    if (none.length > 0) throw invalidArgument('pipeline() takes no arguments: chain the commands on it.');
    return new Pipeline(this.#scope);
  }

  /** Resolves once the slot map is loaded. Calls need not wait for it. */
  async ready(): Promise<void> {
    this.#scope.router.shutdown.guard('ready');
    await mapLoaded(this.#scope);
  }

  /** The nodes in the slot map. A primary with no slots is not in it. */
  async nodes(role?: Role): Promise<ClusterNode<Buffers, Bigints>[]> {
    if (role !== undefined && role !== 'primary' && role !== 'replica') {
      throw invalidArgument("nodes() takes 'primary', 'replica' or nothing.");
    }
    await this.ready();
    const scope = this.#scope;
    const { shards, ids } = scope.router.topology;
    const nodes = [...shards.values()].flatMap(({ primary, replicas, slots }) =>
      [primary, ...replicas].map(
        (node): ClusterNode<Buffers, Bigints> => ({
          id: ids.get(node) ?? '',
          ...node.address,
          role: node === primary ? 'primary' : 'replica',
          slots: structuredClone(slots),
          call: (name, ...args) => callNode(scope, node.address, name, args) as Promise<never>,
        }),
      ),
    );
    return nodes.filter((node) => role === undefined || node.role === role);
  }

  [issue](facts: CommandFacts, args: unknown[]): Promise<unknown> {
    return call(this.#scope, facts, args, true);
  }
}
