/** Objects as a person may see them in a diff. */
import { isDeepStrictEqual } from "node:util";
import { manifestJson } from "../../api/manifests.ts";
import { isRecord } from "../../runtime/parse.ts";
import { LAST_APPLIED } from "../last-applied.ts";
import { type Fields, fieldsOf, metadataOf, recordOf } from "../manifest.ts";
import { holdsSecret } from "../secret.ts";
import { unmarked } from "./marks.ts";
import type { Difference } from "./ports.ts";

const MASK = "***";

export function shown(before: Fields | undefined, after: Fields | undefined): Pick<Difference, "before" | "after"> {
  const [was, is] = [before, after].map((object) => object && tidy(object));
  return {
    ...(was && { before: recordOf(masked(was, is, "before", false)) }),
    ...(is && { after: recordOf(masked(is, was, "after", false)) }),
  };
}

function tidy({ status: _, ...object }: Fields): Fields {
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, ...metadata } = metadataOf(object);
  const { [LAST_APPLIED]: _copy, ...annotations } = unmarked(metadata.annotations);
  const ifAny = (map: Fields): Fields | undefined => (Object.keys(map).length > 0 ? map : undefined);
  const maps = { labels: ifAny(unmarked(metadata.labels)), annotations: ifAny(annotations) };
  return fieldsOf(manifestJson({ ...object, metadata: { ...metadata, ...maps } }));
}

/** Also a Secret inside another object, or inside a string. A mask tells only whether the value changes. */
function masked(value: unknown, other: unknown, side: string, isSecret: boolean): unknown {
  if (isRecord(value)) {
    const fields = Object.entries(value).map(([name, field]) => {
      const holdsValues = value.kind === "Secret" && (name === "data" || name === "stringData");
      return [name, masked(field, recordOf(other)[name], side, isSecret || holdsValues)];
    });
    return Object.fromEntries(fields);
  }
  if (Array.isArray(value)) {
    return value.map((item, index) => masked(item, Array.isArray(other) ? other[index] : undefined, side, isSecret));
  }
  if (!isSecret && !(typeof value === "string" && holdsSecret(value))) return value;
  return other === undefined || isDeepStrictEqual(value, other) ? MASK : `${MASK} (${side})`;
}
