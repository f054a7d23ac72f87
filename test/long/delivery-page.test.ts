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

test("each command of docs/delivery.md works in the playground's tree, and prints what the page shows", async ({
  fleet,
  onTestFinished,
}) => {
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

  for (const { line, shown } of commandsOf("docs/delivery.md")) {
    const check = async () => {
      const { code, stdout, stderr } = await run(["sh", "-c", line], { cwd, env });
      const printed = `$ ${line}\n${stdout}${stderr}`;
      expect(code, printed).toBe(line.includes("delivery diff") ? 1 : 0);
      const wanted = shown.filter((text) => text.trim() !== "…").map(steady);
      expect(printed.split("\n").map(steady), printed).toEqual(expect.arrayContaining(wanted));
    };
    // A changed value may still be on its way.
    await (line.endsWith("delivery list") ? eventually(check) : check());
  }

  const inParis = async (...args: string[]) =>
    JSON.parse(await fleet.controlPlane("paris").kubectl(["get", "--output=json", ...args]));
  expect((await inParis("deployment/till", "-n", "till")).spec.replicas).toBe(4);
  await expect
    .poll(async () => (await inParis("deployment/web", "-n", "shop")).spec)
    .toMatchObject({
      replicas: 3,
      template: { spec: { containers: [{ env: [{ value: "paris" }, { value: "EUR" }] }] } },
    });
  expect((await inParis("deployments", "-n", "kiosk")).items).toEqual([]);
}, 300_000);
