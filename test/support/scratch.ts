import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { inject } from "vitest";

/** A new, empty directory that is deleted when the test run ends. */
export function scratchDir(name = "dir"): string {
  return mkdtempSync(join(inject("scratch"), `${name}-`));
}
