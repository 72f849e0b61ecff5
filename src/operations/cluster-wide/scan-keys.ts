import { SlotwiseError } from '../../base/errors';
import { now, sleep } from '../../base/timers';
import { type Field, toBytes } from '../../protocol/encode';
import type { NodeList } from '../../topology/cluster-nodes';
import { type CallContext, withDeadline } from '../context';
import { prefixedPattern } from '../prefix';
import { checkReach, fetchNodeList, nodesInMap } from './members';
import { type Assignment, NAME, NodeScan, PendingScans, visibleKeys } from './node-scan';
import { Cursor, checkScanOptions, type KeyScanOptions } from './scan';

const MOST_NODES_AT_ONCE = 8;
/** After this many passes over one node, a raised epoch alone no longer earns another, or a long reshard might never let the scan end. */
const CAUTIOUS_PASSES = 3;
/** Before each further pass, since nodes that disagree would hand a slot back and forth flat out. */
const PAUSE_MS = 50;

type Pages = AsyncGenerator<Field[]>;

interface Step {
  readonly pass: Pages;
  readonly page: Promise<IteratorResult<Field[]>>;
}

/** The pages of a scan over the whole cluster. Once it is left, what it has asked of the nodes is withdrawn. */
export function scanKeys(outer: CallContext, given: unknown): Pages {
  const context = withDeadline(outer, Infinity);
  const { router, deadline } = context;
  async function* untilLeft(): Pages {
    try {
      yield* scan(context, given);
    } catch (error) {
      if (!deadline.cancelled) throw error;
    } finally {
      router.cancel(deadline);
    }
  }
  const pages = untilLeft();
  const leave = pages.return.bind(pages);
  // A generator hears of `return` only once it has given the page that it is waiting for.
  pages.return = (value) => {
    router.cancel(deadline);
    return leave(value);
  };
  return pages;
}

async function* scan(context: CallContext, given: unknown): Pages {
  const options = checkScanOptions(given, true);
  const { keyPrefix } = context.settings;
  if (keyPrefix !== '') options.match = prefixedPattern(keyPrefix, toBytes(options.match ?? '*'));
  context.router.shutdown.guard(NAME);
  const list = await fetchNodeList(context, NAME);
  checkReach(context, nodesInMap(context, 'primaries'), NAME);
  if (list) return yield* new ClusterScan(context, options, list).pages();
  const cursor = new Cursor('SCAN', [], options);
  while (!cursor.done) yield visibleKeys(keyPrefix, await cursor.step(context));
}

/**
 * Runs passes over several nodes side by side. Each slot is followed until one pass has held it from start to end.
 * Keys migrate in one direction, so a slot in migration is scanned on its source and then its target.
 */
class ClusterScan {
  private readonly pending: PendingScans;
  private readonly passCounts = new Map<string, number>();
  /** The nodes with a pass under way. Each has one step out, or else in `answered`. */
  private readonly busy = new Set<string>();
  private readonly answered = new Map<string, Step>();
  private onAnswer = (): void => {};
  private lastPageAt = now();

  constructor(
    private readonly context: CallContext,
    private readonly options: KeyScanOptions,
    list: NodeList,
  ) {
    this.pending = new PendingScans(list);
  }

  async *pages(): Pages {
    for (this.startPasses(); this.busy.size > 0; this.startPasses()) {
      if (this.answered.size === 0) {
        await new Promise<void>((resolve) => {
          this.onAnswer = resolve;
        });
      }
      // The oldest pass goes first, so that a slow caller leaves no cursor idle again and again.
      const id = [...this.busy].find((node) => this.answered.has(node)) as string;
      const { pass, page } = this.answered.get(id) as Step;
      this.answered.delete(id);
      const { done, value } = await page;
      if (done) this.busy.delete(id);
      else {
        this.step(id, pass);
        yield value;
        this.lastPageAt = now();
      }
    }
  }

  private startPasses(): void {
    while (this.busy.size < MOST_NODES_AT_ONCE) {
      const assignment = this.pending.take(this.busy);
      if (assignment === undefined) return;
      this.busy.add(assignment.id);
      this.step(assignment.id, this.pass(assignment));
    }
  }

  private step(id: string, pass: Pages): void {
    const page = pass.next();
    const onSettled = (): void => {
      this.answered.set(id, { pass, page });
      this.onAnswer();
    };
    page.then(onSettled, onSettled);
  }

  private async *pass({ id, mask, list }: Assignment): Pages {
    const count = (this.passCounts.get(id) ?? 0) + 1;
    this.passCounts.set(id, count);
    const rescans = count <= CAUTIOUS_PASSES;
    if (!rescans) await this.pause();
    const entry = list.entry(id);
    if (entry) yield* new NodeScan(this.context, entry, mask, this.pending).run(this.options, rescans);
    else this.pending.toOwners(mask, list);
  }

  private pause(): Promise<void> {
    const { timeoutMs } = this.context.settings;
    if (now() - this.lastPageAt < timeoutMs) return sleep(PAUSE_MS);
    throw new SlotwiseError(
      'TIMEOUT',
      `${NAME} made no progress for ${timeoutMs} ms: the nodes disagree about who holds some slots.`,
      { outcome: 'not-applied', command: NAME },
    );
  }
}
