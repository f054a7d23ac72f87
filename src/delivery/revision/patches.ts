import jsonPatch, { type Operation } from "fast-json-patch";
import * as z from "zod";
import type { Variant } from "../../api/delivery-spec.ts";
import { manifestJson } from "../../api/manifests.ts";
import type { Fields } from "../../apply/manifest.ts";
import { isRecord } from "../../runtime/parse.ts";
import { RenderError } from "./errors.ts";
import { outlinesOf } from "./identity.ts";
import { merge } from "./merge.ts";
import { MAX_OBJECT_BYTES, MIB, type Revision } from "./revision.ts";

export interface Patch {
  /** Names its variant and target. */
  label: string;
  body: unknown;
  /** The places, among the revision's manifests, of those that it is for. */
  targets: number[];
}

const pointer = z.string().regex(/^(\/|$)/);
const operationSchema = z.union([
  z.object({ op: z.enum(["add", "replace", "test"]), path: pointer, value: z.json() }),
  z.object({ op: z.enum(["move", "copy"]), path: pointer, from: pointer }),
  z.object({ op: z.literal("remove"), path: pointer }),
]);

/** A target names objects as the source has them, so whether it matches is the same for every cluster. */
export function patchesOf(revision: Revision, variant: Variant): Patch[] {
  return (variant.patches ?? []).map(({ target: { kind, name, namespace }, patch }, index) => {
    const target = [kind, name, namespace && `in ${namespace}`].filter(Boolean).join(" ");
    const targets: number[] = [];
    outlinesOf(revision).forEach((object, place) => {
      if (object.kind !== kind || (name && object.name !== name)) return;
      if (!namespace || (object.namespace ?? revision.namespace) === namespace) targets.push(place);
    });
    return { label: `patch ${index + 1} of the variant ${variant.name} (for ${target})`, body: patch, targets };
  });
}

/** What is wrong with it in any cluster. */
export function patchProblem(patch: Patch): string | undefined {
  return patch.targets.length === 0 ? `${patch.label} matches no object` : formProblem(patch);
}

/** All that can be told before a chart is rendered. */
export function formProblem({ label, body }: Patch): string | undefined {
  if (isRecord(body)) return undefined;
  if (!Array.isArray(body)) return `${label} must be an object to merge, or a list that is a JSON patch`;
  const bad = body.findIndex((operation) => !operationSchema.safeParse(operation).success);
  if (bad < 0) return undefined;
  return `${label} is a list, so operation ${bad + 1} needs an op, a path that begins with /, and its value or from`;
}

/** It may change the object that it is given. */
export function patched(object: Fields, body: unknown): Fields {
  if (isRecord(body)) return merge(object, structuredClone(body));
  return (structuredClone(body) as Operation[]).reduce(operate, object);
}

function operate(object: Fields, operation: Operation, index: number): Fields {
  const which = `operation ${index + 1} (${operation.op} ${operation.path.slice(0, 200)})`;
  let result: unknown;
  try {
    result = jsonPatch.applyOperation(object, operation, true).newDocument;
  } catch {
    // The library's message has the whole object, which may be a Secret.
    throw new RenderError("BadPatch", `${which} ${operation.op === "test" ? "does not hold" : "finds no such place"}`);
  }
  if (!isRecord(result)) throw new RenderError("BadPatch", `${which} leaves no object`);
  // Each copy can double the object.
  if (operation.op === "copy" && manifestJson(result).length > MAX_OBJECT_BYTES) {
    throw new RenderError("TooLarge", `${which} takes it over the limit of ${MAX_OBJECT_BYTES / MIB} MiB`);
  }
  return result;
}
