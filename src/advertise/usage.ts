import * as z from "zod";
import { quantitySchema, type ResourceList } from "../api/resources.ts";
import { type Amounts, addTo, amountsOf, asScheduled, resourceListOf } from "../kube/amounts.ts";
import type { KubeClient } from "../kube/client.ts";
import { isNotFound } from "../kube/errors.ts";
import { messageOf } from "../runtime/errors.ts";
import { parseValue } from "../runtime/parse.ts";

const TIMEOUT_MS = 10_000;
/** Usage never stands still. It is news for the root once it has moved by a twentieth of what is allocatable. */
const NEWSWORTHY_SHARE = 20n;

const measure = quantitySchema.refine((value) => !String(value).startsWith("-"), "must not be negative");

/** Whatever else an adapter measures is left out, so that it cannot swell the report. */
const usageSchema = z.object({ cpu: measure.default("0"), memory: measure.default("0") });

const nodeMetricsSchema = z.object({
  items: z.array(z.object({ metadata: z.object({ name: z.string() }), usage: usageSchema })).nullable(),
});

/** What the nodes use, or why that is not known. */
export interface Usage {
  used: ResourceList | undefined;
  reason: string;
  message: string;
}

/** Never throws: the other figures must go on without this one. */
export async function readUsage(client: KubeClient, counts: (node: string) => boolean): Promise<Usage> {
  try {
    const answer = await client.json({
      method: "GET",
      path: "/apis/metrics.k8s.io/v1beta1/nodes",
      timeoutMs: TIMEOUT_MS,
    });
    const items = parseValue(nodeMetricsSchema, answer, "its answer").items?.filter(({ metadata }) =>
      counts(metadata.name),
    );
    if (!items?.length)
      return { used: undefined, reason: "NoSamples", message: "metrics.k8s.io has measured no ready node yet" };
    const total: Amounts = new Map();
    for (const { usage } of items) addTo(total, amountsOf(usage));
    const used = { cpu: "0", memory: "0", ...resourceListOf(asScheduled(total)) };
    return { used, reason: "Measured", message: `measured on ${items.length} node(s)` };
  } catch (error) {
    if (isNotFound(error))
      return {
        used: undefined,
        reason: "NotInstalled",
        message: "metrics.k8s.io is not served; install metrics-server",
      };
    return {
      used: undefined,
      reason: "Failing",
      message: `metrics.k8s.io is failing: ${messageOf(error).slice(0, 300)}`,
    };
  }
}

export function isNewsworthy(
  used: ResourceList | undefined,
  reported: ResourceList | undefined,
  allocatable: Amounts,
): boolean {
  if (!used || !reported) return used !== reported;
  const moved = addTo(amountsOf(used), amountsOf(reported), -1n);
  return [...moved].some(
    ([name, nanos]) => (nanos < 0n ? -nanos : nanos) * NEWSWORTHY_SHARE > (allocatable.get(name) ?? 0n),
  );
}
