import { type ClusterController, RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import { RETRIED_BY_DEFAULT, type Result } from "../../api/result.ts";
import { supersederOf } from "../supersession.ts";

export function retryOf({ metadata }: ClusterController): string | undefined {
  return metadata.annotations?.[RETRY_ANNOTATION];
}

export function isForced(retry: string | undefined): boolean {
  return retry?.split(":")[2] === "force";
}

/** Without force, a cluster would only find a superseded write superseded again. */
export function isRetried(retry: string, result: Result): boolean {
  const states: readonly string[] = retry.split(":")[1]?.split(",") ?? RETRIED_BY_DEFAULT;
  return result.state !== "Succeeded" && states.includes(result.state) && (isForced(retry) || !supersederOf(result));
}
