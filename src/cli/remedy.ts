/** Whether a retry can help a result, and what would where it cannot. */
import type { CommandSpec } from "../api/cluster-controller.ts";
import { hasCarrier } from "../api/cluster-controller.ts";
import { isTroubled } from "../api/result.ts";
import { VERDICTS } from "../commands/origin/verdict.ts";
import { groupBy } from "../runtime/collections.ts";
import { nameList } from "../views/names.ts";
import type { Standing } from "../views/results.ts";

export interface Remedy {
  advice: string;
  /** What a retry would run into again. Only the request cannot have been put right since. */
  cause: "request" | "cluster" | "membership" | "laterWrite";
}

/** These refusals come of what a cluster holds, though their codes blame the request. */
const OF_THE_CLUSTER = /admission ?(webhook|policy)|immutable|forbidden|already allocated|unknown field|withheld/i;

/** Undefined where the same command may well succeed next time. */
export function remedyFor(result: Standing, spec: CommandSpec): Remedy | undefined {
  const { state, code, message, supersededBy, objects = [] } = result;
  if (supersededBy) return { cause: "laterWrite", advice: `${supersededBy} came later, and its change stands` };
  if (message === VERDICTS.notKnown.message) {
    return { cause: "membership", advice: "there is no such cluster; `clustercontroller tree` lists them" };
  }
  if (message === VERDICTS.revoked.message) {
    return { cause: "membership", advice: "it is revoked; leave it out of the selector" };
  }
  if (state !== "Failed") return undefined;
  if (spec.method === "POST" && code !== undefined && code < 300) {
    return { cause: "request", advice: "it was created, and did not become ready; mend it there, or delete it first" };
  }
  const troubled = objects.filter(isTroubled);
  const remedies = (troubled.length > 0 ? troubled : [result]).map((refusal) => remedyForRefusal(refusal, spec));
  if (remedies.includes(undefined)) return undefined;
  return remedies.find((remedy) => remedy?.cause === "cluster") ?? remedies[0];
}

function remedyForRefusal(
  { code, message = "", body = "" }: Pick<Standing, "code" | "message" | "body">,
  spec: CommandSpec,
): Remedy | undefined {
  const text = `${message} ${body}`;
  const isRequest = spec.url !== undefined;
  const inCluster = (advice: string): Remedy => ({ cause: "cluster", advice });
  if (message.startsWith("the cluster serves no "))
    return inCluster("install the kind's CRD, or correct the apiVersion");
  switch (code) {
    case 404:
      return inCluster(isRequest ? "nothing is at that URL; check it" : "create the namespace, or add it to the files");
    case 409:
      if (/Apply failed with \d+ conflict/.test(text)) {
        return inCluster(
          `another manager owns a field; ${isRequest ? "force=true in the URL" : "--force-conflicts"} takes it over`,
        );
      }
      if (spec.method === "POST") return inCluster("it exists already; `clustercontroller apply` creates or updates");
      return spec.method === "PUT" ? inCluster("the object has changed; read it again, or use PATCH") : undefined;
    case 405:
      return inCluster("the method is not allowed there; check it and the URL");
    case 415:
      return { cause: "request", advice: "the body's type is not accepted; set --content-type" };
    case 400:
    case 413:
    case 422: {
      const isOwnSecret = Boolean(spec.bodyFrom ?? spec.manifestsFrom) && !hasCarrier(spec);
      const advice = `it was refused as it stands; correct the ${isRequest ? "request" : "manifests"}`;
      return { cause: isOwnSecret || OF_THE_CLUSTER.test(text) ? "cluster" : "request", advice };
    }
    default:
      return undefined;
  }
}

/** The origin deletes the carrier of a dry run once that is complete. */
export function hasLostContent(spec: CommandSpec, pending: number): boolean {
  return Boolean(spec.dryRun) && pending === 0 && hasCarrier(spec);
}

/** Each piece of advice once, after the clusters that it is for. */
export function adviceLines(results: readonly (readonly [string, Standing])[], spec: CommandSpec): string[] {
  return [...groupBy(results, ([, result]) => remedyFor(result, spec)?.advice)].flatMap(([advice, members]) => {
    const names = members.map(([name]) => name);
    return advice ? `  ${nameList(names, 5)}: ${advice}` : [];
  });
}
