import type { Readable } from 'node:stream';
import type { Address } from '../../base/address';
import { unsupported } from '../../operations/command';
import type { Bridge } from './bridge';
import { addCommands, Commander, type Issued, type ScanStreamOptions, send } from './commander';
import { hideOptions, type RedisOptions } from './options';
import { Pipeline, resultOf } from './pipeline';
import { withCallback } from './translate';

/** A member of `cluster.nodes()`. Its commands go to that server, over the cluster's connection. */
export class Node extends Commander {
  readonly status = 'ready';
  readonly options: RedisOptions & Address & { readOnly: boolean };

  readonly #bridge: Bridge;

  /** @internal */
  constructor(bridge: Bridge, { host, port }: Address, redisOptions: RedisOptions | undefined) {
    super();
    this.#bridge = bridge;
    this.options = { ...redisOptions, host, port, readOnly: false };
    hideOptions(this);
  }

  pipeline(commands?: unknown[][]): Pipeline {
    return new Pipeline(async (steps) => {
      if (steps.some(({ custom }) => custom))
        throw unsupported('pipeline', "A node has no custom commands: use the cluster's pipeline()");
      return resultOf(steps.map((step) => this.#run(step)));
    }, commands);
  }

  scanStream(options?: ScanStreamOptions): Readable {
    return this.pages('SCAN', [], options);
  }

  scanBufferStream(options?: ScanStreamOptions): Readable {
    return this.pages('SCAN', [], options, true);
  }

  /** @internal */
  [send](issued: Issued): Promise<unknown> {
    return withCallback(this.#run(issued), issued.callback);
  }

  #run(issued: Issued): Promise<unknown> {
    const { host, port, keyPrefix = '' } = this.options;
    return this.#bridge.runOnNode({ host, port }, issued, keyPrefix);
  }
}

addCommands(Node.prototype);
