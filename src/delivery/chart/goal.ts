/** A chart's revision made one cluster's own. */
import { gzipSync } from "node:zlib";
import { manifestJson } from "../../api/manifests.ts";
import type { ChartGoal } from "../../apply/helm/ports.ts";
import { fieldsOf } from "../../apply/manifest.ts";
import type { ClusterFacts } from "../order.ts";
import { chosenBy } from "../revision/chart-choice.ts";
import { RenderError } from "../revision/errors.ts";
import { fill } from "../revision/fill.ts";
import { lookUp, patchRendered } from "../revision/render.ts";
import { type ChartContent, type Revision, withSortedKeys } from "../revision/revision.ts";

export type ChartRevision = Revision & { chart: ChartContent };

export function isChart(revision: Revision): revision is ChartRevision {
  return revision.chart !== undefined;
}

/** Throws RenderError. */
export function chartGoalFor(revision: ChartRevision, facts: ClusterFacts): ChartGoal {
  if (facts.problem !== undefined) throw new RenderError("BadValue", facts.problem);
  const { chart, namespace } = revision;
  const variants = revision.variants.filter(({ name }) => facts.variants.includes(name));
  const { edition, documents, missing } = chosenBy(chart, variants);
  if (!edition || missing !== undefined) {
    throw new RenderError("MissingValue", `there is no values file ${missing} of ${edition?.name} ${edition?.version}`);
  }
  const values = documents.map((json) => {
    return manifestJson(fill({ values: fieldsOf(json) }, (placeholder) => lookUp(placeholder, facts)).values);
  });
  const patches = variants.flatMap((variant) => variant.patches ?? []);
  return {
    releaseName: chart.releaseName,
    namespace,
    // It goes no further than this machine.
    archive: gzipSync(edition.tar, { level: 0 }),
    values,
    patches:
      patches.length > 0
        ? {
            fingerprint: JSON.stringify(withSortedKeys({ patches, facts })),
            apply: (manifests) => patchRendered({ ...revision, manifests: [...manifests], chart: undefined }, facts),
          }
        : undefined,
  };
}
