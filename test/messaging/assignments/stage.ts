import { expect } from "vitest";
import { ROOT } from "../../../src/api/cluster.ts";
import { Assignments } from "../../../src/messaging/assignments/assignments.ts";
import type { Assignee, Assigner, Terms } from "../../../src/messaging/assignments/ports.ts";
import { entry } from "../../../src/runtime/collections.ts";
import { familyOf } from "../../../src/state/store.ts";
import type { Frame } from "../../../src/tunnel/protocol.ts";
import { Membership } from "../../simulation/membership.ts";
import { Network } from "../../simulation/network.ts";
import { Site } from "../../simulation/site.ts";
import { storeOn } from "../../simulation/storage.ts";
import { World } from "../../simulation/world.ts";

export const TOPIC = "test";
export const MINUTE_MS = 60_000;

/** A request or a reply on one link. */
export interface Crossing {
  by: string;
  towards: string;
  frame: Extract<Frame, { type: "request" | "reply" }>;
  /** Sends it, or something like it, on that link. */
  send(change?: object): void;
}

interface Options {
  seed?: number;
  origins?: string[];
  /** Called before the daemons start. */
  prepare?(stage: Stage): void;
}

/** A simulated fleet whose origins assign what the test says, and whose members report the body that they hold. */
export class Stage {
  readonly world: World;
  readonly network: Network;
  readonly sites = new Map<string, Site>();
  readonly membership = new Membership(this.sites);
  readonly crossings: Crossing[] = [];
  /** Each write or delete of a document, as `cluster family`. */
  readonly writes: string[] = [];
  /** By origin and then by `cluster name`: what it says again at each start, as if from its API. */
  readonly wanted = new Map<string, Map<string, [cluster: string, name: string, body: unknown, terms?: Terms]>>();
  /** The clusters that neither report nor carry anything out. */
  readonly idlers = new Set<string>();
  /** The clusters that announce the topic and have yet to open it. */
  readonly latecomers = new Set<string>();
  /** What it returns true for is not sent. */
  withhold: (crossing: Crossing) => boolean = () => false;
  onShown: (cluster: string, origin: string, name: string) => void = () => {};
  onOpened: (origin: string) => void = () => {};
  readonly #origins: string[];
  readonly #parts = new Map<string, { all: Assignments; assigner?: Assigner; assignee?: Assignee }>();

  /** Paths are below the root, such as `eu/paris`, with parents first. */
  static async start(paths: string[], options: Options = {}): Promise<Stage> {
    const stage = new Stage(paths, options);
    options.prepare?.(stage);
    for (const site of stage.sites.values()) void site.start();
    await stage.until(() => [...stage.sites.keys()].slice(1).every((name) => stage.parentOf(name)));
    await stage.play(10_000);
    return stage;
  }

  private constructor(paths: string[], { seed = 1, origins = [ROOT] }: Options) {
    this.world = new World(seed, process.env.TRACE ? (line) => process.stdout.write(`${line}\n`) : undefined);
    this.network = new Network(this.world);
    this.#origins = origins;
    const hooks = {
      perform: () => () => expect.fail("no command was issued"),
      fleetOf: (site) => this.membership.fleetOf(site),
      started: (site) => this.#started(site),
    };
    for (const path of [[ROOT], ...paths.map((below) => [ROOT, ...below.split("/")])]) {
      const site = new Site(path, this.world, this.network, hooks);
      site.takes = [TOPIC];
      this.sites.set(site.name, site);
    }
  }

  site(name: string): Site {
    return this.sites.get(name);
  }

  assigner(origin: string = ROOT): Assigner | undefined {
    return this.#parts.get(origin)?.assigner;
  }

  assignee(cluster: string): Assignee | undefined {
    return this.#parts.get(cluster)?.assignee;
  }

  parentOf(cluster: string): string | undefined {
    return this.site(cluster).tree?.router.parent?.peer.member.name;
  }

  assign(cluster: string, name: string, body: unknown, { origin = ROOT, ...terms }: Terms & { origin?: string } = {}) {
    this.assigner(origin)?.assign(cluster, name, body, terms);
    entry(this.wanted, origin, () => new Map()).set(`${cluster} ${name}`, [cluster, name, body, terms]);
  }

  retire(name: string, clusters: string[], origin: string = ROOT): Promise<void> {
    for (const cluster of clusters) this.wanted.get(origin)?.delete(`${cluster} ${name}`);
    return this.assigner(origin).retire(name, "remove", clusters);
  }

  /** The bodies that a member holds, by name. */
  held(cluster: string, origin: string = ROOT): Record<string, unknown> {
    const own = (this.assignee(cluster)?.all() ?? []).filter((assignment) => assignment.origin === origin);
    return Object.fromEntries(own.map(({ name, body }) => [name, body]));
  }

  documents(cluster: string, family: string): string[] {
    return [...this.site(cluster).files.keys()].filter((name) => familyOf(name) === family);
  }

  /** What an origin wants, and has not yet heard a member to run. */
  outstanding(origin: string = ROOT): string[] {
    return [...(this.wanted.get(origin) ?? [])].flatMap(([key, [cluster, name]]) => {
      const holding = this.assigner(origin)?.holdingOf(cluster, name);
      return holding?.isCurrent && holding.isReportCurrent ? [] : [key];
    });
  }

  async inStep(origin: string = ROOT, withinMs?: number): Promise<void> {
    await this.until(() => this.outstanding(origin).length === 0, withinMs);
  }

  /** Gives what restores the origin's documents and wishes to how they are now. */
  backUp(origin: string = ROOT): () => void {
    const { files } = this.site(origin);
    const [oldFiles, oldWanted] = [new Map(files), new Map(this.wanted.get(origin))];
    return () => {
      files.clear();
      for (const [name, text] of oldFiles) files.set(name, text);
      this.wanted.set(origin, new Map(oldWanted));
      for (const want of oldWanted.values()) this.assigner(origin)?.assign(...want);
    };
  }

  async stop(name: string): Promise<void> {
    this.#parts.delete(name);
    await this.site(name).stop("SIGKILL");
  }

  async start(name: string): Promise<void> {
    void this.site(name).start();
    await this.until(() => this.assignee(name) && (this.assigner(name) || !this.#origins.includes(name)));
  }

  async restart(name: string): Promise<void> {
    await this.stop(name);
    await this.start(name);
  }

  /** Leaves the link between the two this slow for good, and breaks it at each `flapMs`. */
  thin(a: string, b: string, bytesPerSecond: number, flapMs?: number): void {
    for (const wire of [this.network.wire(a, b), this.network.wire(b, a)]) {
      Object.assign(wire, { bytesPerSecond, thinUntilMs: Number.POSITIVE_INFINITY });
    }
    const flap = () => {
      this.network.reset(a, b);
      this.world.timeline.after(flapMs, flap);
    };
    if (flapMs) this.world.timeline.after(flapMs, flap);
  }

  /** The bytes of the requests and replies that one daemon has sent to another. */
  bytes(by: string, towards: string): number {
    const sent = this.crossings.filter((crossing) => crossing.by === by && crossing.towards === towards);
    return sent.reduce((sum, { frame }) => sum + JSON.stringify(frame).length, 0);
  }

  forgetTraffic(): void {
    this.crossings.length = this.writes.length = 0;
  }

  async play(durationMs: number): Promise<void> {
    await this.world.timeline.advance(durationMs);
    expect(this.world.violation).toBeUndefined();
  }

  async until(isSo: () => unknown, withinMs = 5 * MINUTE_MS): Promise<void> {
    const limitMs = this.world.timeline.nowMs + withinMs;
    while (!isSo()) {
      if (this.world.timeline.nowMs > limitMs) expect.fail(`not so within ${withinMs} ms: ${isSo}`);
      await this.play(250);
    }
  }

  /** Lets time pass until the promise is settled. */
  async outcome<T>(promise: Promise<T>): Promise<T> {
    let isSettled = false;
    void Promise.allSettled([promise]).then(() => (isSettled = true));
    await this.until(() => isSettled);
    return promise;
  }

  async open(cluster: string): Promise<void> {
    const parts = this.#parts.get(cluster);
    const assignee = await parts.all.assignee(TOPIC);
    parts.assignee = assignee;
    const act = (origin: string, name: string) => {
      this.onShown(cluster, origin, name);
      const assignment = assignee.get(origin, name);
      if (!assignment?.isBinding || this.idlers.has(cluster)) return;
      if (assignment.isLast) assignee.finish(assignment).catch(() => {});
      else assignee.report(assignment, { runs: JSON.stringify(assignment.body).slice(0, 100) });
    };
    assignee.onChange.add(act);
    for (const { origin, name } of assignee.all()) act(origin, name);
  }

  #started(site: Site): void {
    const { name, tree } = site;
    if (name === ROOT) this.membership.serve();
    tree.router.onLink.add((link) => this.#tap(name, link));
    const store = storeOn(site.files, this.world, site.process);
    for (const method of ["write", "delete"]) {
      const original = store[method];
      store[method] = (document, text) => {
        this.writes.push(`${name} ${familyOf(document)}`);
        return original(document, text);
      };
    }
    const parts = { all: new Assignments(tree, { member: store, origin: store }), assigner: undefined };
    this.#parts.set(name, parts);
    const unlessStopped = (error) => tree.signal.aborted || this.world.violate(`${name}: ${error.stack}`);
    if (!this.latecomers.has(name)) this.open(name).catch(unlessStopped);
    if (!this.#origins.includes(name)) return;
    parts.all.assigner(TOPIC, this.membership.fleetOf(site)).then((assigner) => {
      parts.assigner = assigner;
      for (const want of this.wanted.get(name)?.values() ?? []) assigner.assign(...want);
      this.onOpened(name);
    }, unlessStopped);
  }

  #tap(by: string, link): void {
    const original = link.send.bind(link);
    link.send = (frame) => {
      if (frame.type !== "request" && frame.type !== "reply") return original(frame);
      const crossing = {
        by,
        towards: link.peer.member.name,
        frame,
        send: (change) => original({ ...frame, ...change }),
      };
      this.crossings.push(crossing);
      if (!this.withhold(crossing)) original(frame);
    };
  }
}
