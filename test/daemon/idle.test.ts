import { expect, test } from "vitest";
import { apiWrites } from "../../hack/bench/api-writes.ts";
import { advertisements, OWN_ADVERTISEMENT } from "../../src/api/advertisement.ts";
import { leases } from "../../src/api/lease.ts";
import { soleLeaseName } from "../../src/kube/presence.ts";
import { mutatingWebhooks, WEBHOOK_NAME } from "../../src/offload/endpoint/webhook.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";
import { eventually } from "../support/eventually.ts";

const SPEED = 200;
const SHORTEST_CHORE_MS = 30_000;
const LONGEST_CHORE_MS = 60_000;

let skippedMs = 0;
/** Chores come round at once, and each finds a later time of day. Time-outs and heartbeats keep their pace. */
const clock: Clock = {
  ...systemClock,
  wallMs: () => Date.now() + skippedMs,
  after(delayMs, callback) {
    if (delayMs < SHORTEST_CHORE_MS || delayMs > LONGEST_CHORE_MS) return systemClock.after(delayMs, callback);
    return systemClock.after(delayMs / SPEED, () => {
      skippedMs += 1000;
      callback();
    });
  },
};
const fleet = embeddedFleet({ root: { clock, flags: { gatewayListen: "127.0.0.1:0", offloadListen: "127.0.0.1:0" } } });
const webhook = () => fleet.client.resource(mutatingWebhooks).get(WEBHOOK_NAME);

/** `apiWrites` counts no Lease. The API server's own is in kube-system. */
async function otherLeases() {
  const { items } = await fleet.client.json({ method: "GET", path: `/apis/${leases.apiVersion}/leases` });
  return items.filter(
    ({ metadata }) => metadata.namespace !== "kube-system" && metadata.name !== soleLeaseName("root"),
  );
}

test("an idle root with all modules writes nothing to its API but its Lease", async () => {
  await eventually(async () => {
    expect((await fleet.client.resource(advertisements).get(OWN_ADVERTISEMENT))?.status?.published).toBe(true);
    expect(await webhook()).toBeDefined();
  });
  // The start's last writes may still be under way, but a chore that writes would spoil every try.
  await eventually(async () => {
    const before = await apiWrites(fleet.client);
    const leasesBefore = await otherLeases();
    const untilMs = skippedMs + 20_000;
    await eventually(() => expect(skippedMs).toBeGreaterThan(untilMs));
    expect(await apiWrites(fleet.client)).toBe(before);
    expect(await otherLeases()).toEqual(leasesBefore);
  });
});

test("it still mends its webhook, when that is edited or deleted", async () => {
  const objects = fleet.client.resource(mutatingWebhooks);
  await eventually(() =>
    objects.patch(WEBHOOK_NAME, [{ op: "replace", path: "/webhooks/0/failurePolicy", value: "Ignore" }]),
  );
  await expect.poll(webhook).toMatchObject({ webhooks: [{ failurePolicy: "Fail" }] });
  await objects.delete(WEBHOOK_NAME);
  await expect.poll(webhook).toBeDefined();
});
