import type { Container, Pod } from "../api/workloads.ts";
import { type Amounts, addTo, amountsOf, asScheduled, raiseTo } from "./amounts.ts";
import { UNIT } from "./quantity.ts";

/**
 * What a pod takes of its node, by the rule of `PodRequests` in k8s.io/component-helpers 1.34, and one of its `pods`.
 * The pod must come from an API server, which is what turns a lone limit into a request.
 */
export function podRequests(pod: Pod): Amounts {
  const { containers, initContainers = [], resources, overhead } = pod.spec;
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

  for (const [name, nanos] of amountsOf(resources?.requests)) {
    if (name === "cpu" || name === "memory" || name.startsWith("hugepages-")) total.set(name, nanos);
  }
  return asScheduled(addTo(total, amountsOf(overhead))).set("pods", UNIT);
}

/** While a container is resized in place it takes the larger of the two sizes, unless the new one can never fit. */
function resizedRequests({ status }: Pod, { name, resources }: Container): Amounts {
  const wanted = amountsOf(resources?.requests);
  const actual = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])].find(
    (container) => container.name === name,
  );
  if (!actual?.resources) return wanted;
  const held = raiseTo(amountsOf(actual.resources.requests), amountsOf(actual.allocatedResources));
  const isInfeasible =
    status?.resize === "Infeasible" ||
    status?.conditions?.some(({ type, reason }) => type === "PodResizePending" && reason === "Infeasible");
  return isInfeasible ? held : raiseTo(held, wanted);
}
