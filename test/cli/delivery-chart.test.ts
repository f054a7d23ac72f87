import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Command } from "commander";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { secretBytes } from "../../src/api/core.ts";
import { planChange, withPlanned } from "../../src/cli/delivery/change.ts";
import { addChangeFlags, readChange } from "../../src/cli/delivery/change-flags.ts";
import { UsageError } from "../../src/runtime/errors.ts";
import { helm } from "../deploy/helm.ts";
import { scratchDir } from "../support/scratch.ts";

const CHART = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
const FILES = {
  "shop/Chart.yaml": CHART,
  "shop/templates/values.yaml": "given: {{ toJson .Values }}\n",
  "linked/Chart.yaml": CHART,
  "one.yaml": "image: {name: shop, tag: '1'}\nports: [80, 443]\n",
  "two.yaml": "image: {tag: '2'}\n",
  "list.yaml": "- 1\n",
  "plain.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n",
};
const dir = scratchDir("chart");
for (const [path, text] of Object.entries(FILES)) {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), text);
}
symlinkSync("../one.yaml", join(dir, "linked/values.yaml"));

/** A word that starts with ./ is one of the files. */
const wordsOf = (line: string) => line.split(" ").map((word) => (word.startsWith("./") ? join(dir, word) : word));

/** What the lines come to, each as an update of the one before. */
async function plan(...lines: string[]) {
  let spec;
  let stored;
  for (const line of lines) {
    const command = addChangeFlags(new Command())
      .exitOverride()
      .configureOutput({ outputError: () => {} });
    const change = await readChange("*", command.parse(wordsOf(line), { from: "user" }).opts());
    const planned = await planChange(change, { name: "shop", namespace: "system", existing: spec && { spec }, stored });
    spec = planned.spec;
    stored = withPlanned(planned, stored);
  }
  const secret = await stored.get(spec.helm?.valuesFrom?.[0].secretRef.name);
  return { spec, values: secret && JSON.parse(String(secretBytes(secret, "values.yaml"))) };
}

const REGISTRY = "oci://registry.example.com/charts";
const PRIVATE = `--chart ${REGISTRY}/shop --version 1.x --chart-secret login`;
const SOURCE = { repository: REGISTRY, name: "shop", version: "1.x", secretRef: { name: "login" } };

test.for([
  [[PRIVATE], SOURCE],
  [[`--chart ${REGISTRY}/shop:1.0.0_a`], { repository: REGISTRY, name: "shop", version: "1.0.0+a" }],
  [["--chart shop --repo https://charts.example.com"], { repository: "https://charts.example.com", name: "shop" }],
  [[PRIVATE, "--version 2.x --interval 1h"], { ...SOURCE, version: "2.x", intervalSeconds: 3600 }],
  [[PRIVATE, `--chart ${REGISTRY}/till`], { repository: REGISTRY, name: "till", secretRef: { name: "login" } }],
  [
    [PRIVATE, "--repo oci://other.example.com"],
    { repository: "oci://other.example.com", name: "shop", version: "1.x" },
  ],
] as const)("%j names a chart in a repository", async ([lines, chart]) => {
  expect((await plan(...lines)).spec.source).toEqual({ chart });
});

test.for([
  "--set a.b=1,a.c=true,d=null,e=007,f=1.5,g=,h=-3",
  "--set list={a,2},deep[1].x=y,dotted\\.key=a\\,b,equal=a=b",
  "--set-string n=1,t=true --set m=1",
  '--set b=1 --set-json user=1000660000,a[1]={"x":[1,"y,z"]},b=2,c="3"',
  "--set ports[1]=8443,image.tag=3 --values ./one.yaml --values ./two.yaml",
])("%s gives the values that it gives Helm", async (flags) => {
  const { stdout, stderr } = await helm(wordsOf(`template ./shop ${flags}`));
  expect(stderr).toBe("");
  const withoutNulls = (values) => Object.entries(values).filter(([, value]) => value !== null);
  const { values } = await plan(`--chart ./shop ${flags}`);
  expect(withoutNulls(values).sort()).toEqual(withoutNulls(parse(stdout).given).sort());
});

test("an update keeps the values that it does not name, and the Delivery shows none", async () => {
  const first = `${PRIVATE} --values ./one.yaml --set password=hunter2`;
  const { spec, values } = await plan(first, "--set size=large", "--values ./two.yaml", "--version 2.x");
  expect(values).toEqual({ image: { tag: "2" }, password: "hunter2", size: "large" });
  expect(JSON.stringify(spec)).not.toContain("hunter2");
  expect((await plan(first, "--unset values --set a=b")).values).toEqual({ a: "b" });
  expect((await plan(first, "--unset values")).spec.helm).toBeUndefined();
  expect((await plan(first, "-f ./plain.yaml --unset helm")).spec.helm).toBeUndefined();
});

test.for([
  [["--chart ./nothing"], /there is no .*nothing; for a chart in a repository/],
  [["--chart ./one.yaml"], /is no chart archive/],
  [["--chart ./linked"], /"values.yaml", which is a link/],
  [["--chart ./shop --version 1.x"], /this one is on this machine/],
  [["--chart ./shop --interval 1m"], /is for a git or chart repository/],
  [["--chart https://charts.example.com"], /and then the chart's name/],
  [["--chart https://charts.example.com/shop-1.0.0.tgz"], /and then the chart's name/],
  [["--chart http://charts.example.com/shop"], /use https/],
  [["--chart https://robot:hunter2@charts.example.com/shop"], /put a user and password in its Secret/],
  [[`--chart ${REGISTRY}/../shop`], /no \. or \.\. part/],
  [[`--chart=--help --repo ${REGISTRY}`], /cannot be a chart's name/],
  [["--chart shop --repo=--help"], /must be a URL/],
  [[`--chart ${REGISTRY}/shop --version=--devel`], /neither a version nor a range/],
  [[`--chart ${REGISTRY}/shop:1.0.0 --version 1.x`], /has a version already/],
  [["--version 1.x"], /needs a chart in a repository/],
  [["--version 1.x --ref main"], /both git and a chart repository/],
  [[`${PRIVATE} --release-name=--help`], /--release-name takes/],
  [[`${PRIVATE} --set hunter2`], /part 1 is not KEY=VALUE/],
  [[`${PRIVATE} --set user=1000660000`], /--set-string for text, or --set-json for a number/],
  [[`${PRIVATE} --set-json password=hunter2`], /the value of password is not JSON/],
  [[`${PRIVATE} --set-json {"password":"hunter2"}`], /write KEY=JSON/],
  [[`${PRIVATE} --set-json n=9007199254740993`], /integer beyond 2\^53/],
  [[`${PRIVATE} --values ./list.yaml`], /must hold a map/],
  [["-f ./plain.yaml --set a=b"], /the source is not a chart/],
  [["-f ./plain.yaml", "--set a=b"], /the source is not a chart/],
  [["--chart ./shop --set a=b", "-f ./plain.yaml"], /--unset helm/],
] as const)("%j is refused", async ([lines, message]) => {
  const error = await plan(...lines).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("hunter2");
});
