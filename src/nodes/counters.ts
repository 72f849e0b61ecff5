/** Counts of what has happened since the client was made. */
export interface Totals {
  /** Commands and pieces of batches handed to a connection, resends included. */
  commands: number;
  /** Of those, the ones that ended in an error. */
  errors: number;
  /** `MOVED` and `ASK` redirects followed. */
  moved: number;
  ask: number;
  /** Resends for any other reason. */
  retries: number;
  /** Times that the shared connection was opened. */
  connects: number;
  /** Renewals of `credentials` that failed. Open connections then keep their old login. */
  failedRenewals: number;
}

export class Counters implements Totals {
  commands = 0;
  errors = 0;
  moved = 0;
  ask = 0;
  retries = 0;
  connects = 0;
  failedRenewals = 0;

  add(other: Counters): this {
    for (const name of Object.keys(other) as (keyof Totals)[]) this[name] += other[name];
    return this;
  }
}
