/** What is proven about a failed call's effect on the data. */
export type Outcome = 'not-applied' | 'applied' | 'partial' | 'unknown';

export interface ErrorDetails {
  outcome: Outcome;
  command?: string | undefined;
  node?: string | undefined;
  cause?: unknown;
  value?: bigint | undefined;
}

/** The ESM and CommonJS builds each have their own classes, and a service may load both. */
const KINDS = Symbol.for('slotwise.errorKinds');

/** Every rejection is one of these. */
export class SlotwiseError extends Error {
  /** The first word of the server's error, or one of the client's own codes such as `TIMEOUT`. */
  readonly code: string;
  readonly outcome: Outcome;
  readonly command: string | undefined;
  /** The `host:port` that the call was for. */
  readonly node: string | undefined;
  /** With `INTEGER_RANGE`, the exact reply. */
  declare readonly value?: bigint;

  constructor(code: string, message: string, details: ErrorDetails) {
    super(message, { cause: details.cause });
    this.code = code;
    this.outcome = details.outcome;
    this.command = details.command;
    this.node = details.node;
    if (details.value !== undefined) this.value = details.value;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: it is the class on the right of `instanceof`, which may be a subclass
    const { prototype } = this;
    if (!Object.hasOwn(prototype, KINDS))
      return Object.prototype.isPrototypeOf.call(prototype, value as object);
    return (value as SlotwiseError | undefined)?.[KINDS]?.includes(prototype.name) === true;
  }

  override get name(): string {
    return 'SlotwiseError';
  }

  protected get [KINDS](): string[] {
    return ['SlotwiseError'];
  }
}

export interface BatchFailure {
  /** The position in the batch's commands, or in the command's keys. */
  index: number;
  key: string | Buffer | undefined;
  error: SlotwiseError;
}

/** A batch, or a command split across slots, failed in some part. Its `code` is the first failure's. */
export class BatchError extends SlotwiseError {
  readonly failures: BatchFailure[];
  /** What did succeed, at the same indexes as the input; `undefined` where it failed. */
  readonly results: unknown[];

  constructor(command: string, failures: [BatchFailure, ...BatchFailure[]], results: unknown[]) {
    const { error } = failures[0];
    const keys = failures.flatMap(({ key }) => (key === undefined ? [] : [key]));
    const where = keys.length > 0 ? ` (${quoteKeys(keys)})` : '';
    super(
      error.code,
      `${failures.length} of the ${results.length} parts of ${command} failed${where}; see error.failures. The first: ${error.message}`,
      { outcome: combinedOutcome(failures, results.length), command, node: error.node, cause: error },
    );
    this.failures = failures;
    this.results = results;
    // Logging the error must not print the values that were read.
    Object.defineProperty(this, 'results', { enumerable: false });
  }

  override get name(): string {
    return 'BatchError';
  }

  protected override get [KINDS](): string[] {
    return ['SlotwiseError', 'BatchError'];
  }
}

/** The outcome of a whole of `parts` parts, of which these failed and the rest ran. */
export function combinedOutcome(failures: readonly { error: SlotwiseError }[], parts: number): Outcome {
  const outcomes = new Set<Outcome>(failures.map(({ error }) => error.outcome));
  if (failures.length < parts) outcomes.add('applied');
  if (outcomes.has('unknown')) return 'unknown';
  const [only] = outcomes;
  return only && outcomes.size === 1 ? only : 'partial';
}

export function invalidArgument(message: string, command?: string): SlotwiseError {
  return new SlotwiseError('INVALID_ARGUMENT', message, { outcome: 'not-applied', command });
}

const QUOTED_KEYS = 5;
const QUOTED_LENGTH = 100;

/** Names the first few keys for a message, with control characters escaped. */
export function quoteKeys(keys: readonly (string | number | bigint | Uint8Array)[]): string {
  const quoted = keys.slice(0, QUOTED_KEYS).map((key) => {
    const text = key instanceof Uint8Array ? Buffer.from(key.subarray(0, QUOTED_LENGTH + 1)) : key;
    return quote(text.toString());
  });
  if (keys.length > QUOTED_KEYS) quoted.push(`and ${keys.length - QUOTED_KEYS} more`);
  return quoted.join(', ');
}

export function quote(text: string): string {
  return JSON.stringify(text.length > QUOTED_LENGTH ? `${text.slice(0, QUOTED_LENGTH)}…` : text);
}

/** Says what kind of thing a caller passed, without showing it. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined || Number.isNaN(value)) return String(value);
  if (Array.isArray(value)) return 'an array';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}
