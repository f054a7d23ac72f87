import { expect } from "vitest";
import { commandsOf, playgroundOf } from "../manual/pages.ts";
import { eventually } from "../support/eventually.ts";
import { test } from "../support/fleet.ts";

test("each command of docs/delivery.md works in the playground's tree, and prints what the page shows", async ({
  fleet,
  onTestFinished,
}) => {
  const { type, objectIn } = await playgroundOf(fleet, onTestFinished);
  for (const command of commandsOf("docs/delivery.md")) {
    // A changed value may still be on its way.
    await (command.line.endsWith("delivery list") ? eventually(() => type(command)) : type(command));
  }

  const inParis = (...args: string[]) => objectIn("paris", ...args);
  expect((await inParis("deployment/till", "-n", "till")).spec.replicas).toBe(4);
  await expect
    .poll(async () => (await inParis("deployment/web", "-n", "shop")).spec)
    .toMatchObject({
      replicas: 3,
      template: { spec: { containers: [{ env: [{ value: "paris" }, { value: "EUR" }] }] } },
    });
  expect((await inParis("deployments", "-n", "kiosk")).items).toEqual([]);
}, 300_000);

test("and so does each of docs/rollouts.md, with a restart of the root at each stop", async ({
  fleet,
  onTestFinished,
}) => {
  const { type, objectIn } = await playgroundOf(fleet, onTestFinished);
  const stops = [];
  for (const command of commandsOf("docs/rollouts.md")) {
    await type(command);
    const summary = command.shown.find((text) => /^lane: (Waiting|Halted|RolledBack)/.test(text));
    if (!summary) continue;
    await fleet.daemon("root").restart();
    await fleet.untilPhase("Online", "paris", "austin");
    await eventually(() => type({ line: "clustercontroller delivery status lane --wait", shown: [summary] }));
    const running = await Promise.all(["paris", "austin"].map((name) => objectIn(name, "deployment/till", "-n=lane")));
    stops.push(running.map(({ spec }) => spec.template.spec.containers[0].image));
  }
  expect(stops).toEqual([
    ["nginx:1.28", "nginx:1.27"],
    ["nginx:1.28", "nginx:1.28"],
    ["nginx:1.28", "nginx:1.28"],
  ]);
  const events = await fleet.kubectl([
    "get",
    "events",
    "-n=clustercontroller-system",
    "-o=jsonpath={.items[*].reason}",
  ]);
  expect(events.split(" ")).toEqual(
    expect.arrayContaining(["StagePassed", "Approval", "Promoted", "RolledBack", "TooManyFailures"]),
  );
}, 300_000);
