import { inject } from "vitest";

/** The paths of etcd, Kubernetes' programs, helm, git, ssh and kustomize. To import this takes a test file out of the unit suite. */
export function binaries() {
  const found = inject("binaries");
  if (found) return found;
  throw new Error("the unit suite has no Kubernetes; import test/support/binaries.ts statically to leave that suite");
}
