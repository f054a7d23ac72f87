import { expect } from "vitest";
import { historyOf } from "../apply/helm/charts.ts";
import { commandsOf, playgroundOf } from "../manual/pages.ts";
import { test } from "../support/fleet.ts";

test("each command of docs/charts.md works, and prints what the page shows", async ({ fleet, onTestFinished }) => {
  const { type, objectIn } = await playgroundOf(fleet, onTestFinished, { eu: "root", paris: "eu" });
  const passwords = new Set();
  for (const command of commandsOf("docs/charts.md")) {
    await type(command);
    for (const name of ["eu", "paris"]) passwords.add((await objectIn(name, "secret/menu", "-n=menu")).data.password);
  }
  expect(passwords.size).toBe(2);
  expect((await objectIn("paris", "configmap/menu", "-n=menu")).data).toEqual({ dish: "soup", store: "paris" });
  const history = await historyOf(fleet.controlPlane("paris").kubeconfig, "menu", "menu");
  expect(history).toEqual(["superseded", "superseded", "deployed"]);

  const refusal = { code: 2, stderr: expect.stringMatching(/would end the rollback.*left --values and --set as/) };
  expect(await fleet.cli(["deliver", "menu", "--set", "store=x"])).toMatchObject(refusal);
}, 300_000);
