import { type DelegateEvent, type DelegatePod, MAX_EVENT_LENGTH, MAX_EVENTS } from "../../api/delegate-pod.ts";
import type { KubeObject, Resource } from "../../api/meta.ts";
import type { Pod } from "../../api/workloads.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer, keyOf } from "../../kube/informer.ts";
import { Scope } from "../../kube/scope.ts";
import { entry, removeFrom } from "../../runtime/collections.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** Those of a container's start come together, and share a write. */
const GATHER_MS = 1000;
/** A kubelet repeats what still holds more often than this, and a source says nothing twice within it. */
const SHOWN_FOR_MS = 10 * 60_000;
/** The source tells of scheduling itself, from the pod's status. */
const FIELD_SELECTOR = "involvedObject.kind=Pod,reason!=Scheduled,reason!=FailedScheduling";

interface CoreEvent extends KubeObject, Partial<DelegateEvent> {
  involvedObject: { name?: string; uid?: string };
  lastTimestamp?: string | null;
  series?: { lastObservedTime?: string };
}

const events: Resource<CoreEvent> = { apiVersion: "v1", kind: "Event", plural: "events", namespaced: true };

interface Kept extends DelegateEvent {
  podKey: string;
  podUid: string | undefined;
  /** It sorts as they first happened. */
  order: string;
  lastAtMs: number;
}

interface Followed {
  cache: Informer<CoreEvent, Kept>;
  scope: Scope;
  podKeys: Set<string>;
  byPod: Map<string, Set<string>>;
}

/** The recent Events of delegates. It follows a namespace only while that has one. */
export class PodEvents {
  readonly #client: KubeClient;
  readonly #again: (podKey: string, delayMs: number) => void;
  readonly #runtime: Runtime;
  readonly #namespaces = new Map<string, Followed>();

  constructor(
    client: KubeClient,
    pods: Informer<Pod>,
    again: (podKey: string, delayMs: number) => void,
    runtime: Runtime,
  ) {
    this.#client = client;
    this.#again = again;
    this.#runtime = runtime;
    pods.onChange((key, current) => {
      const namespace = key.slice(0, key.indexOf("/"));
      // Until it has a node, a pod has no Events but the scheduler's.
      if (current?.spec.nodeName) entry(this.#namespaces, namespace, () => this.#follow(namespace)).podKeys.add(key);
      const followed = this.#namespaces.get(namespace);
      if (current || !followed?.podKeys.delete(key) || followed.podKeys.size > 0) return;
      followed.scope.abort();
      this.#namespaces.delete(namespace);
    });
  }

  /** Oldest first, and warnings in preference to the rest. The pod gets another turn when one of them is too old. */
  of(pod: Pod, { status }: DelegatePod): DelegateEvent[] {
    const { namespace = "", uid } = pod.metadata;
    const followed = this.#namespaces.get(namespace);
    if (!followed) return [];
    if (!followed.cache.synced) return status?.events?.filter(({ reason }) => reason !== "NotEdited") ?? [];
    const sinceMs = this.#runtime.clock.wallMs() - SHOWN_FOR_MS;
    const isWarning = ({ type }: Kept): number => Number(type !== "Normal");
    const shown = [...(followed.byPod.get(keyOf(pod)) ?? [])]
      .flatMap((key) => followed.cache.get(key) ?? [])
      .filter(({ podUid, lastAtMs }) => podUid === uid && lastAtMs > sinceMs)
      .sort((a, b) => isWarning(a) - isWarning(b) || a.lastAtMs - b.lastAtMs)
      .slice(-MAX_EVENTS)
      .sort((a, b) => (a.order < b.order ? -1 : 1));
    if (shown.length > 0)
      this.#again(keyOf(pod), Math.min(SHOWN_FOR_MS, ...shown.map(({ lastAtMs }) => lastAtMs - sinceMs)));
    return shown;
  }

  #follow(namespace: string): Followed {
    const scope = new Scope(this.#runtime.signal);
    const cache = new Informer(this.#client.resource(events, namespace), {
      ...this.#runtime,
      // They are for people. Without the right to read them, pods run all the same.
      troubles: undefined,
      signal: scope.signal,
      fieldSelector: FIELD_SELECTOR,
      keep,
    });
    const followed: Followed = { cache, scope, podKeys: new Set(), byPod: new Map() };
    cache.onChange((key, current, previous) => {
      if (previous) removeFrom(followed.byPod, previous.podKey, key);
      if (!current) return;
      entry(followed.byPod, current.podKey, () => new Set()).add(key);
      if (followed.podKeys.has(current.podKey)) this.#again(current.podKey, GATHER_MS);
    });
    return followed;
  }
}

function keep({ metadata, involvedObject, type, reason, message, lastTimestamp, series }: CoreEvent): Kept {
  const times = [metadata.creationTimestamp, lastTimestamp, series?.lastObservedTime];
  return {
    type: type ?? "Normal",
    reason: reason ?? "",
    // With room for the longer names that it has here.
    message: (message ?? "").slice(0, 2 * MAX_EVENT_LENGTH),
    podKey: `${metadata.namespace}/${involvedObject.name}`,
    podUid: involvedObject.uid,
    order: `${metadata.creationTimestamp}/${metadata.name}`,
    lastAtMs: Math.max(...times.map((time) => Date.parse(time ?? "") || 0)),
  };
}
