import type { Address } from '../base/address';
import { now } from '../base/timers';
import { keyPositions, withBlockingMs } from '../commands';
import { type Connection, sendDirect } from '../connection/connection';
import { Lease } from '../nodes/lease';
import type { Node } from '../nodes/node';
import { unblock } from '../nodes/unblock';
import { type Field, Frame } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import type { Backlog, Interruption } from './backlog';
import type { Request } from './request';
import type { RouteBase } from './route';

/** A connection that ends after this long was ended for being idle, or by a fault, and not by its command. */
const SETTLING_MS = 1000;

/** The route of a request that may block: a lease of its own, and the state that it keeps between attempts. */
export class BlockingCall implements RouteBase {
  readonly kind = 'blocking';
  readonly keepsOrder = false;
  address: Address | undefined = undefined;
  /** Set once the caller has stopped waiting. The server's answer then says whether an item was taken. */
  interruption: Interruption | undefined = undefined;
  private lease: Lease | undefined = undefined;
  /** The deadline with the command's own wait added. */
  private deadline: number | undefined = undefined;
  private waitEndsAt = Infinity;
  private sentAt = 0;
  private readonly fields: Field[];

  constructor(
    private readonly request: Request,
    readonly blockMs: number,
  ) {
    this.fields = [...request.frame.fields];
  }

  /**
   * The command's own wait counts only once it has a connection: until then `timeoutMs` alone applies.
   * A later attempt waits only for what is left.
   */
  start(node: Node, backlog: Backlog): void {
    const { request, blockMs, fields } = this;
    this.lease = new Lease(node, 'blocking');
    this.lease.send(request, (connection) => {
      this.sentAt = now();
      const isRetry = this.deadline !== undefined;
      this.deadline ??= request.expiresAt + blockMs;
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
  }

  /** Whether the latest attempt has been on the server for a while. */
  get hasWaited(): boolean {
    return now() - this.sentAt > SETTLING_MS;
  }

  /** The deadline while it waits to be sent again. */
  retryDeadline(time: number): number {
    return Math.min(this.deadline ?? this.request.expiresAt, time + this.request.settings.timeoutMs);
  }

  /** The attempt is over. */
  end(): void {
    this.lease?.end(true);
    this.lease = undefined;
  }

  /** Has the server end the wait, and keeps the lease until then. */
  interrupt(why: Interruption): void {
    const { lease } = this;
    if (this.interruption !== undefined || lease?.pooled === undefined) return;
    this.interruption = why;
    this.lease = undefined;
    void unblock(lease.pooled, lease.node).then(() => lease.end(true));
  }
}

/**
 * In `XREAD`, `$` means "after what is there now". Sent again to another node, it would skip whatever came
 * in between. So this asks where each such stream ends, just ahead of the read, and puts that in `fields`.
 */
function pinStreamEnds(request: Request, connection: Connection, fields: Field[]): void {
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
