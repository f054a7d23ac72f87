import { secretBytes } from "../../api/core.ts";
import type { DelegatePod } from "../../api/delegate-pod.ts";
import { sourceIdentity } from "../../api/source.ts";
import type { KubeClient } from "../../kube/client.ts";
import type { Connection } from "../../kube/connection.ts";
import { untrustedConnection } from "../../kube/untrusted-kubeconfig.ts";
import { WatchedObjects } from "../../kube/watched-objects.ts";
import { digestOf } from "../../runtime/digest.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Health, Remote } from "./remote.ts";
import { type AnyTarget, namespacesOf } from "./target-spec.ts";
import { clusterIdIn, mayBeSameCluster, type Trail, type Way } from "./trail.ts";

export interface RemotesOptions {
  client: KubeClient;
  /** The UID of kube-system. */
  clusterID: string;
  clusterName: string;
  namespace: string;
  /** Undefined for a daemon with no tree. */
  throughTree: ((cluster: string, user: string) => Connection) | undefined;
}

interface Listener {
  /** Where this node's pods were sent so far. */
  trailOf(node: string): Trail | undefined;
  /** There is news of this Target's health, or of its Secret. */
  review(node: string): void;
  /** A target has become usable, or is so no longer. */
  onChange(): void;
  onDelegate(node: string, delegate: DelegatePod): void;
}

/** One session for each Target, by the name of its node. */
export class Remotes {
  readonly #options: RemotesOptions;
  readonly #listener: Listener;
  readonly #runtime: Runtime;
  readonly #secrets: WatchedObjects;
  readonly #sessions = new Map<string, { settings: string; remote: Remote; wasUsable: boolean; way: Way }>();

  constructor(options: RemotesOptions, listener: Listener, runtime: Runtime) {
    this.#options = options;
    this.#listener = listener;
    this.#runtime = runtime;
    this.#secrets = new WatchedObjects(options.client, runtime, listener.review);
  }

  get(node: string): Remote | undefined {
    return this.#sessions.get(node)?.remote;
  }

  /** Opens a session, or a new one if the Target or its Secret has changed. Undefined while the health is not yet known. */
  connect(node: string, target: AnyTarget): Health | undefined {
    const { spec, metadata } = target;
    // A Target's own namespace comes last, so that no CRD, however lax, lets it name another's Secret.
    const own = metadata.namespace === undefined ? {} : { namespace: metadata.namespace };
    const wanted = spec.kubeconfigSecret && { namespace: "", ...spec.kubeconfigSecret, ...own };
    const found = this.#secrets.use(node, wanted ? [{ kind: "secrets", ...wanted }] : []);
    if (!found) return undefined;
    const key = wanted?.key || "config";
    const kubeconfig = found[0] && secretBytes(found[0], key);
    const isLost = wanted !== undefined && kubeconfig === undefined;
    // The Secret is often deleted along with its Target, whose delegates must still be ended.
    const kept = isLost && metadata.deletionTimestamp ? this.#listener.trailOf(node)?.way : undefined;
    const way = kept ?? {
      cluster: spec.cluster,
      kubeconfig: kubeconfig?.toString("base64"),
      context: wanted?.context || undefined,
      namespace: metadata.namespace,
    };
    const namespaces = namespacesOf(target);
    const settings = JSON.stringify([spec.self, way.cluster, way.context, namespaces, digestOf(way.kubeconfig ?? "")]);
    const session = this.#sessions.get(node);
    if (session?.settings === settings) return session.remote.health;
    this.#disconnect(node);
    if (isLost && !kept) {
      const secret = `Secret ${wanted.namespace}/${wanted.name}`;
      return {
        ready: false,
        reason: "NoSecret",
        message: found[0] ? `${secret} has no key ${key}` : `there is no ${secret}`,
      };
    }
    try {
      const remote = new Remote(
        {
          connection: this.connectionBy(way),
          namespaces,
          sender: this.senderOf(node),
          isExpected: (summary) =>
            mayBeSameCluster(this.#listener.trailOf(node)?.clusterID ?? [], clusterIdIn(summary)),
          onHealth: () => this.#onHealth(node),
          onDelegate: (delegate) => this.#listener.onDelegate(node, delegate),
        },
        this.#runtime,
      );
      this.#sessions.set(node, { settings, remote, wasUsable: false, way });
      return undefined;
    } catch (error) {
      return { ready: false, reason: wanted ? "InvalidKubeconfig" : "Invalid", message: messageOf(error) };
    }
  }

  /** Where this node's session leads, as far as that is known. */
  trailOf(node: string, target: AnyTarget): Trail | undefined {
    const session = this.#sessions.get(node);
    if (!session) return undefined;
    const { summary, user } = session.remote;
    const clusterID = summary ? clusterIdIn(summary) : [];
    return { node, way: session.way, namespaces: namespacesOf(target), clusterID, user };
  }

  senderOf(node: string): string {
    return digestOf(`${this.#options.clusterID}/${node}`).slice(0, 32);
  }

  connectionBy(way: Way): Connection {
    const { client, clusterName, namespace, throughTree } = this.#options;
    if (way.kubeconfig !== undefined) return untrustedConnection(Buffer.from(way.kubeconfig, "base64"), way.context);
    if (way.cluster === undefined) return client.connection;
    if (way.cluster === clusterName) throw new Error(`${clusterName} is this cluster; set self: true instead`);
    if (!throughTree) throw new Error("this daemon is standalone, and has no tree to reach a cluster through");
    return throughTree(way.cluster, sourceIdentity(clusterName, way.namespace ?? namespace));
  }

  close(node: string): void {
    this.#disconnect(node);
    this.#secrets.use(node, []);
  }

  /** Not left to the reconcile, which may be slow enough to miss a whole outage, and so wake no pod after it. */
  #onHealth(node: string): void {
    this.#listener.review(node);
    const session = this.#sessions.get(node);
    if (!session || session.wasUsable === session.remote.isUsable) return;
    session.wasUsable = session.remote.isUsable;
    this.#listener.onChange();
  }

  #disconnect(node: string): void {
    this.#sessions.get(node)?.remote.close();
    if (this.#sessions.delete(node)) this.#listener.onChange();
  }
}
