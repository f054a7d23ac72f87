import { secretBytes } from "../../api/core.ts";
import type { Peering } from "../../api/peering.ts";
import type { KubeClient } from "../../kube/client.ts";
import { untrustedConnection } from "../../kube/untrusted-kubeconfig.ts";
import { WatchedObjects } from "../../kube/watched-objects.ts";
import { digestOf } from "../../runtime/digest.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Streams } from "../../tree/streams.ts";
import { OFFER_SERVICE } from "../exchange.ts";
import { ApiCourier, type Courier, TreeCourier } from "./courier.ts";

/** The way to a consumer. With neither kubeconfig, it is the tree. */
type Address = Pick<Peering["spec"], "kubeconfigSecret" | "kubeconfigConfigMap">;

interface CouriersOptions {
  client: KubeClient;
  clusterName: string;
  clusterID: string;
  /** Undefined for a daemon with no tree. */
  streams: Streams | undefined;
  onChange(peer: string): void;
}

/** One courier for each consumer, made anew when its kubeconfig changes. */
export class Couriers {
  readonly #options: CouriersOptions;
  readonly #runtime: Runtime;
  readonly #files: WatchedObjects;
  readonly #open = new Map<string, { settings: string; courier: Courier }>();

  constructor(options: CouriersOptions, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
    this.#files = new WatchedObjects(options.client, runtime, options.onChange);
  }

  /** Undefined until its kubeconfig has been read. Throws, naming the cause, if there is no way to the consumer. */
  of(peer: string, spec: Address): Courier | undefined {
    const { clusterName, streams } = this.#options;
    const source = spec.kubeconfigSecret ?? spec.kubeconfigConfigMap;
    const found = this.#files.use(
      peer,
      source ? [{ kind: spec.kubeconfigSecret ? "secrets" : "configMaps", ...source }] : [],
    );
    if (!found) return undefined;
    const { key = "config", context } = source ?? {};
    const kubeconfig = found[0] && (spec.kubeconfigSecret ? secretBytes(found[0], key) : found[0].data?.[key]);
    const open = this.#open.get(peer);
    // One whose kubeconfig was deleted together with the Peering can still withdraw the offer.
    const settings = source && kubeconfig === undefined ? open?.settings : digestOf(kubeconfig ?? "");
    if (open && open.settings === settings) return open.courier;
    open?.courier.close();
    this.#open.delete(peer);

    const onChange = (): void => this.#options.onChange(peer);
    let courier: Courier;
    if (source) {
      const kind = spec.kubeconfigSecret ? "Secret" : "ConfigMap";
      if (kubeconfig === undefined)
        throw new Error(`there is no ${kind} ${source.namespace}/${source.name} with the key ${key}`);
      courier = new ApiCourier(untrustedConnection(kubeconfig, context), this.#options, onChange, this.#runtime);
    } else {
      if (peer === clusterName) throw new Error(`${peer} is this cluster`);
      if (!streams) throw new Error("this daemon is standalone; name the consumer by a kubeconfig");
      courier = new TreeCourier(() => streams.dial(peer, OFFER_SERVICE), onChange, this.#runtime);
    }
    this.#open.set(peer, { settings: settings ?? "", courier });
    return courier;
  }

  close(peer: string): void {
    this.#files.use(peer, []);
    this.#open.get(peer)?.courier.close();
    this.#open.delete(peer);
  }
}
