import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import * as z from "zod";
import { crdOf, SCHEMA_REVISION } from "../../src/api/crd.ts";
import { KINDS } from "../../src/api/kinds.ts";
import { run } from "../../src/playground/child.ts";
// The generator runs Helm.
import "../support/binaries.ts";
import { scratchDir } from "../support/scratch.ts";

const generate = (...args) => run([process.execPath, "--import", "tsx", "hack/generate.ts", ...args]);

function* undescribed(schema, path) {
  for (const [name, field] of Object.entries(schema.properties ?? {})) {
    if (!field.description) yield `${path}.${name}`;
    yield* undescribed(field.items ?? field.additionalProperties ?? field, `${path}.${name}`);
  }
}

test.each(KINDS)("every field of $kind has a description", (kind) => {
  const { openAPIV3Schema } = crdOf(kind).spec.versions[0].schema;
  // The API server describes these three itself.
  expect([...undescribed(openAPIV3Schema, "")]).toEqual([".apiVersion", ".kind", ".metadata"]);
});

test("a schema that Kubernetes cannot express is refused, with the field's name", () => {
  const schema = z.object({ spec: z.object({ size: z.union([z.string(), z.boolean()]) }) });
  expect(() => crdOf({ ...KINDS[0], schema })).toThrow("Cluster.spec.size");
});

test("crds/, the plain manifest and docs/reference/ are what the source generates", async () => {
  expect(await generate("--check")).toMatchObject({ code: 0, stderr: "" });
});

test("a changed CRD needs a higher revision, and then stale and leftover files are put right", async () => {
  const dir = scratchDir("crds");
  cpSync("crds", dir, { recursive: true });
  const file = join(dir, "clusters.clustercontroller.io.yaml");
  const current = readFileSync(file, "utf8");
  const older = current.replace("name: Phase", "name: State");

  writeFileSync(file, older);
  expect(await generate("--dir", dir)).toMatchObject({ code: 1, stderr: expect.stringContaining("SCHEMA_REVISION") });

  writeFileSync(file, older.replace(/revision: "\d+"/, `revision: "${SCHEMA_REVISION - 1}"`));
  writeFileSync(join(dir, "gone.yaml"), "");
  expect(await generate("--dir", dir, "--check")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/clusters\..* is stale, gone.yaml is left over/),
  });

  await generate("--dir", dir);
  expect(readFileSync(file, "utf8")).toBe(current);
  expect(readdirSync(dir)).toEqual(readdirSync("crds"));
});
