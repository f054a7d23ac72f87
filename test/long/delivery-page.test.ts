import { cpSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, inject } from "vitest";
import { run } from "../../src/playground/child.ts";
import { tokensIn } from "../manual/markdown.ts";
import { PROGRAM_ENV } from "../support/environment.ts";
import { eventually } from "../support/eventually.ts";
import { CHECKOUT, executable } from "../support/executable.ts";
import { test } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";
import { simulateWorkloads } from "../support/workloads.ts";

/** Each command of the page, with the lines that the page shows it to print. */
function commandsOf(page: string): { line: string; shown: string[] }[] {
  return tokensIn(page, "code").flatMap(({ lang, text }) => {
    if (lang === "sh") return text.split("\n").map((line) => ({ line, shown: [] }));
    if (lang !== "console") return [];
    return text
      .split(/^\$ /m)
      .slice(1)
      .map((part) => part.trim().split("\n"))
      .map(([line, ...shown]) => ({ line, shown }));
  });
}

/** What differs from one run to the next: ages, and with them the width of columns. */
const steady = (line: string) => line.replace(/\b\d+(\.\d)?[sm]\b/g, "AGE").replace(/ +/g, " ");

/** The playground's tree, with a terminal in a copy of the examples. */
async function playgroundOf(fleet, onTestFinished) {
  const members = { eu: "root", us: "root", paris: "eu", austin: "us" };
  await fleet.start(
    Object.fromEntries(Object.entries(members).map(([name, parent]) => [name, { parent, controlPlane: {} }])),
  );
  for (const name of Object.keys(members)) onTestFinished(simulateWorkloads(fleet.controlPlane(name)));
  const cwd = scratchDir("delivery-page");
  cpSync(join(CHECKOUT, "examples"), join(cwd, "examples"), { recursive: true });
  symlinkSync(executable(), join(cwd, "clustercontroller"));
  symlinkSync(inject("binaries").kubectl, join(cwd, "kubectl"));
  const PATH = [cwd, dirname(process.execPath), process.env.PATH].join(":");
  const env = { ...PROGRAM_ENV, PATH, HOME: cwd, KUBECONFIG: fleet.controlPlane().kubeconfig };

  return {
    async type({ line, shown }) {
      const { code, stdout, stderr } = await run(["sh", "-c", line], { cwd, env });
      const printed = `$ ${line}\n${stdout}${stderr}`;
      const isUnready = shown.some((text) => /: (Waiting|Halted|RolledBack) at revision/.test(text));
      expect(code, printed).toBe(isUnready || line.includes("delivery diff") ? 1 : 0);
      const wanted = shown.filter((text) => text.trim() !== "…").map(steady);
      expect(printed.split("\n").map(steady), printed).toEqual(expect.arrayContaining(wanted));
    },
    objectIn: async (cluster: string, ...args: string[]) =>
      JSON.parse(await fleet.controlPlane(cluster).kubectl(["get", "--output=json", ...args])),
  };
}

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
