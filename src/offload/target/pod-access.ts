import { bindingTo, roleBindings, roles, userSubject } from "../../api/rbac.ts";
import type { KubeClient } from "../../kube/client.ts";
import { keyOf } from "../../kube/informer.ts";
import { KeptObjects, type Wanted } from "../../kube/kept-objects.ts";
import { WorkQueue } from "../../kube/queue.ts";
import { digestOf } from "../../runtime/digest.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Delegates } from "./delegates.ts";

/** Pods that start together share a write. It is over before their containers run. */
const GATHER_MS = 200;
/** Each write holds every name. Unless a longer list is written less often, a burst of pods costs the square of its size. */
const REST_PER_NAME_MS = 2;

/** Lets each source read the logs of its own delegates, and exec in them. RBAC can say that only by listing their names. */
export function grantPodAccess(client: KubeClient, delegates: Delegates, runtime: Runtime): void {
  const { clock } = runtime;
  const restsUntilMs = new Map<string, number>();
  const reconcile = async (owner: string): Promise<void> => {
    await Promise.all([delegates.cache.whenSynced(), delegates.pods.whenSynced()]);
    const slash = owner.indexOf("/");
    const [namespace, user] = [owner.slice(0, slash), owner.slice(slash + 1)];
    const names = delegates.cache
      .values()
      .filter(({ metadata, spec }) => metadata.namespace === namespace && spec.user === user && !spec.local)
      // A delegate may have the name of a pod that is not its own.
      .filter((delegate) =>
        delegates.pods.get(keyOf(delegate))?.metadata.ownerReferences?.some(({ uid }) => uid === delegate.metadata.uid),
      )
      .map(({ metadata }) => metadata.name);
    if (names.length > 0) restsUntilMs.set(owner, clock.monotonicMs() + names.length * REST_PER_NAME_MS);
    else restsUntilMs.delete(owner);
    // A rule with no names would be for every pod.
    await kept.keep(owner, names.length > 0 ? accessTo(namespace, user, names.sort()) : []);
  };
  const queue = new WorkQueue({ ...runtime, name: "pod-access", concurrency: 4, reconcile });
  const onChange = (owner: string): void =>
    queue.addAfter(owner, Math.max(GATHER_MS, (restsUntilMs.get(owner) ?? 0) - clock.monotonicMs()));
  const kept = new KeptObjects({ client, purpose: "pod-access", resources: [roles, roleBindings], onChange }, runtime);
  delegates.cache.onChange((_key, current, previous) => {
    const delegate = current ?? previous;
    if (delegate && current?.metadata.uid !== previous?.metadata.uid)
      onChange(`${delegate.metadata.namespace}/${delegate.spec.user}`);
  });
  delegates.pods.onChange((key, current, previous) => {
    const delegate = delegates.cache.get(key);
    if (delegate && current?.metadata.uid !== previous?.metadata.uid)
      onChange(`${delegate.metadata.namespace}/${delegate.spec.user}`);
  });
}

function accessTo(namespace: string, user: string, resourceNames: string[]): Wanted[] {
  const metadata = { namespace, name: `clustercontroller:delegates:${digestOf(user).slice(0, 16)}` };
  const resources = ["pods/log", "pods/exec", "pods/attach", "pods/portforward"];
  return [
    {
      resource: roles,
      object: { metadata, rules: [{ apiGroups: [""], resources, resourceNames, verbs: ["get", "create"] }] },
    },
    { resource: roleBindings, object: { metadata, ...bindingTo("Role", metadata.name, [userSubject(user)]) } },
  ];
}
