import { expect, test } from "vitest";
import { apiWrites } from "../../hack/bench/api-writes.ts";
import { advertisements, OWN_ADVERTISEMENT } from "../../src/api/advertisement.ts";
import { leases } from "../../src/api/lease.ts";
import { soleLeaseName } from "../../src/kube/presence.ts";
import { mutatingWebhooks, WEBHOOK_NAME } from "../../src/offload/endpoint/webhook.ts";
import { type Clock, systemClock } from "../../src/runtime/clock.ts";
import { embeddedFleet } from "../support/embedded-fleet.ts";
import { eventually } from "../support/eventually.ts";

const SHORTEST_CHORE_MS = 30_000;
const LONGEST_CHORE_MS = 60_000;

let skippedMs = 0;
/** The timers that are as long as a chore's. A request's time-out is one too. */
const timers = new Set<() => void>();
const clock: Clock = {
  ...systemClock,
  wallMs: () => Date.now() + skippedMs,
  after(delayMs, callback) {
    if (delayMs < SHORTEST_CHORE_MS || delayMs > LONGEST_CHORE_MS) return systemClock.after(delayMs, callback);
    const fire = () => {
      cancel();
      callback();
    };
    const stop = systemClock.after(delayMs, fire);
    const cancel = () => {
      stop();
      timers.delete(fire);
    };
    timers.add(fire);
    return cancel;
  },
};
const fleet = embeddedFleet({ root: { clock, flags: { gatewayListen: "127.0.0.1:0", offloadListen: "127.0.0.1:0" } } });
const webhook = () => fleet.client.resource(mutatingWebhooks).get(WEBHOOK_NAME);

/** Has each chore come round, at a later time of day. A slow request goes first, so that those under way can end. */
async function doChores() {
  const waiting = [...timers];
  await apiWrites(fleet.client);
  for (const fire of waiting) {
    if (!timers.has(fire)) continue;
    skippedMs += 1000;
    fire();
  }
}

const afterChores = (check: () => unknown) => eventually(() => doChores().then(check));

/** `apiWrites` counts no Lease. The API server's own is in kube-system. */
async function otherLeases() {
  const { items } = await fleet.client.json({ method: "GET", path: `/apis/${leases.apiVersion}/leases` });
  return items.filter(
    ({ metadata }) => metadata.namespace !== "kube-system" && metadata.name !== soleLeaseName("root"),
  );
}

test("an idle root with all modules writes nothing to its API but its Lease", async () => {
  await afterChores(async () => {
    expect((await fleet.client.resource(advertisements).get(OWN_ADVERTISEMENT))?.status?.published).toBe(true);
    expect(await webhook()).toBeDefined();
  });
  // The start's last writes may still be under way, but a chore that writes would spoil every try.
  await eventually(async () => {
    const before = await apiWrites(fleet.client);
    const leasesBefore = await otherLeases();
    const untilMs = skippedMs + 20_000;
    await afterChores(() => expect(skippedMs).toBeGreaterThan(untilMs));
    expect(await apiWrites(fleet.client)).toBe(before);
    expect(await otherLeases()).toEqual(leasesBefore);
  });
});

test("it still mends its webhook, when that is edited or deleted", async () => {
  const objects = fleet.client.resource(mutatingWebhooks);
  await eventually(() =>
    objects.patch(WEBHOOK_NAME, [{ op: "replace", path: "/webhooks/0/failurePolicy", value: "Ignore" }]),
  );
  await afterChores(async () => expect(await webhook()).toMatchObject({ webhooks: [{ failurePolicy: "Fail" }] }));
  await objects.delete(WEBHOOK_NAME);
  await afterChores(async () => expect(await webhook()).toBeDefined());
});
