import { expect, test } from "vitest";
import { subtreeSums } from "../../src/advertise/subtree-sums.ts";
import { treeLines } from "../../src/cli/tree-view.ts";
import { memberOf } from "../../src/views/member.ts";
import { briefResources } from "../../src/views/resources.ts";

const member = (path, available, status = {}) =>
  memberOf({
    metadata: { name: path.split("/").at(-1) },
    status: { path, phase: "Online", resources: available && { available }, ...status },
  });
const fleet = [
  member("root"),
  member("root/eu", { cpu: "8", memory: "32Gi" }, { phase: "Offline" }),
  member("root/eu/paris", { cpu: "1501m", memory: "1536Mi" }, { parent: "us" }),
  member("root/us", { cpu: "4", memory: "16Gi" }),
  member("root/us/austin", { cpu: "24", memory: "96Gi", gpu: "0" }),
  member("root/us/kiosk"),
];

test.for([
  ["root", 3, 1, { cpu: "29501m", memory: "116224Mi", gpu: "0" }],
  ["eu", 1, 1, { cpu: "1501m", memory: "1536Mi" }],
  ["us", 2, 0, { cpu: "28", memory: "112Gi", gpu: "0" }],
])("the sum of %s is exact, follows homes, and leaves the offline out", ([name, counted, stale, available]) => {
  const sum = subtreeSums(fleet).get(name);
  expect([sum.counted, sum.stale, sum.resources.available]).toEqual([counted, stale, available]);
});

test("sums stay exact beyond what a float holds", () => {
  const large = [member("root", { memory: "8Pi" }), member("root/a", { memory: "1" })];
  expect(subtreeSums(large).get("root").resources.available).toEqual({ memory: "9007199254740993" });
});

test("homes that form a loop count each cluster once", () => {
  const loop = [member("root/b/a", { cpu: "1" }), member("root/a/b", { cpu: "2" })];
  expect([...subtreeSums(loop).values()].map((sum) => sum.resources.available.cpu)).toEqual(["3", "3"]);
});

test.for([
  [{ cpu: "0", memory: "0" }, "0 cpu, 0Gi"],
  [{ cpu: "1m", memory: "1023Ki" }, "0.001 cpu, 1023Ki"],
  [{ cpu: "3999m", memory: "16777215Ki", pods: "9" }, "3.99 cpu, 15.9Gi"],
  [{ cpu: "12345678m", memory: "1536Gi", gpu: "8" }, "12345 cpu, 1.5Ti, 8 gpu"],
  [{ cpu: 2, memory: "1G", "amd.com/gpu": "1" }, "2 cpu, 953Mi, 1 amd.com/gpu"],
])("%j is rounded down to %s", ([list, text]) => {
  expect(briefResources(list)).toBe(text);
});

test("the tree shows what is free in each cluster, and in each subtree", () => {
  expect(treeLines(fleet, 0)).toEqual([
    "CLUSTER          STATE     FREE                  SUBTREE FREE             NOTES",
    "root             Online                          29.5 cpu, 113Gi, 0 gpu",
    "├── eu           Offline   8 cpu, 32Gi (stale)   1.5 cpu, 1.5Gi",
    "│   └── paris    Online    1.5 cpu, 1.5Gi                                 adopted by us",
    "└── us           Online    4 cpu, 16Gi           28 cpu, 112Gi, 0 gpu",
    "    ├── austin   Online    24 cpu, 96Gi, 0 gpu",
    "    └── kiosk    Online",
  ]);
});

test("a selector's preview shows and sums only the selected", () => {
  expect(treeLines(fleet, 0, new Set(["eu", "austin"]))).toEqual([
    "CLUSTER          SELECTED   STATE     FREE                  SUBTREE FREE",
    "root             -          Online                          24 cpu, 96Gi, 0 gpu",
    "├── eu           yes        Offline   8 cpu, 32Gi (stale)",
    "└── us           -          Online                          24 cpu, 96Gi, 0 gpu",
    "    └── austin   yes        Online    24 cpu, 96Gi, 0 gpu",
  ]);
});
