import { crdOf } from "../../src/api/crd.ts";
import type { Kind } from "../../src/api/kind.ts";
import { KINDS } from "../../src/api/kinds.ts";
import { code, page, table, text } from "./markdown.ts";

/** What this page shows of a CRD's schema. */
interface Schema {
  description?: string;
  type?: string;
  format?: string;
  enum?: string[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema;
  "x-kubernetes-int-or-string"?: boolean;
  "x-kubernetes-validations"?: { message: string }[];
}

interface Field {
  path: string;
  schema: Schema;
  isRequired: boolean;
}

const INTRODUCTION = `\`kubectl explain ccs.spec\` prints the same, and [crds/](../../crds) has each pattern and bound. In a field's path, \`[]\`
stands for each item of a list, and \`*\` for each value of a map. \`conditions\` have Kubernetes' standard fields.`;

export function kindsPage(): string {
  const index = KINDS.map((kind) => [
    `[${kind.kind}](#${kind.kind.toLowerCase()})`,
    (kind.shortNames ?? []).map(code).join(", "),
    text(schemaOf(kind).description ?? ""),
  ]);
  return page("Kinds", "src/api", [
    INTRODUCTION,
    table(["Kind", "Short name", "Is"], index),
    ...KINDS.flatMap(sectionOf),
  ]);
}

function schemaOf(kind: Kind): Schema {
  const [{ schema }] = crdOf(kind).spec.versions as [{ schema: { openAPIV3Schema: Schema } }];
  return schema.openAPIV3Schema;
}

function sectionOf(kind: Kind): string[] {
  const root = schemaOf(kind);
  // Only apiVersion, kind and metadata have no description.
  const fields = [...fieldsOf(root, "")].filter(({ schema }) => schema.description);
  const rows = fields.map(({ path, schema, isRequired }) => [
    code(path),
    typeOf(schema) + (isRequired ? " (required)" : ""),
    text(schema.description ?? ""),
  ]);
  const rules = [{ path: kind.kind, schema: root }, ...fields].flatMap(({ path, schema }) =>
    (schema["x-kubernetes-validations"] ?? []).map(({ message }) => `- ${code(path)}: ${text(message)}.`),
  );
  return [
    `## ${kind.kind}`,
    `${code(kind.apiVersion)}, ${kind.namespaced ? "namespaced" : "cluster-scoped"}.`,
    table(["Field", "Type", "Meaning"], rows),
    ...(rules.length > 0 ? ["The API server enforces these rules:", rules.join("\n")] : []),
  ];
}

function* fieldsOf(parent: Schema, parentPath: string): Generator<Field> {
  if (parent.items) yield* fieldsOf(parent.items, `${parentPath}[]`);
  if (parent.additionalProperties) yield* fieldsOf(parent.additionalProperties, `${parentPath}.*`);
  for (const [name, schema] of Object.entries(parent.properties ?? {})) {
    const path = parentPath ? `${parentPath}.${name}` : name;
    yield { path, schema, isRequired: parent.required?.includes(name) ?? false };
    if (name !== "conditions") yield* fieldsOf(schema, path);
  }
}

function typeOf(schema: Schema): string {
  if (schema.enum) return `one of ${schema.enum.map(code).join(", ")}`;
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  if (schema["x-kubernetes-int-or-string"]) return "integer or string";
  return schema.format === "date-time" ? "time" : (schema.type ?? "object");
}
