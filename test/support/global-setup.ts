import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { releasedExecutable } from "../../hack/released.ts";
import { run } from "../../src/playground/child.ts";

export default async function setUp(project) {
  const build = async () => {
    const { code, stderr } = await run([process.execPath, join(project.config.root, "hack/build.mjs")]);
    // A broken bundle fails the tests that run it, and no others.
    project.provide("buildFailure", code === 0 ? "" : `the build failed:\n${stderr}`);
  };
  const release = process.env.TEST_RELEASE;
  project.provide("releasedExecutable", release ? await releasedExecutable(release) : "");
  await build();
  project.onTestsRerun(build);

  const scratch = await mkdtemp(join(tmpdir(), "cc-test-"));
  project.provide("scratch", scratch);
  return () => rm(scratch, { recursive: true, force: true, maxRetries: 5 });
}
