import { BatchError, type BatchFailure, type SlotwiseError } from '../base/errors';
import type { Field } from '../protocol/encode';

/** What became of each part of a batch, by its index in the input. */
export class Results {
  readonly values: unknown[];
  readonly failures: BatchFailure[] = [];

  constructor(count: number) {
    this.values = new Array(count);
  }

  fail(index: number, key: Field | undefined, error: SlotwiseError): void {
    this.values[index] = undefined;
    this.failures.push({ index, key, error });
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
