import type { SlotwiseError } from '../base/errors';
import { clearInterval, setInterval } from '../base/timers';
import type { Node } from '../nodes/node';

const GAP_MS = 50;

export interface Succession {
  /** The replicas of primaries that have failed, and that calls are waiting for. */
  heirs(): Node[];
  onPromoted(node: Node): Promise<unknown>;
}

/** Watches for a promotion between refreshes. `ROLE` is cheap enough to ask far more often than the map. */
export class Lookout {
  private timer: NodeJS.Timeout | undefined = undefined;
  /** Those that owe an answer, or whose answer needs no repeating. */
  private readonly skipped = new Set<Node>();

  constructor(private readonly succession: Succession) {}

  /** Runs until there is no heir to watch. */
  start(): void {
    this.timer ??= setInterval(() => this.look(), GAP_MS).unref();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.skipped.clear();
  }

  private look(): void {
    const heirs = this.succession.heirs();
    if (heirs.length === 0) this.stop();
    for (const heir of heirs) if (!this.skipped.has(heir) && !heir.resting) void this.ask(heir);
  }

  private async ask(heir: Node): Promise<void> {
    this.skipped.add(heir);
    try {
      const [role] = (await heir.ask('ROLE')) as string[];
      if (role === 'master') await this.succession.onPromoted(heir);
      else this.skipped.delete(heir);
    } catch (error) {
      if (!['NOPERM', 'ERR'].includes((error as SlotwiseError).code)) this.skipped.delete(heir);
    }
  }
}
