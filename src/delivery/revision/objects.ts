/** The objects of a source, each checked, and with the place where its author will find it. */
import { type Manifest, ManifestError, manifestJson, parseNumberedManifests } from "../../api/manifests.ts";
import { hasUnsafeInteger, labelOf, type ObjectRef, refOf } from "../../apply/manifest.ts";
import { plainLines } from "../../runtime/text.ts";
import { InvalidSource, RenderError } from "./errors.ts";
import { trialFill } from "./fill.ts";
import { identityOf, objectProblem } from "./identity.ts";
import { pacer } from "./pace.ts";
import { piecesOf } from "./pieces.ts";
import { mayHavePlaceholders } from "./placeholders.ts";
import { MAX_OBJECT_BYTES, MAX_OBJECTS, MAX_REVISION_BYTES, MIB, withSortedKeys } from "./revision.ts";

/** Of a source's text once it is unpacked. With its indentation and comments, it is longer than the JSON. */
export const MAX_SOURCE_BYTES = 128 * MIB;
/** Of what must be parsed at one go. The items of a List count one by one. */
const MAX_DOCUMENT_CHARS = 8 * MIB;

export interface SourceFile {
  path: string;
  text: string;
}

export interface Placed {
  manifest: Manifest;
  /** Such as `shop/web.yaml, line 12`. */
  place: string;
}

export interface SourceObject {
  json: string;
  place: string;
}

export function* objectsInFiles(files: readonly SourceFile[]): Generator<Placed> {
  for (const { path, text } of files) {
    for (const piece of piecesOf(plainLines(text))) {
      const placeOf = (line: number): string => `${path}, line ${piece.linesBefore + line}`;
      if (piece.text.length > MAX_DOCUMENT_CHARS) {
        const problem = `this document is over the limit of ${MAX_DOCUMENT_CHARS / MIB} MiB; put --- between objects`;
        throw new InvalidSource(`${placeOf(1)}: ${problem}`, "TooLarge");
      }
      yield* objectsIn(piece.text, placeOf);
    }
  }
}

export function* objectsInSpec(manifests: readonly unknown[]): Generator<Placed> {
  for (const [index, manifest] of manifests.entries()) {
    const [json, place] = [JSON.stringify(manifest), `spec.source.manifests[${index}]`];
    if (hasUnsafeInteger(json)) {
      throw new InvalidSource(`${place} has an integer beyond 2^53, which would lose digits here; use secretRef`);
    }
    yield* objectsIn(json, () => place);
  }
}

export function objectsIn(text: string, placeOf: (line: number) => string): Placed[] {
  try {
    return parseNumberedManifests(text, "").map(({ manifest, line }) => ({ manifest, place: placeOf(line) }));
  } catch (error) {
    throw error instanceof ManifestError ? new InvalidSource(`${placeOf(error.line)}: ${error.problem}`) : error;
  }
}

/** One fault refuses them all, and so does having none. `namespace` is for objects that name none. */
export async function checkObjects(
  found: Iterable<Placed>,
  { namespace, source, signal }: { namespace: string; source: string; signal?: AbortSignal | undefined },
): Promise<SourceObject[]> {
  const objects = new Map<string, SourceObject>();
  const pace = pacer(signal);
  let totalBytes = 0;
  for (const { manifest, place } of found) {
    const json = manifestJson(withSortedKeys(manifest));
    const ref = refOf(manifest);
    const refuse = (problem: string, reason?: "TooLarge"): never => {
      throw new InvalidSource(`${place}: ${shown(ref)} ${problem}`, reason);
    };
    const bytes = Buffer.byteLength(json);
    totalBytes += bytes;
    if (bytes > MAX_OBJECT_BYTES)
      refuse(`is over the limit of ${MAX_OBJECT_BYTES / MIB} MiB for an object`, "TooLarge");
    if (totalBytes > MAX_REVISION_BYTES) {
      refuse(`takes the revision over the limit of ${MAX_REVISION_BYTES / MIB} MiB`, "TooLarge");
    }
    if (objects.size === MAX_OBJECTS) refuse(`takes the revision over the limit of ${MAX_OBJECTS} objects`, "TooLarge");
    const problem = mayHavePlaceholders(json) ? templateProblem(manifest) : objectProblem(manifest);
    if (problem) refuse(problem);
    const identity = identityOf(ref, namespace);
    const twin = objects.get(identity);
    if (twin) refuse(`is there twice; the first is at ${twin.place}`);
    objects.set(identity, { json, place });
    await pace(json.length);
  }
  if (objects.size === 0) throw new InvalidSource(`there is no object in ${source}`, "EmptySource");
  return [...objects.values()];
}

/** What no values could put right. Placeholders cannot stand for a kind, or for what guards against removal. */
function templateProblem(manifest: Manifest): string | undefined {
  try {
    return objectProblem(trialFill(manifest));
  } catch (error) {
    if (error instanceof RenderError) return `is wrong: ${error.message}`;
    throw error;
  }
}

function shown(ref: ObjectRef): string {
  return labelOf(ref)
    .slice(0, 400)
    .replace(/\p{Cc}/gu, "?");
}
