import { RELEASES, releasedExecutable } from "../../hack/released.ts";

/** A first build can take longer than a test may. */
export default async function setUp() {
  for (const version of Object.keys(RELEASES)) await releasedExecutable(version);
}
