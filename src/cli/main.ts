#!/usr/bin/env node
import { version } from 'slotwise/package.json';
import { Admin } from '../admin';
import { invalidArgument, SlotwiseError } from '../base/errors';
import { COMMANDS, type Subcommand } from './commands';
import { COMMON_FLAGS, connectionOptions, type FlagName, parseFlags } from './flags';
import { showHelp, showOverview, usageOf } from './help';
import { EXIT } from './perform';
import { say, sayJson, warn } from './terminal';

async function main(argv: string[]): Promise<number> {
  const { values: flags, positionals } = parseFlags(argv);
  if (flags.version) {
    say(version);
    return EXIT.ok;
  }
  const saysHelp = positionals[0] === 'help';
  const wantsHelp = saysHelp || flags.help;
  const [name, ...args] = positionals.slice(saysHelp ? 1 : 0);
  if (name === undefined) {
    showOverview();
    return wantsHelp ? EXIT.ok : EXIT.misused;
  }
  // The word is not repeated, since a URL with a password may stand in its place.
  if (!Object.hasOwn(COMMANDS, name))
    throw invalidArgument(`There is no such command. Use one of ${Object.keys(COMMANDS).join(', ')}.`);
  const command = COMMANDS[name] as Subcommand;
  if (wantsHelp) {
    showHelp(name, command);
    return EXIT.ok;
  }
  checkUsage(name, command, args, Object.keys(flags) as FlagName[]);

  let admin: Admin | undefined;
  const open = (...seeds: string[]): Admin => {
    admin = new Admin(seeds, connectionOptions(flags, seeds));
    return admin;
  };
  try {
    return await command.run(args as [string, string], flags, open);
  } finally {
    await admin?.close();
  }
}

function checkUsage(name: string, command: Subcommand, args: string[], flags: FlagName[]): void {
  const { takes } = command;
  const least = takes.filter((word) => !word.startsWith('[')).length;
  const most = takes.some((word) => word.endsWith('...')) ? Infinity : takes.length;
  if (args.length < least || args.length > most) throw invalidArgument(`Usage: ${usageOf(name, command)}`);
  // The start of such a password would pass for a host.
  if (args.some((arg, i) => takes[i] !== 'KEY' && arg.includes('@') && !arg.includes('://')))
    throw invalidArgument('A login belongs in a redis:// URL. Percent-encode any spaces in its password.');
  const alien = flags.find((flag) => ![...command.flags, ...COMMON_FLAGS].includes(flag));
  if (alien) throw invalidArgument(`${name} does not take --${alien}. See slotwise ${name} --help.`);
}

function fail(error: Error, argv: string[]): number {
  const { code = 'ERROR', outcome = 'unknown' } = error instanceof SlotwiseError ? error : {};
  if (argv.includes('--json')) sayJson({ error: { code, message: error.message, outcome } });
  warn(['red', 'slotwise: '], error.message);
  if (code === 'NOAUTH') warn('This command reads the password from SLOTWISE_PASSWORD.');
  if (code === 'ABORTED') return EXIT.interrupted;
  return code === 'INVALID_ARGUMENT' ? EXIT.misused : EXIT.failed;
}

// A reader that has left, such as `head`, must not end a change halfway.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

const argv = process.argv.slice(2);
main(argv)
  .catch((error) => fail(error, argv))
  .then((status) => {
    process.exitCode = status;
  });
