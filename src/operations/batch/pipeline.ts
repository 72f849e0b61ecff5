import type { SlotwiseError } from '../../base/errors';
import { now } from '../../base/timers';
import { type CommandSpec, expand, resolve } from '../../commands';
import type { Field } from '../../protocol/encode';
import { keyIdentity } from '../../protocol/slot';
import type { Receiver, Request } from '../../routing/request';
import { planCommand, planScript } from '../call';
import { wholeClusterCall } from '../cluster-wide/broadcast';
import { checkSupported, unsupported } from '../command';
import { CrossSlotError, refusal } from '../common-slot';
import { type CallContext, forward, withDeadline } from '../context';
import type { DefinedScript } from '../scripts/defined';
import { MultiKeyCommand } from './multi-key';
import { isSplittable } from './multi-key-arguments';
import { type BatchPlan, Results } from './results';
import { isWait, ReplicaWait } from './wait';

/** Commands that are sent together. One that blocks, or spans the cluster, has a stage to itself. */
class Stage {
  readonly requests: Request[] = [];
  /** What answers the commands that are not requests. */
  readonly actions: (() => void)[] = [];
  commands = 0;
  hasMultiKey = false;
  /** How long its command may wait on the server, if it is one that blocks. */
  blockMs: number | undefined = undefined;
}

/** Turns a pipeline's commands into requests, and puts the replies back in the caller's order. */
export class Pipeline implements Receiver, BatchPlan {
  readonly name = 'pipeline';
  private readonly stages = [new Stage()];
  /** Each command's first key, to name it if it fails. */
  private readonly keys: (Field | undefined)[] = [];
  private wait: ReplicaWait | undefined = undefined;
  private results = new Results(0, '');
  private unanswered = 0;
  private onStageDone = (): void => {};

  private readonly context: ReturnType<typeof withDeadline>;

  constructor(context: CallContext) {
    this.context = withDeadline(context, Infinity);
  }

  get size(): number {
    return this.keys.length;
  }

  add(named: CommandSpec, given: unknown[]): void {
    const { context } = this;
    const index = this.keys.length;
    const spec = resolve(named, given);
    checkSupported(spec);
    if (!spec.singleKey && isSplittable(spec)) {
      const split = new MultiKeyCommand(spec, given, context, this, index);
      const pieces = split.pieces(true);
      const stage = this.place(false, undefined);
      for (const piece of pieces) stage.requests.push(piece);
      if (pieces.length === 0) stage.actions.push(() => split.finish());
      stage.hasMultiKey = true;
    } else if (spec.fanOut === undefined) {
      try {
        this.addRequest(planCommand(context, spec, expand(spec, given), this, index));
      } catch (error) {
        this.addFailure(error);
      }
    } else if (isWait(spec) && index > 0) {
      this.addWait(new ReplicaWait(context, spec, given), index);
    } else {
      const run = wholeClusterCall(context, spec, expand(spec, given));
      this.place(true, undefined).actions.push(() => forward(run(), this, index));
    }
  }

  addScript(script: DefinedScript, keys: unknown, args: unknown): void {
    try {
      this.addRequest(planScript(this.context, script, keys, args, this, this.keys.length));
    } catch (error) {
      this.addFailure(error);
    }
  }

  async run(): Promise<Results> {
    const { context, wait } = this;
    const { deadline, settings, router } = context;
    const stages = this.stages.filter(({ commands }) => commands > 0);
    this.results = new Results(this.keys.length, settings.keyPrefix);
    if (stages.length > 1) deadline.expiresAt = now() + settings.timeoutMs;
    // The requests of a lone stage start together, and need no more than their own timeout.
    else settings.deadline = deadline.outer;
    if (!router.topology.hasOneSlot)
      for (const { hasMultiKey, requests } of stages) if (hasMultiKey) lockKeys(requests);
    const reserved = stages.length > 1 ? this.reserve(stages) : [];
    const withdraw = (): void => {
      for (const request of reserved.splice(0)) router.withdraw(request);
    };
    try {
      // Those who hold the pool may be waiting for a call that is behind these.
      if (wait)
        await wait.leaseFor(
          stages.flatMap(({ requests }) => requests),
          withdraw,
        );
      for (const stage of stages) await this.runStage(stage);
    } finally {
      withdraw();
      wait?.release();
    }
    return this.results;
  }

  resolve(value: unknown, index: number): void {
    this.results.values[index] = value;
    if (--this.unanswered === 0) this.onStageDone();
  }

  reject(error: SlotwiseError, index: number): void {
    this.results.fail(index, this.keys[index], error);
    if (--this.unanswered === 0) this.onStageDone();
  }

  /** Later stages take their places on their keys now. What follows a blocking command cannot, as it may never start. */
  private reserve(stages: Stage[]): Request[] {
    const blocking = stages.findIndex(({ blockMs }) => blockMs !== undefined);
    const reserved = (blocking === -1 ? stages : stages.slice(0, blocking)).flatMap(
      ({ requests }) => requests,
    );
    for (const request of reserved) this.context.router.reserve(request);
    return reserved;
  }

  private runStage({ requests, actions, commands, blockMs }: Stage): Promise<void> {
    const { deadline, settings, router } = this.context;
    this.unanswered = commands;
    return new Promise((resolve) => {
      this.onStageDone = () => {
        if (blockMs !== undefined)
          deadline.expiresAt = Math.min(deadline.expiresAt + blockMs, now() + settings.timeoutMs);
        resolve();
      };
      // V8 may put a stage straight into its old space, from where it would keep its requests long after their end.
      router.submitAll(requests.splice(0));
      for (const action of actions) action();
    });
  }

  private addRequest(request: Request): void {
    const { keys, route } = request;
    const isMultiKey = Array.isArray(keys);
    const stage = this.place(route.kind === 'blocking', isMultiKey ? keys[0] : keys);
    stage.requests.push(request);
    if (isMultiKey) stage.hasMultiKey = true;
    if (route.kind === 'blocking') stage.blockMs = route.blockMs;
  }

  /** Keys in several slots depend on the data of the moment, as a server's error does, and fail their command alone. */
  private addFailure(error: unknown): void {
    if (!(error instanceof CrossSlotError)) throw error;
    const index = this.keys.length;
    this.place(false, error.keys[0]).actions.push(() => forward(refusal(this.context, error), this, index));
  }

  private addWait(wait: ReplicaWait, index: number): void {
    // A command with a stage to itself runs on another connection, whose writes this would not count.
    if (this.stages.length > 1 && !this.wait) {
      throw unsupported(
        'WAIT',
        'WAIT cannot vouch for a blocking or whole-cluster command: take it out of the pipeline',
      );
    }
    this.place(true, undefined).actions.push(() => forward(wait.run(), this, index));
    this.wait = wait;
  }

  /** Counts the next command in, and gives its stage. */
  private place(alone: boolean, key: Field | undefined): Stage {
    const { stages } = this;
    if (this.wait) throw unsupported('WAIT', 'WAIT must be the last command of its pipeline');
    if (alone) stages.push(new Stage());
    const stage = stages[stages.length - 1] as Stage;
    if (alone) stages.push(new Stage());
    stage.commands++;
    this.keys.push(key);
    return stage;
  }
}

/**
 * A multi-key command can get `TRYAGAIN` where a later command on one of its keys would run. So it locks
 * the keys that come up again, and what follows on them is sent only after its reply.
 */
function lockKeys(requests: readonly Request[]): void {
  const later = new Set<string>();
  for (const request of requests.toReversed()) {
    if (Array.isArray(request.keys)) {
      const keys = request.keyList.filter((key) => later.has(keyIdentity(key)));
      if (keys.length > 0) request.lock = { keys: request.hooks ? request.keyList : keys };
    }
    for (const key of request.keyList) later.add(keyIdentity(key));
  }
}
