import { expect, test } from "vitest";
import { chartDirectoryOf, chartYaml, crd, helm, PASSWORD, templates, widget } from "../apply/helm/charts.ts";
import { eventually } from "../support/eventually.ts";
import { busybox, cluster2, fleetOnNodes } from "./support.ts";

const fleet = fleetOnNodes({
  root: { flags: ["--modules=delivery"] },
  relay: {},
  paris: { parent: "relay", cluster: cluster2 },
});

const GROUP = "shop.example.com";
const kubectl = (line: string) => cluster2.kubectl([...line.split(" "), "--namespace=shop"]);
const helmSays = async (...args: string[]) => JSON.parse(await helm(cluster2.kubeconfig, "shop", ...args, "-o=json"));
const history = async () => (await helmSays("history", "shop")).map(({ chart, status }) => `${chart} ${status}`);
const jobs = () => kubectl("get jobs -o=jsonpath={.items[*].metadata.name}");

function hookJob(name: string, event: string, script: string): string {
  const metadata = { name, annotations: { "helm.sh/hook": event } };
  const spec = { backoffLimit: 0, template: { spec: busybox(script, { restartPolicy: "Never" }) } };
  return JSON.stringify({ apiVersion: "batch/v1", kind: "Job", metadata, spec });
}

/** Its pod logs the chart's version and the password that it was given. */
function web(): string {
  const labels = { app: "web" };
  const spec = busybox("echo {{ .Chart.Version }} $PASSWORD; sleep inf");
  spec.containers[0].env = [{ name: "PASSWORD", valueFrom: { secretKeyRef: { name: "password", key: "password" } } }];
  return JSON.stringify({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { replicas: 1, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
}

function deliver(version: string, { shortName = "wi", migration = "echo migrated to {{ .Chart.Version }}" } = {}) {
  const chart = chartDirectoryOf({
    "Chart.yaml": chartYaml(version),
    "crds/widgets.yaml": crd(GROUP, shortName),
    ...templates(
      PASSWORD,
      web(),
      widget(GROUP),
      hookJob("migrate", "pre-upgrade", migration),
      hookJob("wipe", "pre-delete", "echo wiped"),
    ),
  });
  return fleet.cli(["deliver", "shop", "paris", "--namespace=shop", `--chart=${chart}`]);
}

test("a chart is installed, upgraded, repaired, rolled back and removed, with one password throughout", async () => {
  expect(await deliver("1.0.0")).toMatchObject({ code: 0 });
  const storedPassword = async () => atob(await kubectl("get secret password -o=jsonpath={.data.password}"));
  const password = await storedPassword();
  expect(password).toMatch(/^\w{20}$/);
  const expectRunning = (version: string) =>
    eventually(async () => {
      expect(await kubectl("logs --selector=app=web")).toBe(`${version} ${password}\n`);
      expect(await storedPassword()).toBe(password);
    });
  await expectRunning("1.0.0");
  expect(await helmSays("list")).toMatchObject([{ name: "shop", chart: "shop-1.0.0", status: "deployed" }]);
  expect(await kubectl("get widgets -o=name")).toBe(`widget.${GROUP}/first\n`);
  expect(await jobs()).toBe("");

  expect(await deliver("2.0.0", { shortName: "wd" })).toMatchObject({ code: 0 });
  await expectRunning("2.0.0");
  expect(await kubectl("logs job/migrate")).toBe("migrated to 2.0.0\n");
  expect(await kubectl(`get crd widgets.${GROUP} -o=jsonpath={.spec.names.shortNames[0]}`)).toBe("wd");

  const migration = await kubectl("get job migrate -o=jsonpath={.metadata.uid}");
  await kubectl("delete secret/password deployment/web widget/first --cascade=foreground");
  await eventually(() => kubectl("get secret/password deployment/web widget/first"));
  await expectRunning("2.0.0");
  expect(await kubectl("get job migrate -o=jsonpath={.metadata.uid}")).toBe(migration);
  expect(await history()).toEqual(["shop-1.0.0 superseded", "shop-2.0.0 deployed"]);

  expect(await fleet.cli(["delivery", "rollback", "shop"])).toMatchObject({ code: 0 });
  await expectRunning("1.0.0");
  expect(await history()).toEqual(["shop-1.0.0 superseded", "shop-2.0.0 superseded", "shop-1.0.0 deployed"]);
  expect(await helmSays("list")).toMatchObject([{ name: "shop", chart: "shop-1.0.0", revision: "3" }]);

  const failed = await deliver("3.0.0", { migration: "exit 1" });
  expect(failed).toMatchObject({ code: 1, stdout: expect.stringMatching(/pre-upgrade.*migrate/s) });
  await expectRunning("1.0.0");
  expect(await jobs()).not.toContain("wipe");

  expect(await fleet.cli(["delivery", "remove", "shop"])).toMatchObject({ code: 0 });
  expect(await kubectl("logs job/wipe")).toBe("wiped\n");
  expect(await helmSays("list")).toEqual([]);
  expect(await kubectl("get deployments,secrets,widgets -o=name")).toBe("");
}, 400_000);
