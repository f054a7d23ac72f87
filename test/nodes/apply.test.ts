import { expect, test } from "vitest";
import { busybox, cluster1, cluster2, fleetOnNodes } from "./support.ts";

const fleet = fleetOnNodes({ relay: {}, paris: { parent: "relay", cluster: cluster2 } });

function job(script: string) {
  const spec = { backoffLimit: 0, template: { spec: busybox(script, { restartPolicy: "Never" }) } };
  return { apiVersion: "batch/v1", kind: "Job", metadata: { name: "migrate" }, spec };
}

/** It becomes ready a while after it starts. */
function deployment() {
  const labels = { app: "web" };
  const spec = busybox("sleep 2; touch /tmp/ready; sleep inf");
  spec.containers[0].readinessProbe = { exec: { command: ["test", "-e", "/tmp/ready"] }, periodSeconds: 1 };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { replicas: 2, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

/** Applies a namespace, and these objects in it, to both clusters. The command takes the namespace's name. */
function applyAndWait(name: string, objects: object[], flags: string[] = []) {
  const all = [{ apiVersion: "v1", kind: "Namespace", metadata: { name } }, ...objects];
  const input = all.map((object) => JSON.stringify(object)).join("\n---\n");
  const args = ["root, paris", "-f", "-", `--name=${name}`, `--namespace=${name}`, "--wait-for-ready", ...flags];
  return fleet.cli(["apply", ...args], { input });
}

test("apply --wait-for-ready ends once a Deployment has rolled out and a Job has completed", async () => {
  expect(await applyAndWait("good", [deployment(), job("sleep 1")])).toMatchObject({ code: 0 });

  for (const cluster of [cluster1, cluster2]) {
    const listed = await cluster.kubectl(["get", "-n", "good", "deployment/web", "job/migrate", "-o", "json"]);
    expect(JSON.parse(listed).items).toMatchObject([
      { status: { availableReplicas: 2 } },
      { status: { succeeded: 1 } },
    ]);
  }
});

test("a Job that fails in the first wave halts the rollout before the second", async () => {
  const { code, stdout, stderr } = await applyAndWait("bad", [job("exit 1")], ["--batch-size=1"]);
  expect(code, stderr).toBe(1);
  expect(stdout).toMatch(/migrate.*backoff/is);

  const command = JSON.parse(await fleet.kubectl(["get", "clustercontroller", "bad", "-o", "json"]));
  expect(command.status).toMatchObject({ phase: "Halted", failed: 1, pending: 1 });
  const jobsIn = (cluster) => cluster.kubectl(["get", "-n", "bad", "jobs", "-o", "name"]);
  expect([await jobsIn(cluster1), await jobsIn(cluster2)].sort()).toEqual(["", "job.batch/migrate\n"]);
});
