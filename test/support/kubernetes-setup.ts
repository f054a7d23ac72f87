import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { findBinaries } from "../../src/playground/binaries.ts";
import { PROGRAMS } from "../../src/playground/releases.ts";
import { Lender } from "./lender.ts";

export default async function setUp(project) {
  const { signal } = new AbortController();
  const binaries = await findBinaries(PROGRAMS, { env: process.env, say: console.error, signal });
  project.provide("binaries", binaries);

  const dir = await mkdtemp(join(tmpdir(), "cc-lent-"));
  const lender = new Lender(binaries, dir);
  project.provide("lender", await lender.listen());
  return async () => {
    await lender.close();
    await rm(dir, { recursive: true, force: true, maxRetries: 5 });
  };
}
