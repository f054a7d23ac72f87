/** Fills in the placeholders of an object. What is put in is never read again, so a value cannot add a placeholder. */
import type { Fields } from "../../apply/manifest.ts";
import { entry } from "../../runtime/collections.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { RenderError } from "./errors.ts";
import { isBuiltIn } from "./identity.ts";
import { mayHavePlaceholders, PLACEHOLDER_FORMS, type Placeholder, partsOf } from "./placeholders.ts";
import { MAX_OBJECT_BYTES, MIB } from "./revision.ts";

/** Undefined for what is not set. */
export type LookUp = (placeholder: Placeholder) => unknown;
type Path = readonly (string | number)[];

const TEXT_MAPS: ReadonlySet<unknown> = new Set(["data", "stringData", "nodeSelector", "matchLabels"]);
const TEXT_LISTS: ReadonlySet<unknown> = new Set(["args", "command", "values"]);
const TEXT_FIELDS: ReadonlySet<unknown> = new Set(["name", "namespace", "image"]);
const NAME_AND_VALUE_LISTS: ReadonlySet<unknown> = new Set(["env", "tolerations", "httpHeaders", "sysctls"]);

export function fill(object: Fields, lookUp: LookUp): Fields {
  let addedChars = 0;

  const resolve = (placeholder: Placeholder, path: Path, isTyped: boolean): unknown => {
    const { from, key, fallback } = placeholder;
    const found = lookUp(placeholder) ?? undefined;
    // As in a shell, the default stands in for empty text too.
    if (fallback !== undefined && (found ?? "") === "") return isTyped ? typedDefault(fallback) : fallback;
    if (found === undefined) {
      const what = from === "labels" ? "label" : "value";
      throw new RenderError("MissingValue", `${shown(path)} needs the ${what} ${key}, which this cluster lacks`);
    }
    const text = typeof found === "string" ? found : JSON.stringify(found);
    addedChars += text.length;
    if (addedChars > MAX_OBJECT_BYTES) {
      throw new RenderError("TooLarge", `its values take it over the limit of ${MAX_OBJECT_BYTES / MIB} MiB`);
    }
    return isTyped ? found : text;
  };

  const fillText = (text: string, path: Path, mayBeTyped: boolean): unknown => {
    if (!mayHavePlaceholders(text)) return text;
    const parts = partsOf(text);
    if (!parts) throw new RenderError("BadValue", `${shown(path)} has a malformed placeholder; ${PLACEHOLDER_FORMS}`);
    const [only] = parts;
    if (mayBeTyped && parts.length === 1 && typeof only === "object" && only.from === "values") {
      return resolve(only, path, !takesOnlyText(object, path));
    }
    return parts.map((part) => (typeof part === "string" ? part : resolve(part, path, false))).join("");
  };

  const walk = (value: unknown, path: Path): unknown => {
    if (typeof value === "string") return fillText(value, path, true);
    if (Array.isArray(value)) return value.map((item, index) => walk(item, [...path, index]));
    if (!isRecord(value)) return value;
    const fields = new Map<unknown, unknown>();
    for (const [written, field] of Object.entries(value)) {
      const inner = [...path, written];
      const key = fillText(written, inner, false);
      if (fields.has(key)) throw new RenderError("BadValue", `two keys of ${shown(path)} come out the same`);
      fields.set(key, walk(field, inner));
    }
    return Object.fromEntries(fields);
  };

  return walk(object, []) as Fields;
}

/** With a different number for each placeholder, which suits a name, a key and a step alike. */
export function trialFill(object: Fields): Fields {
  const numbers = new Map<string, string>();
  return fill(object, ({ from, key }) => entry(numbers, `${from}.${key}`, () => String(7001 + numbers.size)));
}

/** Where Kubernetes would refuse anything else, so that a port of 8080 can go in an environment variable. */
function takesOnlyText(object: Fields, path: Path): boolean {
  const [last, parent, grandparent] = [path.at(-1), path.at(-2), path.at(-3)];
  if (grandparent === "metadata" && (parent === "labels" || parent === "annotations")) return true;
  if (parent === "metadata" && TEXT_FIELDS.has(last)) return true;
  if (!isBuiltIn(object)) return false;
  if (typeof last === "number") return TEXT_LISTS.has(parent);
  if (object.kind === "Service" && parent === "selector") return true;
  return TEXT_MAPS.has(parent) || TEXT_FIELDS.has(last) || (last === "value" && NAME_AND_VALUE_LISTS.has(grandparent));
}

/** `2`, `true` and `[]` are what they look like, and `"2"` is text. So is `1.10`, which a number would change. */
function typedDefault(text: string): unknown {
  const value = jsonOrUndefined(text);
  return value !== undefined && JSON.stringify(value) === text ? value : text;
}

function shown(path: Path): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${step.slice(0, 100)}`));
  return steps.join("").slice(1, 300) || "the object";
}
