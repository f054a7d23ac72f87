import { defineConfig } from "vitest/config";
import { KUBERNETES_SETUP, runSettings, suiteSettings } from "./test/support/config.ts";

// A program that a unit test starts could find Kubernetes by itself. It fails on this version, and prints it.
const NO_KUBERNETES = "none in the unit suite; import test/support/binaries.ts to leave that suite";

export default defineConfig({
  test: {
    ...runSettings,
    projects: [
      { test: { ...suiteSettings("kubernetes"), globalSetup: [KUBERNETES_SETUP] } },
      { test: { ...suiteSettings("unit"), env: { CLUSTERCONTROLLER_KUBERNETES_VERSION: NO_KUBERNETES } } },
    ],
  },
});
