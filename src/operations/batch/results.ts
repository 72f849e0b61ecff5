import { BatchError, type BatchFailure, type SlotwiseError } from '../../base/errors';
import type { CommandSpec } from '../../commands';
import type { Field } from '../../protocol/encode';
import { withoutPrefix } from '../../protocol/slot';
import type { DefinedScript } from '../scripts/defined';

/** The commands of a pipeline or a transaction. Adding one throws if it should keep them all from being sent. */
export interface BatchPlan {
  readonly name: string;
  add(spec: CommandSpec, args: unknown[]): void;
  addScript(script: DefinedScript, keys: unknown, args: unknown): void;
  /** How many commands it has. */
  readonly size: number;
  run(): Promise<Results>;
}

/** What became of each part of a batch, by its index in the input. */
export class Results {
  readonly values: unknown[];
  readonly failures: BatchFailure[] = [];

  constructor(
    count: number,
    private readonly keyPrefix: string,
  ) {
    this.values = new Array(count);
  }

  fail(index: number, key: Field | undefined, error: SlotwiseError): void {
    this.values[index] = undefined;
    // A split command's own error names the key that failed, and has already taken the prefix off.
    const named = error instanceof BatchError ? error.failures[0]?.key : withoutPrefix(this.keyPrefix, key);
    this.failures.push({ index, key: named, error });
  }

  error(command: string): BatchError | undefined {
    if (this.failures.length === 0) return undefined;
    const failures = this.failures.sort((a, b) => a.index - b.index) as [BatchFailure, ...BatchFailure[]];
    return new BatchError(command, failures, this.values);
  }

  settled(): PromiseSettledResult<unknown>[] {
    const settled = this.values.map(
      (value): PromiseSettledResult<unknown> => ({ status: 'fulfilled', value }),
    );
    for (const { index, error } of this.failures) settled[index] = { status: 'rejected', reason: error };
    return settled;
  }
}
