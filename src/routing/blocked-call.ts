import { SilenceTimer } from '../base/stalls';
import { now, sleep } from '../base/timers';
import { withBlockingMs } from '../commands';
import type { Lease } from '../nodes/leases';
import { Loan } from '../nodes/loan';
import type { Node } from '../nodes/node';
import { type Field, Frame } from '../protocol/encode';
import type { Admission, Interruption } from './admission';
import type { Request } from './request';
import { pinStreamEnds } from './stream-ends';

/** How long the server has to confirm that a blocked command was withdrawn, or to send more of its item. */
const UNBLOCK_MS = 1000;
const UNBLOCK_RETRY_MS = 5;

/** A request that may block, and the state that it keeps between attempts. */
export class BlockedCall {
  /** Set once the caller has stopped waiting. The server's answer then says whether an item was taken. */
  interruption: Interruption | undefined = undefined;
  private loan: Loan | undefined = undefined;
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
    return this.loan !== undefined && this.loan.lease === undefined;
  }

  /**
   * The command's own wait counts only once it has a connection: until then `timeoutMs` alone applies.
   * A later attempt waits only for what is left.
   */
  start(node: Node, admission: Admission): void {
    const { request, blockMs, fields } = this;
    this.loan = new Loan(node, 'blocking', (connection) => {
      const isRetry = this.deadline !== undefined;
      this.deadline ??= request.deadline + blockMs;
      if (!isRetry && blockMs > 0) this.waitEndsAt = now() + blockMs;
      const { facts } = request;
      const shortens = isRetry && this.waitEndsAt < Infinity;
      request.frame = new Frame(
        facts.word,
        shortens ? withBlockingMs(facts, fields, this.waitEndsAt - now()) : [...fields],
      );
      if (facts.word === 'XREAD') pinStreamEnds(request, connection, fields);
      admission.moveDeadline(request, this.deadline);
    });
    this.loan.send(request);
  }

  /** The deadline while it waits to be sent again. */
  retryDeadline(time: number): number {
    return Math.min(this.deadline ?? this.request.deadline, time + this.request.settings.timeoutMs);
  }

  /** The attempt is over. */
  end(): void {
    this.unblockTimer?.cancel();
    // A CLIENT UNBLOCK may still be on its way, and must not hit the next borrower.
    this.loan?.end(this.interruption === undefined);
    this.loan = undefined;
  }

  /** Has the server end the wait. Closing the socket instead could lose an item that is on its way here. */
  interrupt(why: Interruption): void {
    if (this.interruption !== undefined) return;
    this.interruption = why;
    const { node, lease } = this.loan as Loan;
    const { connection, clientId } = lease as Lease;
    this.unblockTimer = new SilenceTimer(
      UNBLOCK_MS,
      () => connection.destroy(),
      () => connection.progress,
    );
    const unblock = async (): Promise<void> => {
      const id = (await clientId) as number;
      // 0 means that the command has not reached the server yet, or has just been answered.
      while (!connection.idle && (await node.ask('CLIENT', 'UNBLOCK', id, 'ERROR')) === 0) {
        await sleep(UNBLOCK_RETRY_MS);
      }
    };
    unblock().catch(() => connection.halfClose());
  }
}
