import { closest, distance } from 'fastest-levenshtein';
import { invalidArgument, kindOf, quote } from './errors';
import { flagIn, unwrap } from './pasted';

/** Gives the clean form of an option's value, or throws. `name` is for the message. */
export type Check<T> = (value: unknown, name: string) => T;

export type Checks<T> = { [Name in keyof T]-?: Check<Exclude<T[Name], undefined>> };

export function expecting<T>(
  expected: string,
  accepts: (value: unknown) => boolean,
  showsNumbers = false,
): Check<T> {
  return (value, name) => {
    if (accepts(value)) return value as T;
    // Any other value may be a password in the wrong type.
    const given = typeof value === 'number' && showsNumbers ? String(value) : kindOf(value);
    throw invalidArgument(
      `The option ${name} must be ${expected}, not ${given === 'a string' ? 'this string' : given}.`,
    );
  };
}

/** Also takes the number as text, which is how environment variables hold it. */
function numeric(expected: string, accepts: (value: number) => boolean): Check<number> {
  const check = expecting<number>(expected, (value) => typeof value === 'number' && accepts(value), true);
  return (value, name) => check((typeof value === 'string' && Number(unwrap(value))) || value, name);
}

export const flag = expecting<boolean>('true or false', (value) => typeof value === 'boolean');
/** Also takes the words that environment variables hold. */
export const spelledFlag: Check<boolean> = (value, name) => flag(flagIn(value) ?? value, name);
export const text = expecting<string>('a string', (value) => typeof value === 'string');
export const duration = numeric('a number of milliseconds above 0', (ms) => ms > 0);
export const limit = numeric('a whole number above 0', (n) => n > 0 && Math.floor(n) === n);
export const wholeNumber = numeric('a whole number above 0', (n) => n > 0 && Number.isSafeInteger(n));

export function callback<T>(): Check<T> {
  return expecting('a function', (value) => typeof value === 'function');
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Checks an object of options. One that is `undefined` counts as absent. */
export function checkOptions<T>(given: unknown, checks: Checks<T>, prefix = ''): Partial<T> {
  const checked: Partial<T> = {};
  if (given === undefined) return checked;
  if (!isObject(given)) throw invalidArgument(`Options must be an object, not ${kindOf(given)}.`);
  for (const name of Object.keys(given)) {
    if (!Object.hasOwn(checks, name)) {
      const nearest = closest(name.slice(0, 100), Object.keys(checks));
      const isNear = distance(name.slice(0, 100), nearest) <= Math.max(name.length, nearest.length) / 2;
      const advice = isNear
        ? `Did you mean "${prefix}${nearest}"?`
        : `The nearest is "${prefix}${nearest}", of ${Object.keys(checks).join(', ')}.`;
      throw invalidArgument(`Unknown option ${quote(prefix + name)}. ${advice}`);
    }
    const value = given[name];
    if (value !== undefined) checked[name as keyof T] = checks[name as keyof T](value, prefix + name);
  }
  return checked;
}

function isUnset(value: unknown): boolean {
  return value === null || value === '';
}

/** Options without those that JSON, YAML or a blank environment variable leaves unset. */
export function withoutUnset(given: unknown): unknown {
  if (!isObject(given) || !Object.values(given).some(isUnset)) return given ?? undefined;
  return Object.fromEntries(
    Object.entries(given).map(([name, value]) => [name, isUnset(value) ? undefined : value]),
  );
}

/** A check for an option that is itself an object of options. */
export function group<T>(checks: Checks<T>): Check<Partial<T>> {
  const object = expecting('an object', isObject);
  return (value, name) => checkOptions(object(value, name), checks, `${name}.`);
}
