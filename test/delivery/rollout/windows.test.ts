import { describe, expect, test } from "vitest";
import { rolloutIn } from "../../../src/cli/delivery/rollout-flags.ts";
import { openingAt } from "../../../src/delivery/rollout/windows.ts";
import { FACTS, HOUR, MINUTE, Site } from "../member/site.ts";
import { $, configMap } from "../revision/sources.ts";

// In 2030 Paris skips 02:00 to 03:00 on 31 March, and repeats that hour on 27 October.
test.each([
  ["before midnight", "0 23 * * 5", 3, "2030-01-04T23:30+01:00", true, "2030-01-05T02:00+01:00"],
  [
    "after midnight, on a day that it does not name",
    "0 23 * * 5",
    3,
    "2030-01-05T01:59+01:00",
    true,
    "2030-01-05T02:00+01:00",
  ],
  ["as it opens", "0 2 * * 1-5", 3, "2030-01-04T02:00+01:00", true, "2030-01-04T05:00+01:00"],
  ["as it closes", "0 2 * * 1-5", 3, "2030-01-04T05:00+01:00", false, "2030-01-07T02:00+01:00"],
  ["before a skipped hour", "30 2 * * *", 1, "2030-03-31T01:59+01:00", false, "2030-03-31T03:00+02:00"],
  ["after a skipped hour", "30 2 * * *", 1, "2030-03-31T03:10+02:00", true, "2030-03-31T04:00+02:00"],
  ["after a skipped hour, of two", "0 2,14 * * *", 1, "2030-03-31T03:10+02:00", true, "2030-03-31T04:00+02:00"],
  ["across a skipped hour", "0 1 * * *", 2, "2030-03-31T03:30+02:00", true, "2030-03-31T04:00+02:00"],
  ["in the first of a repeated hour", "0 2 * * *", 1, "2030-10-27T02:30+02:00", true, "2030-10-27T02:00+01:00"],
  ["in the second of a repeated hour", "0 2 * * *", 1, "2030-10-27T02:30+01:00", false, "2030-10-28T02:00+01:00"],
  ["across a repeated hour", "0 1 * * *", 3, "2030-10-27T02:30+01:00", true, "2030-10-27T03:00+01:00"],
])("a window %s", (_when, cron, hours, now, isOpen, changesAt) => {
  const schedule = { windows: [{ cron, durationSeconds: hours * 3600 }], timeZone: "Europe/Paris" };
  expect(openingAt(schedule, Date.parse(now))).toEqual({ isOpen, changesAtMs: Date.parse(changesAt) });
});

test.each(["Europe/Paris", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"])(
  "in %s a nightly window opens once on each day of a year",
  (timeZone) => {
    const schedule = { windows: [{ cron: "15 2 * * *", durationSeconds: 1800 }], timeZone };
    const openings = [];
    for (let nowMs = Date.parse("2030-01-01T12:00Z"); openings.length < 365; ) {
      const { isOpen, changesAtMs } = openingAt(schedule, nowMs);
      if (isOpen) openings.push(nowMs);
      nowMs = changesAtMs;
    }
    const days = openings.map((atMs) => Math.round((atMs - openings[0]) / (24 * HOUR)));
    expect(days).toEqual(Array.from({ length: 365 }, (_, day) => day));
  },
);

describe("a member", () => {
  /** With a daily window of an hour, which has just opened, and revision 1. */
  async function begun() {
    const site = new Site();
    const opened = new Date(site.wallMs());
    const cron = `${opened.getUTCMinutes()} ${opened.getUTCHours()} * * *`;
    const schedule = { windows: [{ cron, durationSeconds: 3600 }], timeZone: "UTC" };
    const objects = [configMap("web", { till: $("values.till") })];
    const order = site.run("shop", objects, { schedule, cluster: { ...FACTS, values: { till: "1" } } });
    await site.pass(MINUTE);
    expect(site.takeWrites()).toEqual(["create web"]);
    return { site, order, schedule };
  }

  test("keeps a new value for its window, with no link and across a restart, and repairs meanwhile", async () => {
    const { site, order } = await begun();
    await site.pass(HOUR);
    site.assign("shop", { ...order, cluster: { ...FACTS, values: { till: "2" } } });
    await site.pass(MINUTE);
    expect(site.reportOf("shop")).toMatchObject({ state: "Waiting", reason: "Window" });
    site.isLinked = false;
    site.restart();
    site.workloads.delete("/ConfigMap/shop/web");
    await site.pass(22 * HOUR);
    expect(JSON.parse(site.object("web").manifest).data).toEqual({ till: "1" });
    await site.pass(HOUR);
    expect(JSON.parse(site.object("web").manifest).data).toEqual({ till: "2" });
  });

  test.each([
    ["the revision before", {}, ["web"]],
    ["a rollback", { revision: 3, rollbackOf: 1 }, ["web"]],
    ["the same content anew", { revision: 3 }, ["bad"]],
  ])("outside its window, given %s", async (_what, terms, names) => {
    const { site, order, schedule } = await begun();
    site.run("shop", ["bad"], { schedule });
    await site.pass(HOUR);
    site.assign("shop", { ...order, ...terms });
    await site.pass(MINUTE);
    expect(site.names).toEqual(names);
  });
});

describe("the file of --rollout", () => {
  const text = "stages:\n  - {name: canary, clusterSelector: paris, approval: Manual}\nmaxFailures: 10%\n";

  test.each([
    ["as it is", Buffer.from(text)],
    ["from Notepad", Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")],
  ])("is read %s", (_how, bytes) => {
    const stages = [{ name: "canary", clusterSelector: "paris", approval: "Manual" }];
    expect(rolloutIn(bytes, "r.yaml")).toEqual({ stages, maxFailures: "10%" });
  });

  test.each([
    [text.replace("approval", "aproval"), "r.yaml: stages.0.aproval is no field"],
    [text.replace("Manual", "manual"), "r.yaml: stages.0.approval: "],
    ["rollout: {maxFailures: 1}", "r.yaml: rollout is no field"],
    ["windows: [{cron: nightly, durationSeconds: 60}]", 'r.yaml: the window "nightly" is not five fields'],
    ["# nothing\n", "r.yaml is empty"],
  ])("is refused as %j", (written, cause) => {
    expect(() => rolloutIn(Buffer.from(written), "r.yaml")).toThrow(cause);
  });
});
