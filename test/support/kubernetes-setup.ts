import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findBinaries } from "../../src/playground/binaries.ts";
import { directoriesToAdd, findDeliveryProgram } from "../../src/playground/delivery-programs.ts";
import { PROGRAMS } from "../../src/playground/releases.ts";
import { NEEDED_PROGRAMS } from "../../src/runtime/program-needs.ts";
import { Lender } from "./lender.ts";

export default async function setUp(project) {
  const { signal } = new AbortController();
  const options = { env: process.env, say: console.error, signal };
  const binaries: Record<string, string> = await findBinaries(PROGRAMS, options);
  for (const name of NEEDED_PROGRAMS) binaries[name] = await findDeliveryProgram(name, options);
  project.provide(
    "programDirectories",
    directoriesToAdd(
      NEEDED_PROGRAMS.map((name) => binaries[name]),
      process.env,
    ),
  );
  project.provide("binaries", binaries);

  const dir = await mkdtemp(join(tmpdir(), "cc-lent-"));
  const lender = new Lender(binaries, dir);
  project.provide("lender", await lender.listen());
  return async () => {
    await lender.close();
    await rm(dir, { recursive: true, force: true, maxRetries: 5 });
  };
}
