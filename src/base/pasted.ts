/** `\s` covers the byte order mark, but not the spaces of no width that web pages hold. */
const BLANK_ENDS = /^[\s\u200b\u2060]+|[\s\u200b\u2060]+$/g;
const QUOTED = /^(?:"(.*)"|'(.*)'|`(.*)`|“(.*)”|‘(.*)’|<(\w+:\/\/.*)>)$/s;

/** A variable that nothing has expanded, or a placeholder from a console's example. */
export const UNFILLED = /\$[{(]|\{\{|^\$[A-Z_]+$|^%\w+%$|<[\w -]+>|^\*{3,}$/;

/** Text without the blanks, quotes or a URL's angle brackets that a file, a shell or a mail has left around it. */
export function unwrap(text: string): string {
  const trimmed = text.replace(BLANK_ENDS, '');
  return QUOTED.test(trimmed) ? unwrap(trimmed.slice(1, -1)) : trimmed;
}

/** What a yes or no says, as the environment, YAML and other clients write it. */
export function flagIn(value: unknown): boolean | undefined {
  if (!['string', 'number', 'boolean'].includes(typeof value)) return undefined;
  const word = unwrap(String(value)).toLowerCase();
  if (['true', 'yes', 'on', '1'].includes(word)) return true;
  return ['false', 'no', 'off', '0'].includes(word) ? false : undefined;
}

const PASSWORD_MISHAPS: [RegExp, string][] = [
  [/[\r\n]$/, 'ends in a newline, as one read from a file does: trim() it'],
  [/^\ufeff/, 'starts with the byte order mark of a file: trim() it'],
  [BLANK_ENDS, 'starts or ends with whitespace: remove that'],
  [QUOTED, 'is in quotes, which a Compose or Docker env file keeps: remove them'],
  [UNFILLED, 'looks like a variable or a placeholder that was not filled in'],
  [/^(?:undefined|null)$/, 'comes from a variable that is not set'],
  [/%[\dA-F]{2}/, 'looks percent-encoded: only the password in a URL is decoded, and only once'],
];

/** Any bytes may be a password, so it is sent as it is. Once it is refused, this says what may have crept in. */
export function passwordAdvice(password: string): string {
  const mishap = PASSWORD_MISHAPS.find(([sign]) => password.search(sign) !== -1);
  return mishap ? ` The password ${mishap[1]}.` : '';
}
