/** What the pages write, such as an address, and what of the test's own takes its place. */
export type StandIns = Record<string, string>;

const ADDRESS = /\w+:\/\/|\b\d+(\.\d+){3}\b|localhost|\[[\da-f]*:[\da-f:]*\]|:\d{4,5}\b|\bport\W+\d|\.com\b/i;

/** Throws if the program names any address that has no stand-in. */
export function rewriteProgram(text: string, standIns: StandIns): string {
  const literals = Object.keys(standIns).map((name) => name.replace(/\W/g, '\\$&'));
  const known = new RegExp(`(?<![\\w.])(?:${literals.join('|') || '(?!)'})(?![\\w.])`, 'g');
  const stray = text
    .replace(known, '')
    .split('\n')
    .find((line) => ADDRESS.test(line));
  if (stray !== undefined) throw new Error(`This line names an address that has no stand-in: ${stray}`);
  return text.replace(known, (name) => standIns[name]);
}

/** Any word might be a host, so all but flags and counts need a stand-in. */
export function rewriteArguments(words: string[], standIns: StandIns): string[] {
  return words.map((word) => {
    if (Object.hasOwn(standIns, word)) return standIns[word];
    if (/^(--[a-z-]+|\d{1,3})$/.test(word)) return word;
    throw new Error(`The argument ${word} has no stand-in.`);
  });
}

/** Test servers listen on loopback, well above the ports that clients default to. */
export const isTestServer = ({ host, port }: { host?: string; port?: number | string }) =>
  host === '127.0.0.1' && Number(port) >= 12_000;
