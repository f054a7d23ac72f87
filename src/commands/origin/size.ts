import type { ClusterController } from "../../api/cluster-controller.ts";
import { RUN_ANNOTATION } from "../../api/cluster-controller.ts";
import { storedBytes } from "../stored-size.ts";

/** etcd takes 1.5 MiB for an object. The rest is for the run's record and the status. */
export const MAX_COMMAND_BYTES = 1440 * 1024;

/** Why this object leaves the origin no room to say what became of it, if it does not. */
export function sizeProblem({ metadata, spec }: ClusterController): string | undefined {
  const annotations = { ...metadata.annotations, [RUN_ANNOTATION]: undefined };
  const bytes = storedBytes(JSON.stringify([metadata.labels, annotations, spec]));
  if (bytes <= MAX_COMMAND_BYTES) return undefined;
  return (
    `the command takes ${Math.ceil(bytes / 1024)} KiB as stored, and the limit is ${MAX_COMMAND_BYTES / 1024} KiB; ` +
    "put its content in a Secret, and name that in bodyFrom or manifestsFrom"
  );
}
