import { expect, test } from "vitest";
import { cluster1, cluster2 } from "./support.ts";

test.for([cluster1, cluster2])("$node and its API server run the Kubernetes that was asked for", async (cluster) => {
  const { gitVersion } = JSON.parse(await cluster.kubectl(["get", "--raw=/version"]));
  const { status } = JSON.parse(await cluster.kubectl(["get", "node", cluster.node, "--output=json"]));
  expect(gitVersion).toContain(process.env.CLUSTERCONTROLLER_KUBERNETES_VERSION || "v1.");
  expect(status.nodeInfo.kubeletVersion).toBe(gitVersion);
});
