import { randomUUID } from "node:crypto";
import { type Cluster, clusters, ROOT } from "../../src/api/cluster.ts";
import { type ClusterController, clusterControllers } from "../../src/api/cluster-controller.ts";
import { findCondition } from "../../src/api/meta.ts";
import type { Informer } from "../../src/kube/informer.ts";
import type { DaemonProcess } from "../../src/playground/daemon-process.ts";
import type { DaemonSpec } from "../../src/playground/local-fleet.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import type { Context } from "./benchmark.ts";
import { Rig } from "./rig.ts";

/** The root's second replica. */
export const STANDBY = "standby";

/** A subtree of its own, so that a fault in one does not touch the sample of another. */
export interface Branch {
  parent: string;
  neighbour: string;
  orphan: string;
}

/** Two replicas of the root, and below them branches of four: a relay, its two children, and a child of one of those. */
export class FailoverFleet {
  readonly branches: Branch[] = [];
  readonly #rig: Rig;
  readonly #clusters: Informer<Cluster>;
  readonly #commands: Informer<ClusterController>;

  private constructor(rig: Rig, clusterWatch: Informer<Cluster>, commandWatch: Informer<ClusterController>) {
    this.#rig = rig;
    this.#clusters = clusterWatch;
    this.#commands = commandWatch;
  }

  static async launch(context: Context, branches: number): Promise<FailoverFleet> {
    const rig = await Rig.launch(context);
    const fleet = new FailoverFleet(rig, await rig.watch(clusters), await rig.watch(clusterControllers));
    await fleet.#replicateRoot();
    for (let index = 0; index < branches; index++) await fleet.#addBranch();
    return fleet;
  }

  daemon(name: string): DaemonProcess {
    return this.#rig.fleet.daemon(name);
  }

  /** Starts a dead replica of the root, and resolves once it waits for the Lease. */
  async standBy(replica: string): Promise<void> {
    const daemon = this.daemon(replica);
    const offset = daemon.logs().length;
    daemon.spawn();
    await this.#untilStandingBy(daemon, offset);
  }

  untilAttached(cluster: string, parent: string): Promise<void> {
    return this.#rig.until(`${cluster} is attached to ${parent}`, async () => {
      const status = this.#clusters.get(cluster)?.status;
      return status?.phase === "Online" && status.parent === parent;
    });
  }

  /** Runs a write in these clusters, and gives the monotonic time at which the watch showed it Complete. */
  async write(names: readonly string[]): Promise<number> {
    const name = randomUUID();
    const spec = { clusterSelector: names.join(","), method: "POST" as const, url: "/writes", body: "{}" };
    let completeAtMs = 0;
    const unsubscribe = this.#commands.onChange((key, object) => {
      const isComplete = findCondition(object?.status?.conditions, "Complete")?.status === "True";
      if (key === name && isComplete) completeAtMs ||= systemClock.monotonicMs();
    });
    await this.#rig.client.resource(clusterControllers).create({ metadata: { name }, spec });
    await this.#rig.until(`a write to ${spec.clusterSelector} is Complete`, async () => completeAtMs > 0);
    unsubscribe();
    const status = this.#commands.get(name)?.status;
    if (status?.succeeded !== names.length) throw new Error(`a write failed: ${JSON.stringify(status?.results)}`);
    return completeAtMs;
  }

  async #replicateRoot(): Promise<void> {
    const { fleet } = this.#rig;
    const flags = ["--leader-election"];
    this.daemon(ROOT).flags.push(...flags);
    await this.daemon(ROOT).restart();
    const kubeconfig = fleet.env.KUBECONFIG;
    await fleet.add({ [STANDBY]: { clusterName: ROOT, kubeconfig, listen: true, token: null, flags, wait: false } });
    await this.#untilStandingBy(this.daemon(STANDBY), 0);
  }

  async #addBranch(): Promise<void> {
    const { fleet, shims } = this.#rig;
    const nameAt = (place: number): string => `cluster-${4 * this.branches.length + place}`;
    const [relay, parent, neighbour, orphan] = [nameAt(1), nameAt(2), nameAt(3), nameAt(4)];
    const specs: Record<string, DaemonSpec> = {
      [relay]: { parentAddress: `${this.daemon(ROOT).address},${this.daemon(STANDBY).address}` },
      [parent]: { parent: relay },
      [neighbour]: { parent: relay, listen: true },
      [orphan]: { parent },
    };
    for (const [name, spec] of Object.entries(specs)) spec.shimSocket = shims.socketOf(name);
    await fleet.add(specs);
    await this.untilAttached(orphan, parent);
    await this.write([orphan]);
    this.branches.push({ parent, neighbour, orphan });
  }

  #untilStandingBy(daemon: DaemonProcess, logOffset: number): Promise<void> {
    return this.#rig.until(`${daemon.name} stands by`, async () => daemon.logs().includes("standing by", logOffset));
  }
}
