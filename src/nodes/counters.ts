/** Counts of what has happened since the client was made. */
export class Counters {
  /** Commands and pieces of batches handed to a connection, resends included. */
  commands = 0;
  /** Of those, the ones that ended in an error. */
  errors = 0;
  /** `MOVED` and `ASK` redirects followed. */
  moved = 0;
  ask = 0;
  /** Resends for any other reason. */
  retries = 0;
  /** Times that the shared connection was opened. */
  connects = 0;
  /** Renewals of `credentials` that failed. Open connections then keep their old login. */
  failedRenewals = 0;
  /** `exactlyOnce` writes that went as plain ones, because their slot was being migrated. */
  unprotectedWrites = 0;

  add(other: Counters): this {
    for (const name of Object.keys(other) as Exclude<keyof Counters, 'add'>[]) this[name] += other[name];
    return this;
  }
}
