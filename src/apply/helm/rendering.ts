/** What a chart comes to in this cluster: as Helm would install it, or as it has. */
import { keyOf } from "../converge/keys.ts";
import { fieldsOf, manifestProblem, refOf } from "../manifest.ts";
import { filesOf, isCrdFile } from "./archive.ts";
import { attempting } from "./attempts.ts";
import { runHelm } from "./command.ts";
import { objectsIn } from "./documents.ts";
import type { Content } from "./history.ts";
import { asApplied, digestOfObject, nameOf, patchedObjects } from "./objects.ts";
import { ChartError, type ChartGoal, type ReleaseName, type ReleaseRequest } from "./ports.ts";
import { refuseOutsideReferences } from "./schemas.ts";
import type { Site } from "./site.ts";

/** Each object as JSON text. Hooks are not among them. */
export interface Rendering {
  /** From `crds/`, of the chart and of the dependencies that are enabled. */
  crds: string[];
  templates: string[];
}

/**
 * Renders with the cluster's capabilities and `lookup`, and writes nothing. Helm is not given the objects back, since
 * it would refuse a kind whose CRD is yet to be applied. So all that it prints is from `crds/`.
 */
export async function rehearse(
  site: Site,
  request: ReleaseRequest,
  fingerprint: string,
  isUpgrade: boolean,
): Promise<Rendering> {
  const { chart, book, signal, timeoutSeconds } = request;
  const release = nameOf(chart);
  return attempting(site, { id: `rehearse-${fingerprint}`, book, signal }, async () => {
    await refuseOutsideReferences(chart.archive);
    let templates: string[] = [];
    const printed = await runHelm(site, {
      command: ["template", "--dry-run=server", "--include-crds", `--is-upgrade=${isUpgrade}`],
      ...{ release, chart, timeoutSeconds, signal },
      async postRender(rendered) {
        templates = asApplied(await patchedObjects(rendered, chart), release);
        return NOTHING;
      },
    });
    const crds = (await objectsIn(printed)).filter((json) => fieldsOf(json).kind !== "Nothing");
    const problem = crds.map((json) => manifestProblem(fieldsOf(json))).find(Boolean);
    if (problem) throw new ChartError("InvalidChart", `an object in crds/ ${problem}`, { isLasting: true });
    return { crds: distinct(crds, templates), templates };
  });
}

/** Helm takes no empty answer, and does not look a hook's kind up until it runs it. */
const NOTHING = "apiVersion: v1\nkind: Nothing\nmetadata:\n  name: nothing\n  annotations:\n    helm.sh/hook: test\n";

export async function storedTemplates({ manifest }: Content, release: ReleaseName): Promise<string[]> {
  return asApplied(await objectsIn(manifest), release);
}

/** Those of a chart's `crds/` that a rehearsal found, read again with no Helm. */
export async function storedCrds({ archive }: ChartGoal, digests: readonly string[]): Promise<string[]> {
  const byDigest = new Map<string, string>();
  for (const { bytes } of digests.length > 0 ? await filesOf(archive, isCrdFile) : []) {
    // That of a dependency which is not enabled may be anything.
    const objects = await objectsIn(new TextDecoder().decode(bytes)).catch(() => []);
    for (const json of objects) byDigest.set(digestOfObject(json), json);
  }
  return digests.map((digest) => {
    const json = byDigest.get(digest);
    if (json === undefined) throw new ChartError("InvalidChart", "an object that Helm found in crds/ is not there");
    return json;
  });
}

/** Dependencies often bring the same CRD. As with Helm the first counts, unless a template has it too. */
function distinct(crds: readonly string[], templates: readonly string[]): string[] {
  const keyIn = (json: string): string => keyOf({ ...refOf(fieldsOf(json)), namespace: undefined });
  const seen = new Set(templates.map(keyIn));
  return crds.filter((json) => !seen.has(keyIn(json)) && seen.add(keyIn(json)));
}
