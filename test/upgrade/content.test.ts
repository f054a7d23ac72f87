import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { configMap, deliver } from "../delivery/support.ts";
import { sharedFleet } from "../support/fleet.ts";

const fleet = sharedFleet({
  eu: { release: "0.1.0" },
  paris: { parent: "eu", controlPlane: {} },
});

test("a revision of many parts crosses a relay of 0.1.0", async () => {
  const noise = randomBytes(600_000).toString("base64");
  const delivery = await deliver(fleet, "noise", "paris", [configMap("noise", { noise })]);
  await delivery.until({ phase: "Ready" });
  expect((await delivery.configMapIn("paris", "noise")).data.noise === noise).toBe(true);
  expect((await fleet.cluster("paris")).status.parent).toBe("eu");
});
