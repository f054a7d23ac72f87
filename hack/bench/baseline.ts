import {
  type ClusterController,
  type CommandSpec,
  type CommandStatus,
  clusterControllers,
} from "../../src/api/cluster-controller.ts";
import { crdOf, customResourceDefinitions } from "../../src/api/crd.ts";
import { GROUP, type Kind } from "../../src/api/kind.ts";
import { condition } from "../../src/api/meta.ts";
import { MAX_STATUS_RESULTS } from "../../src/commands/origin/results.ts";
import { systemClock, timestamp } from "../../src/runtime/clock.ts";
import type { Rig } from "./rig.ts";
import type { Way } from "./timing.ts";

/** ClusterController's schema under another name: it costs the API server the same, and no daemon watches it. */
export const baselineCommands: Kind<ClusterController> = {
  ...clusterControllers,
  apiVersion: `bench.${GROUP}/v1alpha1`,
  kind: "BaselineCommand",
  plural: "baselinecommands",
  shortNames: undefined,
};

export interface Answer {
  cluster: string;
  code: number;
  body: string;
}

/** One create, then `ask`, then one status write. Like the product's, the status shows only so many answers. */
export async function baseline(rig: Rig, ask: (spec: CommandSpec) => Promise<Answer[]>): Promise<Way> {
  await rig.client.resource(customResourceDefinitions).apply(crdOf(baselineCommands));
  const path = `/apis/${baselineCommands.apiVersion}/${baselineCommands.plural}`;
  await rig.until("BaselineCommands are served", async () => {
    return (await rig.client.request({ method: "GET", path })).status === 200;
  });
  const objects = rig.client.resource(baselineCommands);
  return {
    watch: await rig.watch(baselineCommands),
    async start(command) {
      await objects.create(command);
      const patch = [{ op: "add", path: "/status", value: statusOf(await ask(command.spec)) }];
      await objects.patch(command.metadata.name, patch, { subresource: "status" });
    },
  };
}

function statusOf(answers: Answer[]): CommandStatus {
  const failed = answers.filter(({ code }) => code >= 300).length;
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
    results: Object.fromEntries(
      answers
        .slice(0, MAX_STATUS_RESULTS)
        .map(({ cluster, code, body }) => [
          cluster,
          { state: code < 300 ? "Succeeded" : "Failed", code, body, timestamp: now },
        ]),
    ),
  };
}
