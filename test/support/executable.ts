import { fileURLToPath } from "node:url";
import { inject } from "vitest";

export const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

/** The path of bin/clustercontroller, or of that of $TEST_RELEASE. Throws if this test run could not build its bundle. */
export function executable(): string {
  const released = inject("releasedExecutable");
  if (released) return released;
  const failure = inject("buildFailure");
  if (failure) throw new Error(failure);
  return `${CHECKOUT}bin/clustercontroller`;
}
