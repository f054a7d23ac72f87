import { manifestJson } from "../../api/manifests.ts";
import { exactFieldsOf, labelOf, type ObjectRef, refOf } from "../../apply/manifest.ts";
import { entry } from "../../runtime/collections.ts";
import type { ClusterFacts } from "../order.ts";
import { RenderError } from "./errors.ts";
import { fill } from "./fill.ts";
import { identityOf, objectProblem, outlinesOf, readOutlines } from "./identity.ts";
import { placesFor } from "./layouts.ts";
import { deletes } from "./merge.ts";
import { pacer } from "./pace.ts";
import { type Patch, patched, patchesOf, patchProblem } from "./patches.ts";
import { mayHavePlaceholders, type Placeholder, withPlaceholdersEscaped } from "./placeholders.ts";
import { MAX_REVISION_BYTES, MIB, type Revision } from "./revision.ts";

export { RenderError };

/**
 * What one cluster gets, each object as JSON text. Patches come before placeholders, so a value is filled in once,
 * and one that a patch has replaced is not needed. A RenderError does not name the cluster, so that equal ones fold.
 */
export function render(revision: Revision, facts: ClusterFacts): string[] {
  return [...renderEach(revision, facts)];
}

/** The same for a daemon, whose links must be served during the seconds that a large revision takes. */
export async function renderPaced(revision: Revision, facts: ClusterFacts): Promise<string[]> {
  const pace = pacer();
  const rendered: string[] = [];
  await readOutlines(revision);
  for (const json of renderEach(revision, facts)) {
    rendered.push(json);
    await pace(json.length);
  }
  return rendered;
}

/** For what a chart has rendered. It has no placeholders, and a hook may have the name of another object. */
export function patchRendered(rendered: Revision, facts: ClusterFacts): string[] {
  const patches = patchesByPlace(rendered, facts);
  return outlinesOf(rendered).flatMap((written, place) => {
    const [json = "", own] = [rendered.manifests[place], patches.get(place)];
    if (!own) return [json];
    if (own.some(({ body }) => deletes(body))) return [];
    return [renderOne(withPlaceholdersEscaped(json), written, own, facts).json];
  });
}

function* renderEach(revision: Revision, facts: ClusterFacts): Generator<string> {
  if (facts.problem !== undefined) throw new RenderError("BadValue", facts.problem);
  const patches = patchesByPlace(revision, facts);
  const seen = new Map<string, ObjectRef>();
  let bytes = 0;
  const outlines = outlinesOf(revision);
  for (const place of placesFor(revision, facts.variants)) {
    const written = outlines[place];
    if (!written) throw new RenderError("BadValue", "the revision names an object that it lacks");
    const own = patches.get(place) ?? [];
    if (own.some(({ body }) => deletes(body))) continue;
    const { json, ref } = renderOne(revision.manifests[place] ?? "", written, own, facts);
    const identity = identityOf(ref, revision.namespace);
    const twin = seen.get(identity);
    if (twin) throw new RenderError("BadValue", `${labelOf(twin)} and ${labelOf(written)} come out as one object`);
    seen.set(identity, written);
    bytes += Buffer.byteLength(json);
    if (bytes > MAX_REVISION_BYTES) {
      throw new RenderError("TooLarge", `the objects come to more than the limit of ${MAX_REVISION_BYTES / MIB} MiB`);
    }
    yield json;
  }
  if (seen.size === 0 && patches.size > 0) throw new RenderError("BadPatch", "the patches delete every object");
}

function patchesByPlace(revision: Revision, facts: ClusterFacts): Map<number, Patch[]> {
  const byPlace = new Map<number, Patch[]>();
  const variants = revision.variants.filter(({ name }) => facts.variants.includes(name));
  for (const patch of variants.flatMap((variant) => patchesOf(revision, variant))) {
    const problem = patchProblem(patch);
    if (problem) throw new RenderError("BadPatch", problem);
    for (const place of patch.targets) entry(byPlace, place, () => []).push(patch);
  }
  return byPlace;
}

function renderOne(
  json: string,
  written: ObjectRef,
  patches: Patch[],
  facts: ClusterFacts,
): { json: string; ref: ObjectRef } {
  if (patches.length === 0 && !mayHavePlaceholders(json)) return { json, ref: written };
  const label = labelOf(written);
  let object = exactFieldsOf(json);
  for (const patch of patches) object = naming(`${patch.label} fails on ${label}`, () => patched(object, patch.body));
  object = naming(label, () => fill(object, (placeholder) => lookUp(placeholder, facts)));
  const problem = objectProblem(object);
  if (problem) throw new RenderError("BadValue", `${label}, with this cluster's patches and values, ${problem}`);
  return { json: manifestJson(object), ref: refOf(object) };
}

export function lookUp({ from, key }: Placeholder, facts: ClusterFacts): unknown {
  if (from === "name") return facts.name;
  return Object.hasOwn(facts[from], key) ? facts[from][key] : undefined;
}

function naming<T>(subject: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof RenderError ? new RenderError(error.reason, `${subject}: ${error.message}`) : error;
  }
}
