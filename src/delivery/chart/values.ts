/** Helm's values, as documents of JSON that still have their placeholders. */
import { manifestJson } from "../../api/manifests.ts";
import { hasUnsafeInteger } from "../../apply/manifest.ts";
import { isRecord } from "../../runtime/parse.ts";
import { overlay, type Values } from "../revision/cluster-values.ts";
import { InvalidSource, RenderError } from "../revision/errors.ts";
import { trialFill } from "../revision/fill.ts";
import { MIB, withSortedKeys } from "../revision/revision.ts";
import { documentsIn } from "./files.ts";

export const DEFAULT_VALUES_KEY = "values.yaml";
/** Helm keeps the values in the release, which is one Secret. */
export const MAX_VALUES_FILE_BYTES = MIB;

/** As `helm --values` reads a file. */
export function parseHelmValues(bytes: Uint8Array, where: string): Values {
  if (bytes.length > MAX_VALUES_FILE_BYTES) {
    throw new InvalidSource(`${where} is over the limit of ${MAX_VALUES_FILE_BYTES / MIB} MiB for values`, "TooLarge");
  }
  const documents = documentsIn(bytes, where).filter((document) => document !== null);
  if (!documents.every(isRecord)) throw new InvalidSource(`${where} must hold a map, such as "replicas: 2"`);
  return documents.reduce(overlay, {});
}

/** Neither a comment nor the order of the keys makes a new revision. */
export function valuesDocument(values: Values, where: string): string {
  const json = manifestJson(withSortedKeys(values));
  if (hasUnsafeInteger(json)) {
    throw new InvalidSource(`${where} has an integer beyond 2^53, which Helm would round; put it in quotes`);
  }
  try {
    trialFill({ values });
  } catch (error) {
    throw error instanceof RenderError ? new InvalidSource(`${where} is wrong: ${error.message}`) : error;
  }
  return json;
}
