import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // These need Chromium, root to run real kubelets, or git's history to build a release.
    exclude: ["test/browser/**", "test/nodes/**", "test/upgrade/**"],
    globalSetup: "test/support/global-setup.ts",
    // Each file may start API servers and daemons of its own, but much of its time goes to waiting.
    maxWorkers: 4,
    // Every file loads these anew, and each is hundreds of modules unless it is bundled.
    deps: {
      optimizer: {
        ssr: { enabled: true, include: ["@kubernetes/client-node/dist/config.js", "@peculiar/x509", "yaml", "zod"] },
      },
    },
    // Time-outs only end a test that hangs. They are long so that a busy machine fails nothing.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
  },
});
