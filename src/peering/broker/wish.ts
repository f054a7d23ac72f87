import type { Reservation } from "../../api/peering.ts";
import { GPU } from "../../api/resources.ts";
import { compileSelector, type Selector } from "../../api/selector.ts";
import { type Amounts, addTo } from "../../kube/amounts.ts";
import { parseQuantity } from "../../kube/quantity.ts";
import { parseDuration } from "../../runtime/duration.ts";
import type { Wish } from "./allocation.ts";

const MIN_DURATION_MS = 1000;
const MAX_DURATION_MS = 3650 * 86_400_000;

/** What a Reservation asks for. Throws if it cannot be read. */
export function wishOf({ metadata: { name }, spec }: Reservation): Wish & { selector: Selector } {
  const { requester, priority = 0, clusterSelector = "*", clusterLabelSelector } = spec;
  const resources: Amounts = new Map();
  for (const [key, quantity] of Object.entries(spec.requestedResources)) {
    // Not amountsOf, which would leave out what it cannot read, and so book less than was asked.
    const { nanos } = parseQuantity(quantity);
    if (nanos < 0n) throw new Error(`requestedResources asks for a negative amount of ${key}`);
    addTo(resources, new Map([[key === GPU ? "gpu" : key, nanos]]));
  }
  if (resources.size === 0) throw new Error("requestedResources asks for nothing");
  const durationMs = spec.duration === undefined ? undefined : parseDuration(spec.duration);
  if (durationMs !== undefined && (durationMs < MIN_DURATION_MS || durationMs > MAX_DURATION_MS))
    throw new Error("duration must be between 1s and 3650d");
  const selector = compileSelector({ clusterSelector, clusterLabelSelector });
  return {
    name,
    requester,
    priority,
    resources,
    durationMs,
    selector,
    allows: (provider) => selector.matches(provider),
  };
}
