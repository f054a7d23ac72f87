import { afterAll, beforeAll, expect, test } from "vitest";
import { startControlPlane } from "../support/control-planes.ts";
import { eventually } from "../support/eventually.ts";

let plane;
beforeAll(async () => {
  plane = await startControlPlane("solo", { scheduler: true, controllerManager: true });
});
afterAll(() => plane?.close());

test("the controller manager makes a Deployment's pod, and the scheduler looks for a node", async () => {
  await plane.kubectl(["create", "deployment", "web", "--image=web"]);
  await eventually(async () => {
    const reason = await plane.kubectl(["get", "pods", "-o", "jsonpath={.items[0].status.conditions[0].reason}"]);
    expect(reason).toBe("Unschedulable");
  });
});

test("a restored control plane serves the objects of its snapshot, to the same kubeconfig", async () => {
  await plane.kubectl(["create", "secret", "generic", "before"]);
  const snapshot = await plane.snapshot();
  await plane.kubectl(["create", "secret", "generic", "after"]);
  await plane.stop();
  await expect(plane.kubectl(["get", "--raw", "/version"])).rejects.toThrow("refused");

  await plane.restore(snapshot);
  expect(await plane.kubectl(["get", "secrets", "-o", "name"])).toBe("secret/before\n");
});
