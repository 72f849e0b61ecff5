import { COMMANDS, type Subcommand } from './commands';
import { COMMON_FLAGS, FLAGS, type FlagName, PLAN_FLAGS } from './flags';
import { say, sayTable } from './terminal';

export const usageOf = (name: string, { takes }: Subcommand): string => `slotwise ${name} ${takes.join(' ')}`;

function showFlags(names: readonly FlagName[]): void {
  const rows = names.map((name) => {
    const flag = FLAGS[name];
    return [
      `  ${'short' in flag ? `-${flag.short}, ` : ''}--${name}${'value' in flag ? ` ${flag.value}` : ''}`,
      flag.about,
    ];
  });
  sayTable(['Flags', ''], rows);
  say();
  say('A seed is host:port or a redis:// or rediss:// URL; separate several with commas.');
  say('Name a node by its id, the start of its id, or its host:port.');
  say('The password is read from SLOTWISE_PASSWORD, or else REDISCLI_AUTH.');
  say();
  say(['bold', 'Examples']);
}

export function showOverview(): void {
  const commands = Object.entries(COMMANDS);
  say('Create, scale and repair a Redis or Valkey cluster. A change shows its plan and asks first.');
  say();
  sayTable(
    ['Commands', ''],
    commands.map(([name, { takes, about }]) => [`  ${name} ${takes.join(' ')}`, about]),
  );
  say();
  showFlags([...PLAN_FLAGS, ...COMMON_FLAGS, 'version']);
  for (const [name, { examples }] of commands) say(`  slotwise ${name} ${examples[0]}`);
  say('  slotwise rebalance --help');
}

export function showHelp(name: string, command: Subcommand): void {
  say(['bold', usageOf(name, command)]);
  say(`${command.about}.`);
  say();
  showFlags([...command.flags, ...COMMON_FLAGS]);
  for (const example of command.examples) say(`  slotwise ${name} ${example}`);
}
