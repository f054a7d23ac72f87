import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chartDirectoryOf, configMap, ENDLESS, historyOf, SETTINGS, templates } from "../apply/helm/charts.ts";
import { binaries } from "../support/binaries.ts";
import { eventually } from "../support/eventually.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

const programs = scratchDir("programs");
const fleet = sharedFleet({
  root: { flags: ["--modules=delivery", "--heartbeat-interval=10s"] },
  // With these heartbeats, a busy machine drops no link.
  paris: { controlPlane: true, flags: ["--modules=none", "--heartbeat-interval=10s"] },
});

const cli = (line: string, input?: string) => fleet.cli(line.split(" "), { input });
const kubectl = (line: string) => fleet.controlPlane("paris").kubectl(line.split(" "));
const deliver = (name: string, template: string, flags = "paris") =>
  cli(`deliver ${name} ${flags} -n ${name} --chart ${chartDirectoryOf(templates(template))}`);
const failed = (words: RegExp) => ({ code: 1, stdout: expect.stringMatching(words) });

async function expectRepaired(namespace: string): Promise<void> {
  await kubectl(`delete configmap settings -n ${namespace}`);
  await eventually(() => kubectl(`get configmap settings -n ${namespace}`));
}

test("a template that asks for all memory, or never ends, fails its delivery and nothing else", async () => {
  expect(await deliver("shop", SETTINGS)).toMatchObject({ code: 0 });

  const atOnce = '{{ len (repeat 100000000000 "x") }}';
  const byDegrees = '{{ $all := list }}{{ range until 100000 }}{{ $all = append $all (repeat 1000000 "x") }}{{ end }}';
  for (const template of [atOnce, byDegrees]) {
    expect(await deliver("shop", template)).toMatchObject(failed(/Failed.*more than 256 MiB of memory/s));
  }
  expect(await deliver("shop", ENDLESS, "--timeout 2s")).toMatchObject(failed(/Failed.*ran for longer than 2 s/s));

  await expectRepaired("shop");
  expect(fleet.daemon("paris").exit).toBeUndefined();
  expect(fleet.daemon("paris").logs()).not.toContain("lost the link");
  expect(await deliver("shop", SETTINGS, "--timeout 10m")).toMatchObject({ code: 0 });
  expect(await historyOf(fleet.controlPlane("paris").kubeconfig, "shop", "shop")).toEqual(["deployed"]);
});

test("without Helm only a change to a chart fails, and it goes on once Helm is installed", async () => {
  expect(await deliver("till", SETTINGS)).toMatchObject({ code: 0 });
  const paris = fleet.daemon("paris");
  paris.env = { ...paris.env, PATH: programs };
  await paris.restart();
  await fleet.untilPhase("Online", "paris");

  expect(await deliver("menu", SETTINGS)).toMatchObject(failed(/Failed.*needs Helm 4.*helm is not installed/s));
  expect(await cli("deliver plain paris -f -", configMap("plain"))).toMatchObject({ code: 0 });
  await expectRepaired("till");

  symlinkSync(binaries().helm, join(programs, "helm"));
  expect(await cli("delivery retry menu")).toMatchObject({ code: 0 });
});
