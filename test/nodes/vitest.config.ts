import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import common from "../../vitest.config.ts";

export default defineConfig({
  root: fileURLToPath(new URL("../..", import.meta.url)),
  test: {
    ...common.test,
    include: ["test/nodes/**/*.test.ts"],
    exclude: [],
    // The files take turns on the same two clusters.
    maxWorkers: 1,
  },
});
