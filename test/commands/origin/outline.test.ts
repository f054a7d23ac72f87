import { expect, test } from "vitest";
import { RETRY_ANNOTATION, RUN_ANNOTATION } from "../../../src/api/cluster-controller.ts";
import { outlineOf } from "../../../src/commands/origin/outline.ts";
import { requestDigestOf } from "../../../src/commands/origin/plan.ts";
import { encodeRecord } from "../../../src/commands/origin/record.ts";

const id = "a".repeat(32);
const spec = { clusterSelector: "*", method: "PUT", url: "/a", body: "x".repeat(1_000_000) } as const;
const digest = requestDigestOf(spec);
const record = (attempt) =>
  encodeRecord({ id, name: "a", digest, seq: 7, startedAtMs: 0, selector: "", attempt, batches: [] });

function command({ annotations = {}, generation = 1, complete = "True", metadata = {} }) {
  return {
    metadata: {
      name: "a",
      uid: "u",
      generation,
      annotations: { [RUN_ANNOTATION]: record(0), ...annotations },
      ...metadata,
    },
    spec,
    status: {
      observedGeneration: 1,
      phase: "Failed",
      conditions: [{ type: "Complete", status: complete, lastTransitionTime: "2026-01-01T00:00:00Z" }],
      results: { paris: { state: "Failed", body: "y".repeat(250_000) } },
      run: { id, digest },
    },
  };
}

test("a finished command of over a megabyte is remembered in a few hundred bytes, with its place", () => {
  const outline = outlineOf(command({}));
  expect(outline).toMatchObject({ name: "a", phase: "Failed", seq: 7 });
  expect(JSON.stringify(outline).length).toBeLessThan(300);
});

test.for([
  ["is running", { complete: "False" }],
  ["was edited", { generation: 2 }],
  ["asks for a retry", { annotations: { [RETRY_ANNOTATION]: "1" } }],
  ["has begun a retry whose annotation was taken away", { annotations: { [RUN_ANNOTATION]: record(1) } }],
])("one that %s is kept whole", ([, change]) => {
  expect(outlineOf(command(change)).unfinished).toEqual(command(change));
});
