import { GROUP } from "../api/kind.ts";
import { clusterRoleBindings, clusterRoles, groupBinding, type PolicyRule } from "../api/rbac.ts";
import { AnswerCache } from "../kube/answer-cache.ts";
import { type Action, reviewAccess } from "../kube/authorization.ts";
import type { KubeClient } from "../kube/client.ts";
import { ensureObject } from "../kube/ensure.ts";
import { sleep } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Runtime } from "../runtime/runtime.ts";

/** They lie outside `fleet:`, so no group of a user's own can turn into one of them. */
export const ACCESS_GROUPS = {
  admin: "clustercontroller:gateway:admin",
  view: "clustercontroller:gateway:view",
} as const;
type Level = keyof typeof ACCESS_GROUPS;

export const READER = "clustercontroller:gateway:reader";
const CHECK_EVERY_MS = 30_000;
const RETRY_AFTER_MS = 5000;
const TIMEOUT_MS = 5000;
const EFFECT = { polls: 40, pollMs: 25 };

const read = (apiGroups: string[], resources: string[]): PolicyRule => ({
  apiGroups,
  resources,
  verbs: ["get", "list", "watch"],
});

/** The built-in `view` lacks nodes, and is empty where no controller manager aggregates it. */
const READER_RULES = [
  read(
    [""],
    [
      ...["configmaps", "endpoints", "events", "limitranges", "namespaces", "nodes", "persistentvolumeclaims"],
      ...["persistentvolumes", "pods", "pods/log", "pods/status", "podtemplates", "replicationcontrollers"],
      ...["resourcequotas", "serviceaccounts", "services"],
    ],
  ),
  read(
    [
      ...["apps", "autoscaling", "batch", "policy", "apiextensions.k8s.io", "apiregistration.k8s.io"],
      ...["coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "metrics.k8s.io", "networking.k8s.io"],
      ...["node.k8s.io", "scheduling.k8s.io", "storage.k8s.io"],
    ],
    ["*"],
  ),
  read([GROUP], ["clusters"]),
];

/** What each level may surely do once its bindings hold. */
const PROOFS: Record<Level, Action> = {
  admin: { verb: "*", group: "*", resource: "*" },
  view: { verb: "list", group: "", resource: "nodes" },
};

/** Gives `admin` and `view` their meaning in this cluster. Nothing is bound until someone comes with that verb. */
export class Bindings {
  readonly #client: KubeClient;
  readonly #runtime: Runtime;
  readonly #warn: Warn;
  readonly #problems: AnswerCache<string | undefined>;

  constructor(client: KubeClient, runtime: Runtime) {
    this.#client = client;
    this.#runtime = runtime;
    this.#warn = quietWarnings(runtime.log, runtime.clock);
    this.#problems = new AnswerCache(runtime.clock, (problem) => (problem ? RETRY_AFTER_MS : CHECK_EVERY_MS));
  }

  /** Creates or repairs a level's bindings. If it cannot, it says why: an administrator may have bound the group. */
  ensure(level: Level): Promise<string | undefined> {
    return this.#problems.get(level, async () => {
      try {
        if (await this.#write(level)) await this.#untilEffective(level);
        return undefined;
      } catch (error) {
        const [cause] = messageOf(error).split("\n", 1);
        this.#warn({ group: ACCESS_GROUPS[level], cause }, "cannot bind a group of the gateway's users");
        return `the daemon cannot bind the group ${ACCESS_GROUPS[level]}, so ${level} may give no rights here: ${cause}`;
      }
    });
  }

  async #write(level: Level): Promise<boolean> {
    const group = ACCESS_GROUPS[level];
    const bounds = { timeoutMs: TIMEOUT_MS };
    const bind = (name: string, role: string): Promise<boolean> =>
      ensureObject(
        this.#client.resource(clusterRoleBindings).within(bounds),
        groupBinding(name, group, "ClusterRole", role),
      );
    if (level === "admin") return bind(group, "cluster-admin");
    const reader = { metadata: { name: READER }, rules: READER_RULES };
    const written = [
      await bind(group, "view"),
      await ensureObject(this.#client.resource(clusterRoles).within(bounds), reader),
      await bind(READER, READER),
    ];
    return written.includes(true);
  }

  /** The API server authorises from a cache, which lags a moment behind the write. */
  async #untilEffective(level: Level): Promise<void> {
    const { clock, signal } = this.#runtime;
    const member = { username: READER, groups: [ACCESS_GROUPS[level]] };
    for (let poll = 0; poll < EFFECT.polls; poll++) {
      if (await reviewAccess(this.#client, member, PROOFS[level]).catch(() => true)) return;
      await sleep(clock, EFFECT.pollMs, signal);
    }
  }
}
