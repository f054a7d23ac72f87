import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));

/** Top to bottom, as in docs/architecture.md. */
const ROWS = [
  ["cli"],
  ["dashboard", "playground"],
  ["daemon", "views"],
  ["commands", "gateway", "advertise", "peering", "offload"],
  ["apply", "messaging"],
  ["tree"],
  ["tunnel"],
  ["identity"],
  ["state"],
  ["kube"],
  ["api"],
  ["runtime"],
];

const folderOf = (file) => file.split("/")[0];
const rowOf = (file) => ROWS.findIndex((row) => row.includes(folderOf(file)));

test("a folder imports only from the rows below its own", () => {
  const files = readdirSync(SOURCE, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
  const imports = files.flatMap((file) =>
    [...readFileSync(join(SOURCE, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.tsx?)"/g)].map(([, path]) => [
      file,
      relative(SOURCE, join(SOURCE, dirname(file), path)),
    ]),
  );
  expect(imports.length).toBeGreaterThan(files.length);
  expect(files.filter((file) => rowOf(file) < 0)).toEqual([]);
  expect(imports.filter(([from, to]) => folderOf(from) !== folderOf(to) && rowOf(to) <= rowOf(from))).toEqual([]);
});
