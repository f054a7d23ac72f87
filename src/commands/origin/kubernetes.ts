import {
  type ClusterController,
  type CommandStatus,
  clusterControllers,
  RUN_ANNOTATION,
} from "../../api/cluster-controller.ts";
import { GROUP } from "../../api/kind.ts";
import { findCondition } from "../../api/meta.ts";
import { RUN_LABEL, resultSlices } from "../../api/result.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { Events } from "../../kube/events.ts";
import { Informer } from "../../kube/informer.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Archive } from "./ports.ts";

const OWNER_LABEL = `${GROUP}/command-uid`;

/** The archive in this cluster's API: ClusterControllers and their ResultSlices. */
export async function openArchive(client: KubeClient, runtime: Runtime): Promise<Archive> {
  const commands = client.resource(clusterControllers);
  const slices = client.resource(resultSlices);
  const cache = new Informer(commands, runtime);
  const events = new Events(client, runtime);
  await cache.whenSynced();
  return {
    get: (name) => cache.get(name),
    all: () => cache.values(),
    onChange: (listener) => cache.onChange(listener),

    async saveRecord({ metadata: { name, resourceVersion } }, record) {
      const metadata = { resourceVersion, annotations: { [RUN_ANNOTATION]: record } };
      cache.observe(await commands.patch(name, { metadata }));
    },

    async saveStatus({ metadata: { name, resourceVersion }, status: previous }, status) {
      const patch = [
        { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
        { op: "add", path: "/status", value: status },
      ];
      try {
        const saved = await commands.patch(name, patch, { subresource: "status" });
        cache.observe(saved);
        recordHalt(events, saved, previous);
      } catch (error) {
        if (!isNotFound(error)) throw error;
      }
    },

    async delete({ metadata: { name, uid, resourceVersion } }) {
      await commands.delete(name, { uid, resourceVersion });
    },

    slices: (runId) => slices.list({ labelSelector: `${RUN_LABEL}=${runId}` }),

    async saveSlice({ metadata: { name: command, uid = "" } }, runId, { index, groups, isStored }) {
      const name = `${command.slice(0, 200).replace(/[.-]+$/, "")}-${runId.slice(0, 12)}-${index}`;
      const { apiVersion, kind } = clusterControllers;
      const ownerReferences = [{ apiVersion, kind, name: command, uid }];
      const metadata = { name, labels: { [RUN_LABEL]: runId, [OWNER_LABEL]: uid }, ownerReferences };
      const create = (): Promise<unknown> => slices.create({ metadata, command, index, groups });
      const patch = (): Promise<unknown> => slices.patch(name, { groups });
      await (isStored ? patch() : create()).catch((error: unknown) => {
        if (isStored ? !isNotFound(error) : !isConflict(error)) throw error;
        return isStored ? create() : patch();
      });
    },

    deleteSlices(uid, exceptRunId) {
      const kept = exceptRunId === undefined ? "" : `,${RUN_LABEL}!=${exceptRunId}`;
      return slices.deleteAll({ labelSelector: `${OWNER_LABEL}=${uid}${kept}` });
    },
  };
}

function recordHalt(events: Events, command: ClusterController, previous: CommandStatus | undefined): void {
  const { status } = command;
  if (status?.phase !== "Halted") return;
  // A retry may halt again before any other status is written.
  const isSameAttempt = previous?.run?.id === status.run?.id && previous?.run?.attempt === status.run?.attempt;
  if (previous?.phase === "Halted" && isSameAttempt) return;
  events.recordChange(command, "Warning", "Halted", findCondition(status.conditions, "Succeeded")?.message ?? "");
}
