import { isDeepStrictEqual } from "node:util";
import { type Fields, metadataOf } from "./manifest.ts";

/** Not by resourceVersion, which a dry run leaves as it is, and a controller's write of the status does not. */
export function isSameObject(before: Fields, after: Fields): boolean {
  const [first, second] = [before, after].map((object) => ({
    ...object,
    status: null,
    metadata: { ...metadataOf(object), resourceVersion: null, managedFields: null },
  }));
  return isDeepStrictEqual(first, second);
}
