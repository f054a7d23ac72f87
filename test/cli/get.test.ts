import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { Discovery } from "../../src/cli/get/discovery.ts";
import { reader } from "../../src/cli/get/reader.ts";
import { fullName, resolveType } from "../../src/cli/get/resources.ts";
import { run } from "../../src/playground/child.ts";
import { eventually } from "../support/eventually.ts";
import { executable } from "../support/executable.ts";
import { sharedFleet } from "../support/fleet.ts";
import { scratchDir } from "../support/scratch.ts";

// The test that stops a daemon comes last.
const fleet = sharedFleet({ root: { gateway: true }, paris: { controlPlane: true, labels: { tier: "edge" } } });

const get = (line) => fleet.cli(["get", ...line.split(" ")]);
const inParis = (line) => fleet.controlPlane("paris").kubectl(line.split(" "));
/** The cells of each line, with ages made equal. */
const cells = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => line.split(/ {3,}/).map((cell) => cell.replace(/^(\d+[sm])+$/, "age")));

const widgetCrd = (columns) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "widgets.example.com" },
  spec: {
    group: "example.com",
    scope: "Namespaced",
    names: { plural: "widgets", kind: "Widget", shortNames: ["wd"], categories: ["all"] },
    versions: [
      {
        name: `v${columns.length}`,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
        additionalPrinterColumns: columns.map((name) => ({ name, type: "string", jsonPath: `.${name}` })),
      },
    ],
  },
});
const pod = (name, app) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name, labels: { app } },
  spec: { containers: [{ name: "main", image: "example.com/app" }] },
});
const account = (name) => ({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name } });

beforeAll(async () => {
  const fill = async (cluster, columns, objects) => {
    const apply = (items) =>
      fleet.controlPlane(cluster).kubectl(["apply", "--server-side", "--validate=false", "-f", "-"], {
        input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
      });
    await apply([widgetCrd(columns), account("default"), ...objects]);
    const widget = { apiVersion: `example.com/v${columns.length}`, kind: "Widget", metadata: { name: "w" } };
    await eventually(() => apply([{ ...widget, size: "big", colour: "\x1b[31mred\nand more" }]));
  };
  await Promise.all([
    fill("root", ["size"], [pod("web", "web"), account("nobody")]),
    fill("paris", ["colour", "size"], [pod("till-1", "till"), pod("till-2", "till"), pod("web", "web")]),
  ]);
  await eventually(async () => expect(await get("* ns")).toMatchObject({ code: 0 }));
});

describe.concurrent("get", () => {
  test.each(["po -A -o wide", "Service,serviceaccounts.v1.", "pod/web svc/kubernetes", "ns default"])(
    "%s has kubectl's own columns",
    async (line) => {
      const [ours, theirs] = await Promise.all([get(`paris ${line}`), inParis(`get ${line}`)]);
      expect(ours).toMatchObject({ code: 0, stderr: "" });
      expect(cells(ours.stdout).map((row) => (row.length > 1 ? row.slice(1) : row))).toEqual(cells(theirs));
    },
  );

  test("resolves a CRD in each cluster, lines up columns that differ, and keeps cells text", async () => {
    expect(cells((await get("* wd")).stdout)).toEqual([
      ["CLUSTER", "NAME", "COLOUR", "SIZE"],
      ["paris", "w", "\\u001b[31mred...", "big"],
      ["root", "w", "<n/a>", "big"],
    ]);
  });

  test("pages through a category, and shows each object once", async () => {
    const [ours, theirs] = await Promise.all([get("paris all,po -o name --chunk-size 1"), inParis("get all -o name")]);
    expect(ours.stdout).toBe(theirs.replace(/^(?=.)/gm, "paris "));
  });

  test("selects clusters with -l, and objects with --selector and --field-selector", async () => {
    const line = "-l tier=edge pods --selector app=till --field-selector metadata.name!=till-1 -o json";
    const { items } = JSON.parse((await get(line)).stdout);
    const expected = JSON.parse(await inParis("get pod till-2 -o json"));
    expected.metadata.annotations = { "clustercontroller.io/cluster": "paris" };
    expect(items).toEqual([expected]);
  });

  test("explains an -l that was meant for objects", async () => {
    expect(await get("* pods -l app=till")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("--selector app=till"),
    });
  });

  test("prints what it found, names what it did not, and exits 1", async () => {
    expect(await get("*,rome pod,gadgets till-1 -o name")).toMatchObject({
      code: 1,
      stdout: "paris pod/till-1\n",
      stderr: [
        'error: paris, root: the server has no resource type "gadgets"\n',
        'error: root: pods "till-1" not found\n',
        "error: rome: there is no such cluster\n",
      ].join(""),
    });
    expect(await get("* pod till-1 --ignore-not-found")).toMatchObject({ code: 0, stderr: "" });
  });

  test("says what to set where there is no gateway", async () => {
    const { code, stderr } = await get("* pods --daemon-namespace default");
    expect(code).toBe(1);
    expect(stderr).toContain("--gateway-listen");
  });
});

describe.concurrent("discovery", () => {
  const direct = () => reader(fleet.client, "", { timeoutMs: 10_000 });

  test("guesses only built-in resources, and downloads nothing from a cluster like the origin", async () => {
    const discovery = new Discovery();
    await discovery.prime(direct());
    expect(["deploy", "wd", "all"].map((type) => discovery.guess(type)?.plural)).toEqual([
      "deployments",
      undefined,
      undefined,
    ]);
    const texts: string[] = [];
    const catalog = await discovery.catalog(async (path, headers) => {
      const answer = await direct()(path, headers);
      texts.push(answer.text);
      return answer;
    });
    expect(texts).toEqual(["", ""]);
    expect(resolveType(catalog, "wd").map(fullName)).toEqual(["widgets.example.com"]);
  });

  test("finds the same resources without aggregated discovery", async () => {
    const names = async (read) => (await new Discovery().catalog(read)).map(fullName).sort();
    expect(await names((path) => direct()(path, { accept: "application/json" }))).toEqual(await names(direct()));
  });
});

describe.concurrent("kubeconfig", () => {
  /** The root's kubeconfig with another user, in a directory of its own. */
  const withUser = (user) => {
    const dir = scratchDir("kubeconfig");
    const config = parse(readFileSync(fleet.controlPlane().kubeconfig, "utf8"));
    config.users[0].user = user;
    writeFileSync(join(dir, "config"), stringify(config));
    return { dir, flag: `--kubeconfig=${join(dir, "config")}` };
  };

  test("leaves its file to its owner alone", async () => {
    const path = join(scratchDir("private"), "config");
    const words = [process.execPath, executable(), "kubeconfig", "paris", "-k", fleet.controlPlane().kubeconfig];
    expect(await run(["sh", "-c", 'umask 022; "$@" > "$0"', path, ...words])).toMatchObject({ code: 0 });
    expect(statSync(path).mode & 0o777).toBe(0o600);
  });

  test("takes stock kubectl to each cluster, from any directory", async () => {
    const { dir, flag } = withUser({ tokenFile: "token" });
    writeFileSync(join(dir, "token"), fleet.controlPlane().token);
    const { stdout } = await fleet.cli(["kubeconfig", "*", flag]);
    expect(parse(stdout).contexts.map(({ name }) => name)).toEqual(["paris", "root"]);
    expect(parse(stdout)).not.toHaveProperty("current-context");
    const path = join(scratchDir("elsewhere"), "config");
    writeFileSync(path, stdout);
    const pods = await fleet.kubectl([`--kubeconfig=${path}`, "--context=paris", "get", "pods", "-o", "name"]);
    expect(pods).toBe("pod/till-1\npod/till-2\npod/web\n");
  });

  test("carries an exec plugin over whole, and obeys --gateway and --gateway-ca-file", async () => {
    const { token, caFile } = fleet.controlPlane();
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "./login", interactiveMode: "Never" };
    const { dir, flag } = withUser({ exec });
    writeFileSync(join(dir, "login"), `#!/bin/sh\necho '${JSON.stringify({ status: { token } })}'`, { mode: 0o700 });
    const flags = [flag, "--gateway=https://127.0.0.1:1/fleet/", `--gateway-ca-file=${caFile}`];
    const config = parse((await fleet.cli(["kubeconfig", "-l", "tier=edge", ...flags])).stdout);
    expect(config["current-context"]).toBe("paris");
    expect(config.users[0].user).toEqual({ exec: { ...exec, command: join(dir, "login") } });
    expect(config.clusters[0].cluster.server).toBe("https://127.0.0.1:1/fleet/clusters/paris");
    expect(atob(config.clusters[0].cluster["certificate-authority-data"])).toBe(readFileSync(caFile, "utf8"));
  });

  test("gives a user with no rights nothing but the gateway's refusal", async () => {
    const { flag } = withUser({ token: (await fleet.kubectl(["create", "token", "nobody"])).trim() });
    const { data } = JSON.parse(
      await fleet.kubectl("get cm clustercontroller-gateway -n clustercontroller-system -o json".split(" ")),
    );
    const ca = join(scratchDir("ca"), "ca.crt");
    writeFileSync(ca, data["ca.crt"]);
    expect(await get(`paris pods ${flag} --gateway=${data.url} --gateway-ca-file=${ca}`)).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(/^error: paris: .*nobody/),
    });
  });
});

test("get names a cluster that hangs or is offline, and still prints the others", async () => {
  const { pid } = fleet.controlPlane("paris");
  process.kill(pid, "SIGSTOP");
  // On a busy machine the root too may miss so short a time-out.
  await eventually(async () => {
    const hung = await get("* pods -o name --timeout 2s");
    expect(hung).toMatchObject({ code: 1, stdout: "root pod/web\n", stderr: expect.stringMatching(/paris: .*2 s/) });
  }).finally(() => process.kill(pid, "SIGCONT"));

  await fleet.daemon("paris").stop();
  await fleet.untilPhase("Offline", "paris");
  expect(await get("* pods -o name")).toMatchObject({
    code: 1,
    stdout: "root pod/web\n",
    stderr: expect.stringMatching(/^error: paris: .*offline/i),
  });
});
