import { clearTimeout, now, preciseNow, setTimeout } from '../base/timers';
import type { Node } from '../nodes/node';

export interface MapSource {
  /** The nodes worth asking, best first. */
  candidates(): Node[];
  /** Asks one node for the map and applies it, or rejects with why not. */
  load(node: Node): Promise<void>;
  /** How long a node may take before the next is asked as well. */
  patienceWith(node: Node): number;
  /** The longest time from one refresh to the next. */
  readonly intervalMs: number;
  /** A refresh is over. Returns whether another is needed soon. */
  onRefreshed(): boolean;
}

const SHORTEST_GAP_MS = 250;
const GAP_JITTER_MS = 15;
/** How long a node nearby may take before the next is asked as well, so that a silent one delays little. */
export const PATIENCE_MS = 200;
const NODES_IN_ONE_REFRESH = 8;

/** Decides when the slot map is reloaded: one refresh at a time, spaced apart, however many ask for one. */
export class Refresher {
  /** Nodes that owe an answer. They are not asked again meanwhile. */
  private readonly asked = new Set<Node>();
  private timer: NodeJS.Timeout | undefined = undefined;
  private running = false;
  private wanted = false;
  private stopped = false;
  private startedAt = -Infinity;

  constructor(private readonly source: MapSource) {}

  /** Makes sure that a refresh begins after now, as soon as it may. */
  request(): void {
    if (this.wanted || this.stopped) return;
    this.wanted = true;
    if (!this.running) this.schedule();
  }

  /** The source's interval has become shorter. */
  reschedule(): void {
    if (!this.running && !this.wanted && !this.stopped) this.schedule();
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
  }

  /** The timer also keeps the process alive for as long as the client is open. */
  private schedule(): void {
    const gapMs = this.wanted
      ? SHORTEST_GAP_MS + Math.random() * GAP_JITTER_MS
      : Math.max(SHORTEST_GAP_MS, this.source.intervalMs * (1 - Math.random() / 10));
    const delayMs = Math.max(0, this.startedAt + gapMs - preciseNow());
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.refresh(), Math.ceil(delayMs));
  }

  private async refresh(): Promise<void> {
    this.running = true;
    this.wanted = false;
    this.startedAt = now();
    await this.askInTurn();
    if (this.stopped) return;
    if (this.source.onRefreshed()) this.wanted = true;
    this.running = false;
    this.schedule();
  }

  /** Resolves once a node has given a map, or each has had its chance. A late answer still counts. */
  private async askInTurn(): Promise<void> {
    const usable = (node: Node): boolean => !this.asked.has(node) && !node.backingOff;
    const nodes = this.source.candidates().filter(usable).slice(0, NODES_IN_ONE_REFRESH);
    let loaded = false;
    let moveOn = (): void => {};
    for (const node of nodes) {
      if (loaded || this.stopped) return;
      await new Promise<void>((resolve) => {
        moveOn = resolve;
        this.timer = setTimeout(resolve, this.source.patienceWith(node));
        this.asked.add(node);
        const onLoaded = (): void => {
          loaded = true;
          moveOn();
        };
        this.source
          .load(node)
          .finally(() => this.asked.delete(node))
          .then(onLoaded, () => resolve());
      });
      clearTimeout(this.timer);
    }
  }
}
