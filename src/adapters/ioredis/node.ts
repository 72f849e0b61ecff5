import type { Readable } from 'node:stream';
import type { Address } from '../../base/address';
import { addCommands, Commander, type Issued, type ScanStreamOptions, send } from './commander';
import type { RedisOptions } from './options';
import type { Pipeline } from './pipeline';
import type { Session } from './session';
import { toError, withCallback } from './translate';

/** A member of `cluster.nodes()`. Its commands go to that server, over the cluster's connection. */
export class Node extends Commander {
  readonly status = 'ready';
  readonly options: RedisOptions & Address & { readOnly: boolean };

  constructor(
    private readonly session: Session,
    private readonly address: Address,
    isReplica: boolean,
    redisOptions: RedisOptions | undefined,
    /** Its commands are routed by their keys, which reach this node if they are its own. */
    readonly pipeline: (commands?: unknown[][]) => Pipeline,
  ) {
    super();
    this.options = { ...redisOptions, host: address.host, port: address.port, readOnly: isReplica };
  }

  scanStream(options?: ScanStreamOptions): Readable {
    return this.pages('SCAN', [], options);
  }

  scanBufferStream(options?: ScanStreamOptions): Readable {
    return this.pages('SCAN', [], options, true);
  }

  [send](issued: Issued): Promise<unknown> {
    try {
      return withCallback(
        this.session.runOnNode(this.address, issued, this.options.keyPrefix ?? ''),
        issued.callback,
      );
    } catch (error) {
      return withCallback(Promise.reject(toError(error)), issued.callback);
    }
  }
}

addCommands(Node.prototype);
