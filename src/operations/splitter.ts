import { BatchError, SlotwiseError } from '../base/errors';
import { type CommandFacts, expand, keyPositions, resolve } from '../commands';
import type { Field } from '../protocol/encode';
import { keyIdentity } from '../protocol/slot';
import type { Receiver, Request } from '../routing/request';
import { checkNotRefused, commandRequest } from './command';
import { protect } from './exactly-once';
import { Results } from './results';
import type { Scope } from './scope';
import { isSplittable, SplitCommand } from './split-command';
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
export class Splitter implements Receiver {
  private readonly stages = [new Stage()];
  /** Each command's first key, to name it if it fails. */
  private readonly keys: (Field | undefined)[] = [];
  private results = new Results(0);
  private unanswered = 0;
  private onStageDone = (): void => {};

  constructor(private readonly scope: Scope) {}

  /** Throws if the command is wrong in a way that should keep the whole pipeline from being sent. */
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
    } else if (facts.spread !== undefined) {
      const run = wholeClusterCall(scope, facts, expand(facts, given));
      this.place(true, undefined).actions.push(() => {
        run().then(
          (value) => this.resolve(value, index),
          (error: SlotwiseError) => this.reject(error, index),
        );
      });
    } else {
      this.addWhole(facts, expand(facts, given), typed, index);
    }
  }

  async run(): Promise<Results> {
    this.results = new Results(this.keys.length);
    for (const stage of this.stages) {
      if (stage.commands === 0) continue;
      if (stage.hasMultiKey) claimKeys(stage.requests);
      this.unanswered = stage.commands;
      await new Promise<void>((resolve) => {
        this.onStageDone = resolve;
        this.scope.router.submitAll(stage.requests);
        for (const action of stage.actions) action();
      });
    }
    return this.results;
  }

  resolve(value: unknown, index: number): void {
    this.results.values[index] = value;
    if (--this.unanswered === 0) this.onStageDone();
  }

  reject(error: SlotwiseError, index: number): void {
    this.results.fail(index, error instanceof BatchError ? error.failures[0]?.key : this.keys[index], error);
    if (--this.unanswered === 0) this.onStageDone();
  }

  private addWhole(facts: CommandFacts, args: unknown[], typed: boolean, index: number): void {
    let request: Request;
    try {
      request = commandRequest(facts, args, this.scope.settings, this, index);
    } catch (error) {
      // This depends on the keys of the moment, like an error from the server, and so fails its command alone.
      if (!(error instanceof SlotwiseError) || error.code !== 'CROSSSLOT') throw error;
      const key = args[keyPositions(facts, args)[0] ?? 0] as Field;
      this.place(false, key).actions.push(() => this.reject(error, index));
      return;
    }
    if (typed) request.shape = facts.shape;
    if (this.scope.settings.exactlyOnce) protect(request, this.scope);
    const isMultiKey = Array.isArray(request.keys);
    const stage = this.place(
      request.blocked !== undefined,
      isMultiKey ? request.keyList[0] : (request.keys as Field),
    );
    stage.requests.push(request);
    if (isMultiKey) stage.hasMultiKey = true;
  }

  /** Counts the next command in, and gives its stage. */
  private place(alone: boolean, key: Field | undefined): Stage {
    const { stages } = this;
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
      if (keys.length > 0) request.claim ??= { keys };
    }
    for (const key of request.keyList) later.add(keyIdentity(key));
  }
}
