import { SlotwiseError } from '../base/errors';
import { now, sleep } from '../base/timers';
import { type Field, toBytes } from '../protocol/encode';
import type { NodeList } from '../topology/node-list';
import { prefixedPattern } from './prefix';
import { Errand, readNodeList } from './roster';
import { Cursor, checkScanOptions, type KeyScanOptions } from './scan';
import { type Assignment, Duties } from './scan-duties';
import { NAME, Pass, visibleKeys } from './scan-pass';
import { type Scope, withOptions } from './scope';

const MOST_NODES_AT_ONCE = 8;
/** After this many passes over one node, a raised epoch alone no longer earns another, or a long reshard might never let the scan end. */
const WARY_PASSES = 3;
/** Before each further pass, since nodes that disagree would hand a slot back and forth flat out. */
const PAUSE_MS = 50;

type Pages = AsyncGenerator<Field[]>;

interface Step {
  readonly pass: Pages;
  readonly page: Promise<IteratorResult<Field[]>>;
}

/** The pages of a scan over the whole cluster. Once it is left, what it has asked of the nodes is withdrawn. */
export function scanKeys(scope: Scope, given: unknown): Pages {
  let errand: Errand | undefined;
  let isLeft = false;
  async function* withErrand(): Pages {
    errand = new Errand(withOptions(scope, { timeoutMs: Infinity }));
    try {
      yield* scan(withOptions(errand.scope, { timeoutMs: scope.settings.timeoutMs }), given);
    } catch (error) {
      if (!isLeft) throw error;
    } finally {
      errand.end();
    }
  }
  const pages = withErrand();
  const leave = pages.return.bind(pages);
  // A generator hears of `return` only once it has given the page that it is waiting for.
  pages.return = (value) => {
    isLeft = true;
    errand?.end();
    return leave(value);
  };
  return pages;
}

async function* scan(scope: Scope, given: unknown): Pages {
  const options = checkScanOptions(given, true);
  const { keyPrefix } = scope.settings;
  if (keyPrefix !== '') options.match = prefixedPattern(keyPrefix, toBytes(options.match ?? '*'));
  scope.router.shutdown.guard(NAME);
  const list = await readNodeList(scope, NAME);
  if (list) return yield* new ClusterScan(scope, options, list).pages();
  const cursor = new Cursor('SCAN', [], options);
  while (!cursor.done) yield visibleKeys(keyPrefix, await cursor.step(scope));
}

/**
 * Runs passes over several nodes side by side. Each slot is followed until one pass has held it from start to end.
 * Keys migrate in one direction, so a slot in migration is scanned on its source and then its target.
 */
class ClusterScan {
  private readonly duties: Duties;
  private readonly passCounts = new Map<string, number>();
  /** The nodes with a pass under way. Each has one step out, or else in `answered`. */
  private readonly busy = new Set<string>();
  private readonly answered = new Map<string, Step>();
  private onAnswer = (): void => {};
  private lastPageAt = now();

  constructor(
    private readonly scope: Scope,
    private readonly options: KeyScanOptions,
    list: NodeList,
  ) {
    this.duties = new Duties(list);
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
      const assignment = this.duties.take(this.busy);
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

  private async *pass({ id, duty, list }: Assignment): Pages {
    const count = (this.passCounts.get(id) ?? 0) + 1;
    this.passCounts.set(id, count);
    const isWary = count <= WARY_PASSES;
    if (!isWary) await this.pause();
    const entry = list.entry(id);
    if (entry) yield* new Pass(this.scope, entry, duty, this.duties).run(this.options, isWary);
    else this.duties.toOwners(duty, list);
  }

  private pause(): Promise<void> {
    const { timeoutMs } = this.scope.settings;
    if (now() - this.lastPageAt < timeoutMs) return sleep(PAUSE_MS);
    throw new SlotwiseError(
      'TIMEOUT',
      `${NAME} made no progress for ${timeoutMs} ms: the nodes disagree about who holds some slots.`,
      { outcome: 'not-applied', command: NAME },
    );
  }
}
