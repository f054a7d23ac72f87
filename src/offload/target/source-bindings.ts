import { condition } from "../../api/meta.ts";
import { bindingTo, clusterRoleBindings, roleBindings, userSubject } from "../../api/rbac.ts";
import { type ClusterSource, clusterSources, type Source, serviceAccountOf, sources } from "../../api/source.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isConflict } from "../../kube/errors.ts";
import { KeptObjects, type Wanted } from "../../kube/kept-objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { writeStatus } from "../../kube/status.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { SOURCE_ROLE, SUMMARY_VIEWER_ROLE } from "./policies.ts";
import { SourceAccounts } from "./source-accounts.ts";
import type { SourceIndex } from "./source-index.ts";

/** Service accounts are not watched, so one that was deleted comes back within this long. */
const RESYNC_MS = 60_000;

type AnySource = Source | ClusterSource;

/** Keeps each Source's service account and bindings. The key is `namespace/name`, or for a ClusterSource its name. */
export class SourceBindings {
  readonly #client: KubeClient;
  readonly #index: SourceIndex;
  readonly #runtime: Runtime;
  readonly #queue: WorkQueue;
  readonly #kept: KeptObjects;
  readonly #accounts: SourceAccounts;

  constructor(client: KubeClient, index: SourceIndex, runtime: Runtime) {
    this.#client = client;
    this.#index = index;
    this.#runtime = runtime;
    this.#accounts = new SourceAccounts(client, runtime);
    this.#queue = new WorkQueue({
      ...runtime,
      name: "sources",
      concurrency: 4,
      reconcile: (key) => this.#reconcile(key),
    });
    const onChange = (key: string): void => this.#queue.add(key);
    this.#kept = new KeptObjects(
      { client, purpose: "source", resources: [roleBindings, clusterRoleBindings], writesAtOnce: true, onChange },
      runtime,
    );
    for (const cache of [index.sources, index.clusterSources]) {
      cache.onChange(onChange);
      cache.keys().forEach(onChange);
    }
  }

  async #reconcile(key: string): Promise<void> {
    await this.#index.whenSynced();
    const source = key.includes("/") ? this.#index.sources.get(key) : this.#index.clusterSources.get(key);
    if (!source || source.metadata.deletionTimestamp) {
      // The bindings go last, since after a restart they are what leads here.
      try {
        await this.#accounts.remove(key);
      } finally {
        await this.#kept.keep(key, []);
      }
      return;
    }
    try {
      await this.#kept.keep(key, bindingsOf(source));
      await this.#ensureAccount(key, source);
    } catch (error) {
      if (!isConflict(error)) await this.#show(source, "False", "CannotBind", messageOf(error));
      throw error;
    }
    await this.#show(source, "True", "Bound", "its roles are bound");
  }

  async #ensureAccount(key: string, source: AnySource): Promise<void> {
    const account = serviceAccountOf(source);
    if (!account) return;
    this.#queue.addAfter(key, RESYNC_MS);
    await this.#accounts.ensure(source, account);
  }

  async #show(source: AnySource, holds: "True" | "False", reason: string, message: string): Promise<void> {
    const next = { type: "Ready", status: holds, reason, message, observedGeneration: source.metadata.generation };
    const status = {
      conditions: [condition(source.status?.conditions, next, timestamp(this.#runtime.clock.wallMs()))],
    };
    if (source.metadata.namespace === undefined) {
      await writeStatus(this.#client.resource(clusterSources), this.#index.clusterSources, source, status);
    } else {
      await writeStatus(this.#client.resource(sources), this.#index.sources, source, status);
    }
  }
}

function bindingsOf(source: AnySource): Wanted[] {
  const { name, namespace } = source.metadata;
  const account = serviceAccountOf(source);
  const { userName } = source.spec;
  const subjects = [
    ...(userName ? [userSubject(userName)] : []),
    ...(account ? [{ kind: "ServiceAccount", ...account }] : []),
  ];
  const suffix = namespace === undefined ? name : `${namespace}:${name}`;
  return [
    {
      resource: namespace === undefined ? clusterRoleBindings : roleBindings,
      object: {
        metadata: { name: `${SOURCE_ROLE}:${name}`, namespace },
        ...bindingTo("ClusterRole", SOURCE_ROLE, subjects),
      },
    },
    {
      resource: clusterRoleBindings,
      object: {
        metadata: { name: `${SUMMARY_VIEWER_ROLE}:${suffix}` },
        ...bindingTo("ClusterRole", SUMMARY_VIEWER_ROLE, subjects),
      },
    },
  ];
}
