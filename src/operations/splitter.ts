import type { SlotwiseError } from '../base/errors';
import { type CommandFacts, expand, resolve } from '../commands';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';
import type { Receiver, Request } from '../routing/request';
import { CrossSlotError, checkNotRefused, unsupported } from './command';
import type { DefinedScript } from './defined-script';
import { planCommand, planScript } from './plan';
import { isWait, ReplicaWait } from './replica-wait';
import { type BatchPlan, Results } from './results';
import { forward, type Scope } from './scope';
import { isSplittable } from './split-arguments';
import { SplitCommand } from './split-command';
import { wholeClusterCall } from './whole-cluster';

/** Commands that are sent together. One that blocks, or spans the cluster, has a stage to itself. */
class Stage {
  readonly requests: Request[] = [];
  /** What answers the commands that are not requests. */
  readonly actions: (() => void)[] = [];
  commands = 0;
  hasMultiKey = false;
}

/** Turns a pipeline's commands into requests, and puts the replies back in the caller's order. */
export class Splitter implements Receiver, BatchPlan {
  readonly name = 'pipeline';
  private readonly stages = [new Stage()];
  /** Each command's first key, to name it if it fails. */
  private readonly keys: (Field | undefined)[] = [];
  private wait: ReplicaWait | undefined = undefined;
  private results = new Results(0, '');
  private unanswered = 0;
  private onStageDone = (): void => {};

  constructor(private readonly scope: Scope) {}

  get size(): number {
    return this.keys.length;
  }

  add(named: CommandFacts, given: unknown[], typed: boolean): void {
    const { scope } = this;
    const index = this.keys.length;
    const facts = resolve(named, given);
    checkNotRefused(facts);
    if (!facts.singleKey && isSplittable(facts)) {
      const split = new SplitCommand(facts, given, scope, this, index);
      const pieces = split.pieces(true);
      const stage = this.place(false, undefined);
      for (const piece of pieces) stage.requests.push(piece);
      if (pieces.length === 0) stage.actions.push(() => split.finish());
      stage.hasMultiKey = true;
    } else if (facts.spread === undefined) {
      try {
        this.addRequest(planCommand(scope, facts, expand(facts, given), typed, this, index));
      } catch (error) {
        this.addFailure(error);
      }
    } else if (isWait(facts) && index > 0) {
      this.addWait(new ReplicaWait(scope, facts, given), index);
    } else {
      const run = wholeClusterCall(scope, facts, expand(facts, given));
      this.place(true, undefined).actions.push(() => forward(run(), this, index));
    }
  }

  addScript(script: DefinedScript, keys: unknown, args: unknown): void {
    try {
      this.addRequest(planScript(this.scope, script, keys, args, this, this.keys.length));
    } catch (error) {
      this.addFailure(error);
    }
  }

  async run(): Promise<Results> {
    const { stages, wait } = this;
    this.results = new Results(this.keys.length, this.scope.settings.keyPrefix);
    try {
      if (wait) await wait.leaseFor(stages.flatMap(({ requests }) => requests));
      for (const stage of stages) if (stage.commands > 0) await this.runStage(stage);
    } finally {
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

  private runStage({ requests, actions, commands, hasMultiKey }: Stage): Promise<void> {
    if (hasMultiKey) claimKeys(requests);
    this.unanswered = commands;
    return new Promise((resolve) => {
      this.onStageDone = resolve;
      this.scope.router.submitAll(requests);
      for (const action of actions) action();
    });
  }

  private addRequest(request: Request): void {
    const { keys, blocked } = request;
    const isMultiKey = Array.isArray(keys);
    const stage = this.place(blocked !== undefined, isMultiKey ? keys[0] : keys);
    stage.requests.push(request);
    if (isMultiKey) stage.hasMultiKey = true;
  }

  /** Keys in several slots depend on the data of the moment, as a server's error does, and fail their command alone. */
  private addFailure(error: unknown): void {
    if (!(error instanceof CrossSlotError)) throw error;
    const index = this.keys.length;
    this.place(false, error.keys[0]).actions.push(() => this.reject(error, index));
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
 * A multi-key command can get `TRYAGAIN` where a later command on one of its keys would run. So it claims
 * the keys that come up again, and what follows on them is sent only after its reply.
 */
function claimKeys(requests: readonly Request[]): void {
  const later = new Set<string>();
  for (const request of requests.toReversed()) {
    if (Array.isArray(request.keys)) {
      const keys = request.keyList.filter((key) => later.has(keyIdentity(key)));
      if (keys.length > 0) request.claim = { keys: request.envelope ? request.keyList : keys };
    }
    for (const key of request.keyList) later.add(keyIdentity(key));
  }
}
