import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { configMap, ENDLESS, SETTINGS, templates } from "../apply/helm/charts.ts";
import { chartFleet, OK, said } from "../apply/helm/delivering.ts";
import { binaries } from "../support/binaries.ts";
import { eventually } from "../support/eventually.ts";
import { scratchDir } from "../support/scratch.ts";

const { fleet, delivery } = chartFleet();

async function expectRepaired({ kubectl, colour }: ReturnType<typeof delivery>): Promise<void> {
  await kubectl("delete configmap settings");
  await eventually(async () => expect(await colour()).toBe("red"));
}

test("a template that asks for all memory, or never ends, fails its delivery and nothing else", async () => {
  const shop = delivery("shop");
  expect(await shop.deliver(templates(SETTINGS))).toMatchObject(OK);

  const atOnce = '{{ len (repeat 100000000000 "x") }}';
  const byDegrees = '{{ $all := list }}{{ range until 100000 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}';
  for (const template of [atOnce, byDegrees]) {
    expect(await shop.deliver(templates(template))).toMatchObject(said(1, /Failed.*more than 256 MiB of memory/s));
  }
  expect(await shop.deliver(templates(ENDLESS), "--timeout 2s")).toMatchObject(said(1, /Failed.*longer than 2 s/s));

  await expectRepaired(shop);
  expect(fleet.daemon("paris").exit).toBeUndefined();
  expect(fleet.daemon("paris").logs()).not.toContain("lost the link");
  expect(await shop.deliver(templates(SETTINGS), "--timeout 10m")).toMatchObject(OK);
  expect(await shop.history()).toEqual(["deployed"]);
});

test("without Helm only a change to a chart fails, and it goes on once Helm is installed", async () => {
  const [till, menu] = [delivery("till"), delivery("menu")];
  expect(await till.deliver(templates(SETTINGS))).toMatchObject(OK);
  const programs = scratchDir("programs");
  const paris = fleet.daemon("paris");
  paris.env = { ...paris.env, PATH: programs };
  await paris.restart();
  await fleet.untilPhase("Online", "paris");

  expect(await menu.deliver(templates(SETTINGS))).toMatchObject(said(1, /Failed.*helm is not installed/s));
  expect(await fleet.cli(["deliver", "plain", "paris", "-f", "-"], { input: configMap("plain") })).toMatchObject(OK);
  await expectRepaired(till);

  symlinkSync(binaries().helm, join(programs, "helm"));
  expect(await menu.cli("delivery retry menu")).toMatchObject(OK);
});
