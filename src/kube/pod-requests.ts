import type { Container, ContainerStatus, Pod } from "../api/workloads.ts";
import { type Amounts, addTo, amountsOf, asScheduled, raiseTo } from "./amounts.ts";
import { UNIT } from "./quantity.ts";

type Held = Pick<ContainerStatus, "resources" | "allocatedResources">;

/**
 * What a pod takes of its node, by the rule of `PodRequests` in k8s.io/component-helpers 1.35, and one of its `pods`.
 * The pod must come from an API server, which is what turns a lone limit into a request.
 */
export function podRequests(pod: Pod): Amounts {
  const { containers, initContainers = [], overhead } = pod.spec;
  const total: Amounts = new Map();
  for (const container of containers) addTo(total, resizedRequests(pod, container));

  // An init container runs beside the sidecars that came before it. Sidecars then run on beside the rest.
  const sidecars: Amounts = new Map();
  const startUp: Amounts = new Map();
  for (const container of initContainers) {
    if (container.restartPolicy === "Always") addTo(sidecars, resizedRequests(pod, container));
    else raiseTo(startUp, addTo(amountsOf(container.resources?.requests), sidecars));
  }
  raiseTo(addTo(total, sidecars), startUp);

  for (const [name, nanos] of podLevelRequests(pod)) {
    if (name === "cpu" || name === "memory" || name.startsWith("hugepages-")) total.set(name, nanos);
  }
  return asScheduled(addTo(total, amountsOf(overhead))).set("pods", UNIT);
}

/** A pod's status has totals even if only its containers ask for anything, so they count only for what the pod names. */
function podLevelRequests({ spec, status }: Pod): Amounts {
  const wanted = amountsOf(spec.resources?.requests);
  if (wanted.size === 0) return wanted;
  const taken = duringResize(wanted, status as Held | undefined, status);
  return new Map([...wanted.keys()].map((name) => [name, taken.get(name) ?? 0n]));
}

function resizedRequests({ status }: Pod, { name, resources }: Container): Amounts {
  const actual = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])].find(
    (container) => container.name === name,
  );
  return duringResize(amountsOf(resources?.requests), actual, status);
}

/** What is resized in place takes the larger of the two sizes, unless the new one can never fit. */
function duringResize(wanted: Amounts, actual: Held | undefined, status: Pod["status"]): Amounts {
  if (!actual?.resources) return wanted;
  const held = raiseTo(amountsOf(actual.resources.requests), amountsOf(actual.allocatedResources));
  const isInfeasible =
    status?.resize === "Infeasible" ||
    status?.conditions?.some(({ type, reason }) => type === "PodResizePending" && reason === "Infeasible");
  return isInfeasible ? held : raiseTo(held, wanted);
}
