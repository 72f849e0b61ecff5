import { randomInt } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { AdminNode } from '../admin/cluster/admin-node';
import { formatAddress } from '../base/address';
import type { Argument } from '../protocol/encode';
import type { Reply } from '../protocol/reader';
import type { PortKind } from './caller';
import { harnessSettings, type NodeTemplate } from './node-template';
import type { Member } from './partitions';
import { Relay } from './relay';
import { BUS_OFFSET, HARNESS_USER, HOST, renderConfig } from './server-config';
import { ServerProcess } from './server-process';

export interface TestNode {
  readonly id: string;
  readonly host: string;
  readonly port: number;
  /** `host:port`, as the cluster announces it. */
  readonly address: string;
  /** Changes with each restart. */
  readonly pid: number;
  /** Runs a command on this server and no other, on a connection that network faults spare. */
  call(...command: Argument[]): Promise<Reply>;
}

/**
 * These and their bus ports lie below the ports that systems give to outgoing connections, so that one
 * stays free while its node is down. Asking whether a port is free would race: a server just tries it.
 */
const randomPort = (): number => randomInt(12_000, 22_000);
const PORT_ATTEMPTS = 10;

export class LocalNode implements TestNode, Member {
  readonly host = HOST;
  readonly port: number;
  readonly address: string;
  /** In front of the port that clients use, with `proxy: true`. */
  readonly relay: Relay | undefined;
  /** Set by `launch`, like `cutter`. */
  adminNode!: AdminNode;
  /** Idle between cuts, so that the server always turns to it after the clients that wrote earlier. */
  private cutter!: AdminNode;
  private readonly serverPort = randomPort();
  private readonly server: ServerProcess;
  /** That one, and the one in front of the cluster bus. */
  private readonly relays: Relay[];
  private cutting: Promise<void> | undefined;

  private constructor(template: NodeTemplate) {
    const { workspace, program, options, partitions } = template;
    this.port = options.proxy ? randomPort() : this.serverPort;
    this.address = formatAddress(this);
    const folder = mkdtempSync(join(workspace.folder, `${this.port}-`));
    const config = renderConfig(template, { folder, port: this.serverPort, announcedPort: this.port });
    this.server = new ServerProcess(workspace, program, folder, config);
    const relay = (kind: PortKind, offset: number): Relay =>
      new Relay({
        kind,
        port: this.port + offset,
        serverPort: this.serverPort + offset,
        node: this,
        partitions,
      });
    this.relays = options.proxy ? [relay('commands', 0), relay('bus', BUS_OFFSET)] : [];
    this.relay = this.relays[0];
  }

  static async launch(template: NodeTemplate): Promise<LocalNode> {
    const settings = harnessSettings(template);
    for (let attempt = 1; ; attempt++) {
      template.workspace.requireOpen();
      const node = new LocalNode(template);
      try {
        for (const port of new Set([node.serverPort, node.port]))
          await template.workspace.claimPort(HOST, port);
        await node.start();
        const address = { host: HOST, port: node.serverPort };
        const open = async (): Promise<AdminNode> =>
          template.clustered ? AdminNode.open(address, settings) : new AdminNode('', address, settings);
        node.cutter = await open();
        node.adminNode = await open();
        template.partitions.members.add(node);
        return node;
      } catch (error) {
        await node.kill();
        if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE' || attempt === PORT_ATTEMPTS) throw error;
      }
    }
  }

  get id(): string {
    return this.adminNode.id;
  }

  get pid(): number {
    return this.server.pid;
  }

  /** Neither stopped nor frozen. The brief freeze of a cut does not count. */
  get running(): boolean {
    return this.server.alive && (!this.server.frozen || this.cutting !== undefined);
  }

  call(...command: Argument[]): Promise<Reply> {
    return this.adminNode.call(...command);
  }

  async kill(): Promise<void> {
    await this.server.kill();
    for (const relay of this.relays) relay.close();
    this.adminNode?.disconnect();
    this.cutter?.disconnect();
  }

  async shutDown(): Promise<void> {
    await this.server.shutDown();
    await this.kill();
  }

  async restart(): Promise<void> {
    await this.shutDown();
    await this.start();
    await this.cutter.call('PING');
  }

  async freeze(): Promise<void> {
    if (this.cutting) await this.cutting;
    this.requireAlive();
    this.server.freeze();
  }

  thaw(): void {
    this.requireAlive();
    this.server.thaw();
  }

  /** Replies are lost from the moment of the call, before anything is awaited. */
  cut(afterMs: number): Promise<void> {
    if (!this.running) throw this.adminNode.refusal('is not running');
    if (this.relay) return this.relay.cut(afterMs);
    this.cutting ??= this.cutDirectly(afterMs).finally(() => {
      this.cutting = undefined;
    });
    return this.cutting;
  }

  refreshConnections(): void {
    for (const relay of this.relays) relay.refresh();
  }

  /**
   * A server runs the requests of all ready connections, in order of arrival, before it writes any reply.
   * So requests gather while it is frozen, and a `CLIENT KILL` that arrives last discards their replies.
   */
  private async cutDirectly(afterMs: number): Promise<void> {
    this.server.freeze();
    await sleep(afterMs);
    const killed = this.cutter.call('CLIENT', 'KILL', 'USER', 'default');
    // Two turns of the event loop put the command on its socket.
    await Promise.race([killed, nextTurn().then(nextTurn)]);
    this.server.thaw();
    await killed;
    for (const user of (await this.cutter.call('ACL', 'USERS')) as string[]) {
      if (user !== 'default' && user !== HARNESS_USER) await this.cutter.call('CLIENT', 'KILL', 'USER', user);
    }
  }

  private async start(): Promise<void> {
    await this.server.start();
    for (const relay of this.relays) await relay.open();
  }

  private requireAlive(): void {
    if (!this.server.alive) throw this.adminNode.refusal('is not running');
  }
}
