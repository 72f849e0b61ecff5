import type { NodeBacklog } from '../nodes/node';
import type { Limits } from './backlog';
import type { Request } from './request';

/**
 * The pieces of a large batch that are for one node. All take their place in the order at once, and the
 * connection writes them as its socket drains. Only the oldest few count toward the backlog and have a
 * deadline running, so a batch of any size fits, and its deadline bounds a lack of progress.
 */
export class BatchWindow {
  private readonly pieces: Request[] = [];
  private next = 0;
  private commands = 0;
  private bytes = 0;

  constructor(
    readonly backlog: NodeBacklog,
    private readonly limits: Limits,
  ) {}

  get hasMore(): boolean {
    return this.next < this.pieces.length;
  }

  add(piece: Request): void {
    piece.window = this;
    this.pieces.push(piece);
  }

  /** Counts a piece in or, with -1, out. */
  count(piece: Request, sign: 1 | -1): void {
    this.commands += sign;
    this.bytes += sign * piece.size;
  }

  /** The next piece to start, if there is room for it. */
  take(): Request | undefined {
    while (this.commands < this.limits.commands && this.bytes < this.limits.bytes) {
      const piece = this.pieces[this.next];
      if (piece === undefined) break;
      this.next++;
      if (!piece.settled) return piece;
    }
    return undefined;
  }

  /** Takes out all the pieces that have not started. */
  takeRest(): Request[] {
    return this.pieces.splice(this.next).filter(({ settled }) => !settled);
  }
}
