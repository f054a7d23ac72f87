import { type Advertisement, advertisements } from "../api/advertisement.ts";
import { type Cluster, clusters } from "../api/cluster.ts";
import { type ClusterController, clusterControllers } from "../api/cluster-controller.ts";
import type { KubeObject, Resource } from "../api/meta.ts";
import { type Peering, peerings, type Reservation, reservations } from "../api/peering.ts";
import type { KubeClient } from "../kube/client.ts";
import { Alarm } from "../runtime/alarm.ts";
import { sleep } from "../runtime/clock.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { type Member, memberOf } from "../views/member.ts";
import { readUpkeep } from "../views/upkeep.ts";
import { summaryOf } from "./commands.ts";
import { Feed } from "./feed.ts";
import type { CommandSummary, Pulse, Topic } from "./protocol.ts";
import { reasonOf } from "./reason.ts";

/** Changes are told together. A large fleet's picture costs more to draw up, so it is told less often. */
const GATHER = { leastMs: 150, perClusterMs: 0.1 };
const PROBE_EVERY_MS = 3000;

/** Follows the cluster with the user's rights, and says when there is something new to show. */
export class Observer {
  readonly onPulse = new Listeners();
  readonly clusters: Feed<Cluster, Member>;
  readonly commands: Feed<ClusterController, CommandSummary>;
  readonly advertisements: Feed<Advertisement, Advertisement>;
  readonly peerings: Feed<Peering, Peering>;
  readonly reservations: Feed<Reservation, Reservation>;
  readonly #pulse: Pulse;
  readonly #changed = new Set<Topic>();
  readonly #alarm: Alarm;
  #fleetSize = 0;

  constructor(client: KubeClient, { context, namespace }: { context: string; namespace: string }, runtime: Runtime) {
    this.#pulse = { context, revisions: { tree: 0, commands: 0, sharing: 0 } };
    this.#alarm = new Alarm(runtime.clock, runtime.signal, () => this.#tell());
    const feed = <T extends KubeObject, Kept>(
      topic: Topic,
      kind: Resource<T>,
      keep: (object: T) => Kept,
    ): Feed<T, Kept> =>
      new Feed(client.resource(kind), keep, runtime, () => {
        this.#changed.add(topic);
        this.#alarm.within(GATHER.leastMs + this.#fleetSize * GATHER.perClusterMs);
      });
    this.clusters = feed("tree", clusters, memberOf);
    this.commands = feed("commands", clusterControllers, summaryOf);
    this.advertisements = feed("sharing", advertisements, (object) => object);
    this.peerings = feed("sharing", peerings, (object) => object);
    this.reservations = feed("sharing", reservations, (object) => object);
    void this.#probeForEver(runtime);
    void this.#followUpkeep(client, namespace, runtime);
  }

  get pulse(): Pulse {
    return this.#pulse;
  }

  #feedsOf(topic: Topic): Pick<Feed<KubeObject, unknown>, "isSettled" | "probe">[] {
    if (topic === "sharing") return [this.advertisements, this.peerings, this.reservations];
    return [topic === "tree" ? this.clusters : this.commands];
  }

  #tell(): void {
    for (const topic of this.#changed) {
      if (this.#feedsOf(topic).every(({ isSettled }) => isSettled)) this.#pulse.revisions[topic]++;
    }
    this.#changed.clear();
    this.#fleetSize = this.clusters.values().length;
    this.onPulse.emit();
  }

  async #followUpkeep(client: KubeClient, namespace: string, { clock, signal }: Runtime): Promise<void> {
    while (!signal.aborted) {
      // The probes tell of an API server that does not answer.
      this.#pulse.upkeep = await readUpkeep(client, namespace).catch(() => undefined);
      this.onPulse.emit();
      await sleep(clock, PROBE_EVERY_MS, signal);
    }
  }

  async #probeForEver({ clock, signal }: Runtime): Promise<void> {
    const feeds = [this.clusters, this.commands, ...this.#feedsOf("sharing")];
    while (!signal.aborted) {
      this.#pulse.outage = await Promise.all(feeds.map((feed) => feed.probe())).then(() => undefined, reasonOf);
      // Even with no news, so that the page can tell a quiet fleet from a dead connection.
      this.onPulse.emit();
      await sleep(clock, PROBE_EVERY_MS, signal);
    }
  }
}
