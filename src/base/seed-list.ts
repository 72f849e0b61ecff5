import { isIPv6 } from 'node:net';
import { invalidArgument } from './errors';
import { unwrap } from './pasted';
import { translateDialect } from './seed-dialects';

/** The start of a URL. Its scheme may be left out. */
export const URL_START = /^(?:[a-z][a-z\d+.-]*:)?\/\//i;

/** What leads up to the value in a line of a .env, Compose or YAML file. A password is no seed, and base64 may end in `=`. */
const ASSIGNMENT = /^(?:export\s+|-\s+)?(?!\w*(?:PASS|pass|AUTH))(?:\w+\s*=(?!=*$)|[A-Z][A-Z\d]*_\w+:\s)/;
const BEFORE_URL = /[\s,;"'](?=(?:(?:rediss?|valkeys?|tcp|tls):)?\/\/)/i;
/** A blank ends a seed only after its port: elsewhere it may be a line that was wrapped inside a host name. */
const SEPARATOR = /[,;"']|(?<=:\d+(?:\/\d*\/?)?(?:\?\S*)?)\s/;
/** Blanks, and the dashes of a YAML list. */
const PADDING = /^[\s-]+|\s[\s-]*$/g;
/** What a value that was read from a file leaves in a URL that is built from it. */
const INNER_NEWLINE = /[\r\n]+(?=:\d|\/(?!\/))/g;

/** The seeds in one text, as it was typed, pasted or read from a file. */
export function splitSeeds(given: string): string[] {
  const whole = unwrap(given);
  const value = unwrap(whole.replace(ASSIGNMENT, ''));
  return translateDialect(whole) ?? translateDialect(value) ?? splitList(withoutListBrackets(value));
}

function withoutListBrackets(text: string): string {
  const inside = text.slice(1, -1);
  return text.startsWith('[') && text.endsWith(']') && !isIPv6(inside) ? inside : text;
}

/** A password may hold separators and `@`, so nothing from a URL's start to its last `@` ends a seed. */
function splitList(list: string): string[] {
  let firstLogin: string | undefined;
  const stretches = list.split(BEFORE_URL);
  const seeds = stretches.flatMap((stretch, index) => {
    const hostAt = stretch.lastIndexOf('@') + 1;
    const start = stretch.slice(0, hostAt);
    const login = start.replace(URL_START, '');
    if (login !== '' || URL_START.test(stretch)) firstLogin ??= login;
    // Otherwise the two may be the halves of one password, of which the first would pass for a host.
    if (login !== '' && login !== firstLogin) {
      throw invalidArgument(
        'The seeds differ in their password or username. Put the login in the first URL, and the same or none in the others.',
      );
    }
    const rest = stretch.slice(hostAt).replace(INNER_NEWLINE, '');
    if (/[?&]password=/.test(rest)) return [start + rest.replace(/[\s,]+$/, '')];
    // A comment elsewhere may hold a URL that is not meant.
    const hosts = index === stretches.length - 1 ? rest.replace(/\s#.*$/, '') : rest;
    const [host, ...others] = hosts.split(SEPARATOR).map((one) => one.replace(PADDING, ''));
    return [start + host, ...others];
  });
  return seeds.filter((seed) => seed !== '');
}
