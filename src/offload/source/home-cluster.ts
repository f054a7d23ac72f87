import * as z from "zod";
import type { Labels } from "../../api/label-selector.ts";
import { isVirtual, type Node, nodes } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { LabelCensus } from "../../kube/label-census.ts";
import { chore } from "../../runtime/chore.ts";
import { parseValue } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";

const READ_VERSION_EVERY_MS = 60_000;
const versionSchema = z.object({ gitVersion: z.string() });

/** What a virtual node must know of the cluster around it, to stay out of the way. */
export class HomeCluster {
  /** Of the real nodes. */
  readonly labels = new LabelCensus();
  /** The API server's. Undefined until it has answered. */
  version: string | undefined;
  readonly synced: Promise<unknown>;

  constructor(client: KubeClient, runtime: Runtime) {
    const keep = (node: Node): { labels?: Labels } => (isVirtual(node) ? {} : { labels: node.metadata.labels ?? {} });
    const cache = new Informer(client.resource(nodes), { ...runtime, keep });
    cache.onChange((_name, current, previous) => this.labels.replace(current?.labels, previous?.labels));
    const readVersion = chore("read the API server's version", READ_VERSION_EVERY_MS, runtime, async () => {
      const answer = await client.json({ method: "GET", path: "/version" });
      this.version = parseValue(versionSchema, answer, "its answer").gitVersion;
    });
    this.synced = Promise.all([cache.whenSynced(), readVersion.run()]);
    void readVersion.repeat();
  }
}
