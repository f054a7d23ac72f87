import { pino } from "pino";
import { afterAll, beforeAll, beforeEach, expect } from "vitest";
import { ROOT } from "../../src/api/cluster.ts";
import { type CommandSpec, clusterControllers } from "../../src/api/cluster-controller.ts";
import type { ShimRequest } from "../../src/commands/executor/shim.ts";
import { runUntilStopped } from "../../src/daemon/daemon.ts";
import { Flags } from "../../src/daemon/flag-values.ts";
import { parseOptions } from "../../src/daemon/options.ts";
import type { FleetTrust } from "../../src/identity/trust.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { loadKubeconfig } from "../../src/kube/credentials.ts";
import type { Assignments } from "../../src/messaging/assignments/assignments.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import type { Streams } from "../../src/tree/streams.ts";
import type { Tree } from "../../src/tree/tree.ts";
import { Command } from "./command.ts";
import { borrowControlPlane, type TestControlPlane } from "./control-planes.ts";
import { eventually } from "./eventually.ts";
import { mintToken } from "./join-token.ts";
import { scratchDir } from "./scratch.ts";

interface EmbeddedDaemon {
  tree: Tree;
  streams: Streams;
  assignments: Assignments;
  /** What its shim was asked. */
  requests: ShimRequest[];
  /** Gives its shim's status code, which is otherwise 200. */
  answer?: (request: ShimRequest) => number | Promise<number>;
  /** Gives its shim's body, which is otherwise "ok". */
  body?: (request: ShimRequest) => string;
  logs: Record<string, unknown>[];
  stop(): Promise<void>;
  /** After `stop`, starts it again with the same state and address. What it gives takes its place in the fleet. */
  start(otherFlags?: object): Promise<EmbeddedDaemon>;
}

interface EmbeddedMember {
  parent?: string;
  clock?: Clock;
  /** The topics of assignments that it takes. */
  topics?: string[];
  /** As commander gives them, such as `{heartbeatInterval: "1s"}`. */
  flags?: Record<string, string>;
}

/**
 * Real daemons on real sockets, but inside the test's process. So a test can watch their links, or take a relay's
 * key and links and misbehave with them.
 */
class EmbeddedFleet {
  plane!: TestControlPlane;
  client!: KubeClient;
  readonly daemons = new Map<string, EmbeddedDaemon>();
  #commands = 0;

  async start(members: Record<string, EmbeddedMember>): Promise<void> {
    this.plane = await borrowControlPlane(ROOT);
    this.client = new KubeClient(loadKubeconfig({ path: this.plane.kubeconfig }));
    await this.#run(ROOT, members[ROOT] ?? {}, { kubeConfig: this.plane.kubeconfig });
    for (const [name, member] of Object.entries(members)) if (name !== ROOT) await this.add(name, member);
  }

  async add(name: string, member: EmbeddedMember = {}): Promise<EmbeddedDaemon> {
    const parentCluster = this.daemon(member.parent ?? ROOT).tree.address();
    const daemon = await this.#run(name, member, { clusterName: name, parentCluster, joinToken: await this.#token() });
    await eventually(() => expect(this.daemon(ROOT).tree.router.routes.get(name)).toBeDefined());
    await eventually(() => expect(daemon.tree.beacons.reachesRoot).toBe(true));
    return daemon;
  }

  daemon(name: string): EmbeddedDaemon {
    return this.daemons.get(name) ?? expect.fail(`there is no daemon ${name}`);
  }

  async submit(spec: CommandSpec): Promise<Command> {
    const name = `command-${++this.#commands}`;
    await this.client.resource(clusterControllers).create({ metadata: { name }, spec });
    return new Command(this.client, name);
  }

  async close(): Promise<void> {
    await Promise.all([...this.daemons.values()].map((daemon) => daemon.stop()));
    this.client?.close();
    await this.plane?.close();
  }

  #token(): Promise<string> {
    return mintToken(this.client, (this.daemon(ROOT).tree.identity.trust as FleetTrust).fingerprint);
  }

  async #run(name: string, member: EmbeddedMember, flags: object): Promise<EmbeddedDaemon> {
    const common = { tunnelListen: "127.0.0.1:0", stateDir: scratchDir(name), remoteShimEndpoint: "/unused" };
    const options = parseOptions(new Flags({ ...common, ...flags, ...member.flags }), false);
    const requests: ShimRequest[] = [];
    const logs: Record<string, unknown>[] = [];
    const log = pino({ level: "debug" }, { write: (line) => logs.push(JSON.parse(line)) });
    const stopping = new AbortController();
    const shim = async (request: ShimRequest) => {
      requests.push(request);
      return {
        status: (await this.daemons.get(name)?.answer?.(request)) ?? 200,
        headers: {},
        body: Buffer.from(this.daemons.get(name)?.body?.(request) ?? "ok"),
        truncated: false,
      };
    };
    let running!: Promise<void>;
    const [tree, streams, assignments] = await new Promise<[Tree, Streams, Assignments]>((resolve, reject) => {
      const onReady = (...started: [Tree, Streams, Assignments]) => resolve(started);
      const runtime = { clock: member.clock ?? systemClock, log, signal: stopping.signal, random: Math.random };
      running = runUntilStopped(options, runtime, { shim, topics: member.topics, onReady }).catch(reject);
    });
    const stop = () => {
      stopping.abort();
      return running;
    };
    const same = { ...flags, stateDir: options.stateDir, tunnelListen: tree.address() };
    const start = (otherFlags = {}) => this.#run(name, member, { ...same, ...otherFlags });
    this.daemons.set(name, { start, tree, streams, assignments, requests, logs, stop });
    return this.daemon(name);
  }
}

/** One fleet for all the tests of a file. Requests and logs are cleared before each test. */
export function embeddedFleet(members: Record<string, EmbeddedMember>): EmbeddedFleet {
  const fleet = new EmbeddedFleet();
  beforeAll(() => fleet.start(members));
  beforeEach(() => {
    for (const daemon of fleet.daemons.values()) {
      daemon.requests.length = daemon.logs.length = 0;
      daemon.answer = daemon.body = undefined;
    }
  });
  afterAll(() => fleet.close());
  return fleet;
}
