import { createHash } from "node:crypto";
import { expect, onTestFinished, vi } from "vitest";
import { ROOT } from "../../../src/api/cluster.ts";
import { sealContent } from "../../../src/messaging/content/sealing.ts";
import { CAPABILITIES, CONTENT_CAPABILITY } from "../../../src/tunnel/protocol.ts";
import { Membership } from "../../simulation/membership.ts";
import { Network } from "../../simulation/network.ts";
import { Site } from "../../simulation/site.ts";
import { CommandObjects } from "../../simulation/storage.ts";
import { World } from "../../simulation/world.ts";
import { offThreadWork } from "./off-thread.ts";

const STEP_MS = 50;

export const incompressible = (bytes: number, seed = "") =>
  createHash("shake256", { outputLength: bytes }).update(seed).digest();

/** Printable, and with all the entropy that such text can have. */
export const randomText = (chars: number, seed?: string) =>
  Buffer.from(incompressible(chars, seed).map((byte) => 32 + (byte % 95))).toString();

/** For this test no daemon offers it, as none of release 0.1 does. */
export function withoutContentCapability(): void {
  const index = CAPABILITIES.indexOf(CONTENT_CAPABILITY);
  CAPABILITIES.splice(index, 1);
  onTestFinished(() => void CAPABILITIES.splice(index, 0, CONTENT_CAPABILITY));
}

/** The simulation's daemons, in a tree of the test's choosing. Its file must mock sealing.ts with `tracked`. */
export class SimulatedFleet {
  readonly world = new World(1);
  readonly network = new Network(this.world);
  readonly sites = new Map<string, Site>();
  /** What each cluster has carried out, in order. */
  readonly ran: { cluster: string; url: string; body?: string }[] = [];
  readonly sent: { from: string; to: string; frame }[] = [];
  /** Gives what is sent in a frame's place. */
  alter = (_from: string, frame) => frame;
  /** The body of each command's answer. */
  answer = (_url: string) => "ok";

  /** Each path is below the root, as in `eu/paris`. */
  static async start(...paths: string[]): Promise<SimulatedFleet> {
    const fleet = new SimulatedFleet();
    const membership = new Membership(fleet.sites);
    const hooks = {
      perform: (site) => (command) => fleet.#perform(site, command),
      fleetOf: (site) => membership.fleetOf(site),
      started: (site) => {
        if (site.name === ROOT) membership.serve();
        fleet.#tap(site);
      },
    };
    for (const path of [[ROOT], ...paths.map((text) => [ROOT, ...text.split("/")])]) {
      const site = new Site(path, fleet.world, fleet.network, hooks);
      if (site.name === ROOT) site.objects = new CommandObjects(fleet.world);
      fleet.sites.set(site.name, site);
      await fleet.finish(site.start());
      await fleet.until(() => site.name === ROOT || fleet.site(ROOT).tree.router.routes.get(site.name));
    }
    await fleet.play(10_000);
    return fleet;
  }

  get nowMs(): number {
    return this.world.timeline.nowMs;
  }

  site(name: string): Site {
    return this.sites.get(name);
  }

  async play(durationMs: number): Promise<void> {
    const untilMs = this.nowMs + durationMs;
    await this.until(() => this.nowMs >= untilMs, durationMs + STEP_MS);
  }

  async until(isDone: () => unknown, withinMs = 600_000): Promise<void> {
    const limitMs = this.nowMs + withinMs;
    while (!isDone()) {
      if (this.nowMs >= limitMs) expect.fail(`after ${withinMs} ms, still not ${isDone}`);
      await this.world.timeline.advance(STEP_MS);
      await offThreadWork();
      if (this.world.violation) expect.fail(this.world.violation);
    }
  }

  async finish<T>(work: Promise<T>, withinMs?: number): Promise<T> {
    let isSettled = false;
    const settle = () => {
      isSettled = true;
    };
    work.then(settle, settle);
    await this.until(() => isSettled, withinMs);
    return work;
  }

  /** Both ways. It gives the count of cuts so far. */
  thin(a: string, b: string, { bytesPerSecond = 8000, cutEveryMs = 0 } = {}): () => number {
    for (const wire of [this.network.wire(a, b), this.network.wire(b, a)]) {
      Object.assign(wire, { bytesPerSecond, thinUntilMs: Number.POSITIVE_INFINITY });
    }
    let cuts = 0;
    const cutLater = () =>
      this.world.timeline.after(cutEveryMs, () => {
        cuts++;
        this.network.reset(a, b);
        cutLater();
      });
    if (cutEveryMs) cutLater();
    return () => cuts;
  }

  /** Of all frames, as JSON. Content grows by a third in them. */
  bytesSent(from: string, to: string): number {
    const frames = this.sent.filter((sent) => sent.from === from && sent.to === to);
    return frames.reduce((sum, { frame }) => sum + JSON.stringify(frame).length, 0);
  }

  async offer(plain: Buffer, origin = ROOT) {
    const { ref, ciphertext } = await sealContent(plain);
    const load = vi.fn(async () => ciphertext);
    return { ref, ciphertext, load, withdraw: this.site(origin).content.outlet.offer(ref, load) };
  }

  obtain(cluster: string, ref, { origin = ROOT, ...options }: Record<string, unknown> = {}): Promise<Buffer> {
    const shelf = this.site(cluster).content.shelf();
    return shelf.obtain(origin, ref, { signal: new AbortController().signal, ...options });
  }

  async restart(name: string): Promise<void> {
    await this.site(name).stop("SIGKILL");
    await this.finish(this.site(name).start());
  }

  /** Gives a function for its status. */
  write(name: string, clusterSelector: string, body?: string, more = {}) {
    const { objects } = this.site(ROOT);
    objects.create(name, { method: "PUT", url: `/${name}`, clusterSelector, body, ...more });
    return () => objects.get(name).status;
  }

  async #perform({ name: cluster }: Site, { url, body }) {
    this.ran.push({ cluster, url, body });
    return { state: "Succeeded", code: 200, body: this.answer(url) };
  }

  #tap({ name: from, tree }: Site): void {
    tree.router.onLink.add((link) => {
      const send = link.send.bind(link);
      link.send = (original) => {
        const frame = this.alter(from, original);
        this.sent.push({ from, to: link.peer.member.name, frame });
        send(frame);
      };
    });
  }
}
