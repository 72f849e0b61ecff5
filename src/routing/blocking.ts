import { SilenceTimer } from '../base/stalls';
import { now, sleep } from '../base/timers';
import { keyPositions, withBlockingMs } from '../commands';
import { type Connection, sendDirect } from '../connection/connection';
import { Lease } from '../nodes/lease';
import type { Node } from '../nodes/node';
import type { PooledConnection } from '../nodes/pool';
import { type Field, Frame } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import type { Backlog, Interruption } from './backlog';
import type { Request } from './request';

/** How long the server has to confirm that a blocked command was withdrawn, or to send more of its item. */
const UNBLOCK_MS = 1000;
const UNBLOCK_RETRY_MS = 5;

/** A request that may block, and the state that it keeps between attempts. */
export class BlockingCall {
  /** Set once the caller has stopped waiting. The server's answer then says whether an item was taken. */
  interruption: Interruption | undefined = undefined;
  private lease: Lease | undefined = undefined;
  private unblockTimer: SilenceTimer | undefined = undefined;
  /** The deadline with the command's own wait added. */
  private deadline: number | undefined = undefined;
  private waitEndsAt = Infinity;
  private readonly fields: Field[];

  constructor(
    private readonly request: Request,
    private readonly blockMs: number,
  ) {
    this.fields = [...request.frame.fields];
  }

  get awaitsLease(): boolean {
    return this.lease !== undefined && this.lease.pooled === undefined;
  }

  /**
   * The command's own wait counts only once it has a connection: until then `timeoutMs` alone applies.
   * A later attempt waits only for what is left.
   */
  start(node: Node, backlog: Backlog): void {
    const { request, blockMs, fields } = this;
    this.lease = new Lease(node, 'blocking', (connection) => {
      const isRetry = this.deadline !== undefined;
      this.deadline ??= request.deadline + blockMs;
      if (!isRetry && blockMs > 0) this.waitEndsAt = now() + blockMs;
      const { spec } = request;
      const shortens = isRetry && this.waitEndsAt < Infinity;
      request.frame = new Frame(
        spec.word,
        shortens ? withBlockingMs(spec, fields, this.waitEndsAt - now()) : [...fields],
      );
      if (spec.word === 'XREAD') pinStreamEnds(request, connection, fields);
      backlog.moveDeadline(request, this.deadline);
    });
    this.lease.send(request);
  }

  /** The deadline while it waits to be sent again. */
  retryDeadline(time: number): number {
    return Math.min(this.deadline ?? this.request.deadline, time + this.request.settings.timeoutMs);
  }

  /** The attempt is over. */
  end(): void {
    this.unblockTimer?.cancel();
    // A CLIENT UNBLOCK may still be on its way, and must not hit the next borrower.
    this.lease?.end(this.interruption === undefined);
    this.lease = undefined;
  }

  /** Has the server end the wait. Closing the socket instead could lose an item that is on its way here. */
  interrupt(why: Interruption): void {
    if (this.interruption !== undefined) return;
    this.interruption = why;
    const { node, pooled } = this.lease as Lease;
    const { connection, clientId } = pooled as PooledConnection;
    this.unblockTimer = new SilenceTimer(
      UNBLOCK_MS,
      () => connection.destroy(),
      () => connection.progress,
    );
    const unblock = async (): Promise<void> => {
      const id = (await clientId) as number;
      // 0 means that the command has not reached the server yet, or has just been answered.
      while (!connection.idle && (await node.sendDirect('CLIENT', 'UNBLOCK', id, 'ERROR')) === 0) {
        await sleep(UNBLOCK_RETRY_MS);
      }
    };
    unblock().catch(() => connection.halfClose());
  }
}

/**
 * In `XREAD`, `$` means "after what is there now". Sent again to another node, it would skip whatever came
 * in between. So this asks where each such stream ends, just ahead of the read, and puts that in `fields`.
 */
export function pinStreamEnds(request: Request, connection: Connection, fields: Field[]): void {
  const keys = keyPositions(request.spec, fields);
  for (const at of keys) {
    const idAt = at + keys.length;
    if (String(fields[idAt]) !== '$') continue;
    if (request.asking) sendDirect(connection, ['ASKING']).catch(() => {});
    const note = (entries: Reply): void => {
      const [last = ['0-0']] = Array.isArray(entries) ? entries : [null];
      if (Array.isArray(last) && typeof last[0] === 'string') fields[idAt] = last[0];
    };
    sendDirect(connection, ['XREVRANGE', fields[at] as Field, '+', '-', 'COUNT', 1]).then(note, () => {});
  }
}
