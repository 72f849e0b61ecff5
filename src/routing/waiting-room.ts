import { backoffMs } from '../base/backoff';
import { clearTimeout, setTimeout } from '../base/timers';
import type { Node } from '../nodes/node';
import type { Line } from './line';

const FIRST_BACKOFF_MS = 2;
const LONGEST_BACKOFF_MS = 100;
/** In a crowd each line backs off for longer, so that all together try a few hundred times a second. */
const BACKOFF_MS_FOR_EACH_LINE = 4;
/** A line that has failed no more often than this is not yet counted with the crowd. */
const BRIEF_SETBACKS = 5;
const HURRY_GAP_MS = 50;

/** Holds the lines that cannot be sent now, and calls `advance` on each when that may have changed. */
export class WaitingRoom {
  /** Lines by the node that they wait for; under `undefined`, those that wait for the map to name one. */
  private readonly parked = new Map<Node | undefined, Set<Line>>();
  private readonly parkedAt = new Map<Line, Node | undefined>();
  /** Of those, the lines that any primary can serve. */
  private readonly flexible = new Set<Line>();
  private readonly resting = new Map<Line, NodeJS.Timeout>();
  private hurrying: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly advance: (line: Line) => void) {}

  /** Whether a line waits for this node or, with none named, for an owner or a node that has failed. */
  isWaitingFor(node?: Node): boolean {
    if (node) return this.parked.has(node);
    return [...this.parked.keys()].some((awaited) => awaited === undefined || awaited.failure !== undefined);
  }

  nodeAwaitedBy(line: Line): Node | undefined {
    return this.parkedAt.get(line);
  }

  linesAt(node: Node | undefined): Line[] {
    return [...(this.parked.get(node) ?? [])];
  }

  park(line: Line, node: Node | undefined, isFlexible: boolean): void {
    if (isFlexible) this.flexible.add(line);
    this.parkedAt.set(line, node);
    this.parked.set(node, (this.parked.get(node) ?? new Set<Line>()).add(line));
  }

  backOff(line: Line): void {
    const crowdMs =
      line.setbacks > BRIEF_SETBACKS ? Math.random() * this.resting.size * BACKOFF_MS_FOR_EACH_LINE : 0;
    const delayMs = Math.max(crowdMs, backoffMs(line.setbacks, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS));
    this.resting.set(
      line,
      setTimeout(() => this.advance(line), delayMs),
    );
    line.setbacks = 0;
    line.backedOff = true;
  }

  leave(line: Line): void {
    clearTimeout(this.resting.get(line));
    this.resting.delete(line);
    this.flexible.delete(line);
    const node = this.parkedAt.get(line);
    if (!this.parkedAt.delete(line)) return;
    const lines = this.parked.get(node) as Set<Line>;
    lines.delete(line);
    if (lines.size === 0) this.parked.delete(node);
  }

  wake(node: Node): void {
    for (const line of new Set([...this.flexible, ...this.linesAt(node)])) this.advance(line);
  }

  wakeAll(): void {
    for (const line of [...this.parkedAt.keys()]) this.advance(line);
    this.hurry();
  }

  /** Cuts every backoff short, on a sign that the trouble is over. */
  hurry(): void {
    if (this.hurrying !== undefined || this.resting.size === 0) return;
    this.hurrying = setTimeout(() => {
      for (const line of [...this.resting.keys()]) this.advance(line);
      this.hurrying = setTimeout(() => {
        this.hurrying = undefined;
      }, HURRY_GAP_MS).unref();
    });
  }
}
