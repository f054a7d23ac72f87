// The direct baseline: what a command costs with no tree, no signatures and no ledger.
import { type ClusterController, type CommandStatus, clusterControllers } from "../../src/api/cluster-controller.ts";
import { crdOf, customResourceDefinitions } from "../../src/api/crd.ts";
import { GROUP, type Kind } from "../../src/api/kind.ts";
import { condition } from "../../src/api/meta.ts";
import type { Result } from "../../src/api/result.ts";
import { systemClock, timestamp } from "../../src/runtime/clock.ts";
import type { Rig } from "./rig.ts";
import type { Request } from "./shims.ts";

/** ClusterController's schema under another name: it costs the API server the same, and no daemon watches it. */
export const directCommands: Kind<ClusterController> = {
  ...clusterControllers,
  apiVersion: `bench.${GROUP}/v1alpha1`,
  kind: "DirectCommand",
  plural: "directcommands",
  shortNames: undefined,
};

export async function installDirectCommands(rig: Rig): Promise<void> {
  await rig.client.resource(customResourceDefinitions).create(crdOf(directCommands));
  const path = `/apis/${directCommands.apiVersion}/${directCommands.plural}`;
  await rig.until("DirectCommands are served", async () => {
    return (await rig.client.request({ method: "GET", path })).status === 200;
  });
}

/** One create, the request to every member's shim at once, and one status write with all the answers. */
export async function runDirectly(rig: Rig, command: ClusterController, request: Request): Promise<void> {
  const objects = rig.client.resource(directCommands);
  await objects.create(command);
  const answers = await Promise.all(
    rig.members.map(async (cluster): Promise<[string, Result]> => {
      const { status: code, body } = await rig.shims.request(cluster, request);
      const state = code < 300 ? "Succeeded" : "Failed";
      return [cluster, { state, code, body: body.toString(), timestamp: timestamp(systemClock.wallMs()) }];
    }),
  );
  const patch = [{ op: "add", path: "/status", value: statusOf(answers) }];
  await objects.patch(command.metadata.name, patch, { subresource: "status" });
}

function statusOf(answers: [string, Result][]): CommandStatus {
  const failed = answers.filter(([, { state }]) => state !== "Succeeded").length;
  const now = timestamp(systemClock.wallMs());
  const verdict = { reason: "Finished", message: "nothing is pending", observedGeneration: 1 };
  return {
    observedGeneration: 1,
    phase: failed === 0 ? "Succeeded" : "Failed",
    selected: answers.length,
    succeeded: answers.length - failed,
    failed,
    pending: 0,
    conditions: [
      condition([], { type: "Complete", status: "True", ...verdict }, now),
      condition([], { type: "Succeeded", status: failed === 0 ? "True" : "False", ...verdict }, now),
    ],
    results: Object.fromEntries(answers),
  };
}
