/** Where a member's way with a chart differs from its way with manifests. */
import type { Ownership, Remainder } from "../../apply/converge/ports.ts";
import { ChartError, type ChartGoal, type Release, type ReleaseRequest } from "../../apply/helm/ports.ts";
import { type ChartRevision, chartGoalFor, isChart } from "../chart/goal.ts";
import type { RunOrder } from "../order.ts";
import { RenderError } from "../revision/errors.ts";
import type { Revision } from "../revision/revision.ts";
import { type Bundle, bundleOf } from "./bundle.ts";
import type { Context } from "./context.ts";
import type { MemberPorts } from "./ports.ts";

export type Setting = Pick<ReleaseRequest, "owner" | "book" | "signal" | "onKeys">;
type Terms = Pick<RunOrder, "cluster" | "ignore" | "health" | "timeoutSeconds">;

/** Throws RenderError, or for a chart ChartError too. */
export async function anyBundleOf(
  revision: Revision,
  order: RunOrder,
  ports: MemberPorts,
  setting: Setting,
): Promise<Bundle> {
  if (isChart(revision)) return chartBundleOf(await releaseOf(revision, order, ports, setting));
  const bundle = await bundleOf(revision, order, ports.converger);
  const { book } = setting;
  if (book.release.names.length === 0) return bundle;
  // These manifests take a chart's place.
  return {
    ...bundle,
    async weigh(ownership) {
      const { surplus } = await bundle.converge(ownership, { writes: "none" });
      return { pruned: surplus, had: ownership.inventory.entries.length };
    },
    async shed(ownership, how) {
      const remainder = await ports.charts.dissolve(ownership, book);
      return remainder.failures.length > 0 ? remainder : bundle.shed(ownership, how);
    },
  };
}

export function releaseOf(
  revision: ChartRevision,
  terms: Terms,
  { charts }: MemberPorts,
  setting: Setting,
): Promise<Release> {
  const { cluster, ignore, health, timeoutSeconds } = terms;
  return charts.open({
    ...setting,
    chart: withChartErrors(chartGoalFor(revision, cluster)),
    ignore,
    health,
    timeoutSeconds,
  });
}

/** Gives up all that a delivery has, its releases too. */
export function endOf({ ports, record }: Context, ownership: Ownership, how: "Keep" | "Remove"): Promise<Remainder> {
  if (record.release.names.length === 0) return ports.converger.shed(undefined, ownership, how);
  return ports.charts.end(ownership, record, how);
}

function chartBundleOf(release: Release): Bundle {
  return {
    get chars() {
      return release.chars;
    },
    keys: async () => release.keys(),
    converge: (ownership, options) => release.converge(ownership, options),
    shed: (ownership, how) => release.shed(ownership, how),
    weigh: (ownership) => release.weigh(ownership),
    survey: (ownership, only) => release.survey(ownership, only),
  };
}

/** What a chart renders depends on the cluster, so a patch that fails now may hold later. */
function withChartErrors(goal: ChartGoal): ChartGoal {
  const { patches } = goal;
  if (!patches) return goal;
  const apply = (manifests: readonly string[]): string[] => {
    try {
      return patches.apply(manifests);
    } catch (error) {
      throw error instanceof RenderError ? new ChartError(error.reason, error.message) : error;
    }
  };
  return { ...goal, patches: { ...patches, apply } };
}
