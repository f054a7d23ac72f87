import pLimit from "p-limit";
import type { DaemonOptions } from "../../daemon/options.ts";
import type { Action } from "../../kube/authorization.ts";
import type { KubeClient } from "../../kube/client.ts";
import { entry } from "../../runtime/collections.ts";
import { type Finding, fail, ok, warn } from "./finding.ts";
import { needsOf } from "./rights.ts";

const REVIEWS_AT_ONCE = 16;

/** Whether the client's own user may do this. Any user may ask, and the API server stores nothing. */
export async function may(client: KubeClient, action: Action): Promise<boolean> {
  const { status } = await client.json<{ status?: { allowed?: boolean } }>({
    method: "POST",
    path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    body: {
      apiVersion: "authorization.k8s.io/v1",
      kind: "SelfSubjectAccessReview",
      spec: { resourceAttributes: action },
    },
  });
  return status?.allowed === true;
}

/** One finding for each purpose that lacks a right, and one for all the others. */
export async function checkRights(client: KubeClient, options: DaemonOptions): Promise<Finding[]> {
  if (await may(client, { verb: "*", group: "*", resource: "*" })) return [ok("rights", "the daemon may do anything")];
  const limit = pLimit(REVIEWS_AT_ONCE);
  const findings: Finding[] = [];
  const met: string[] = [];
  for (const { purpose, actions, optional } of needsOf(options)) {
    const answers = await Promise.all(actions.map((action) => limit(() => may(client, action))));
    const denied = actions.filter((_, index) => !answers[index]);
    const message = `for ${purpose}, the daemon may not ${describe(denied)}`;
    if (denied.length === 0) met.push(purpose);
    else if (optional) findings.push(warn("rights", message, "grant that, unless it is withheld on purpose"));
    else findings.push(fail("rights", message, "grant that in a role that is bound to the daemon's user"));
  }
  return met.length > 0 ? [ok("rights", `enough for ${met.join(", ")}`), ...findings] : findings;
}

/** `list/watch pods, nodes; get secrets (a, b) in namespace c` */
function describe(actions: Action[]): string {
  const byType = new Map<string, Action[]>();
  const typeOf = ({ group, resource, subresource }: Action): string =>
    `${resource}${group && `.${group}`}${subresource ? `/${subresource}` : ""}`;
  for (const action of actions) {
    entry(byType, `${typeOf(action)} ${action.namespace} ${action.name === undefined}`, () => []).push(action);
  }
  const targetsByVerbs = new Map<string, string[]>();
  for (const alike of byType.values()) {
    const [first] = alike;
    if (!first) continue;
    const names = [...new Set(alike.flatMap(({ name }) => name ?? []))].join(", ");
    const target = [typeOf(first), names && `(${names})`, first.namespace && `in namespace ${first.namespace}`];
    const verbs = [...new Set(alike.map(({ verb }) => verb))].join("/");
    entry(targetsByVerbs, verbs, () => []).push(target.filter(Boolean).join(" "));
  }
  return [...targetsByVerbs].map(([verbs, targets]) => `${verbs} ${targets.join(", ")}`).join("; ");
}
