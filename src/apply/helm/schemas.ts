/** Helm follows a reference in `values.schema.json` to any file or URL, and has no setting against that. */
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { filesOf, isSchemaFile } from "./archive.ts";
import { ChartError } from "./ports.ts";

const REFERENCES = new Set(["$ref", "$dynamicRef", "$recursiveRef", "$schema"]);
/** A place in the same file, a name that Helm does not look up, or a draft that is built into it. */
const LOADS_NOTHING =
  /^(#|$|urn:|https?:\/\/json-schema\.org\/(draft-0[467]\/|draft\/(2019-09|2020-12)\/)?schema(#|$))/;

export async function refuseOutsideReferences(archive: Uint8Array): Promise<void> {
  for (const { path, bytes } of await filesOf(archive, isSchemaFile)) {
    const text = new TextDecoder().decode(bytes);
    const schema = text === "" ? true : jsonOrUndefined(text);
    const outside = outsideReferenceIn(schema);
    if (schema !== undefined && outside === undefined) continue;
    const problem = outside
      ? `refers to ${JSON.stringify(outside.slice(0, 200))}, and nothing outside that file is read; copy what it needs into it`
      : "is not JSON";
    throw new ChartError("InvalidChart", `${path.slice(0, 200)} ${problem}`, { isLasting: true });
  }
}

function outsideReferenceIn(schema: unknown): string | undefined {
  const pending = [schema];
  while (pending.length > 0) {
    const value = pending.pop();
    for (const [key, child] of Array.isArray(value) || isRecord(value) ? Object.entries(value) : []) {
      if (REFERENCES.has(key) && typeof child === "string" && !LOADS_NOTHING.test(child)) return child;
      pending.push(child);
    }
  }
  return undefined;
}
