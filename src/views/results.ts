import { STATUS_CODES } from "node:http";
import * as z from "zod";
import { type ClusterController, COMMAND_DEFAULTS, isWrite } from "../api/cluster-controller.ts";
import { hasLongNumber } from "../api/manifests.ts";
import { isTroubled, type ObjectResult, type Result, RUN_LABEL, resultSlices, storedResults } from "../api/result.ts";
import type { KubeClient } from "../kube/client.ts";
import { entry } from "../runtime/collections.ts";
import { jsonOrUndefined } from "../runtime/parse.ts";
import { nameOrder } from "./names.ts";

/** A cluster's result, or that it has none yet. */
export type Standing = Omit<Result, "state" | "timestamp"> & { state: Result["state"] | "Pending" };

/** Clusters with one outcome. */
export interface ResultGroup<Shown extends Standing = Result> {
  names: string[];
  result: Shown;
  /** The body, or the name of the object that it holds. */
  text: string;
}

export async function loadResults(client: KubeClient, { status }: ClusterController): Promise<Map<string, Result>> {
  const run = status?.run;
  const slices = run?.slices
    ? await client.resource(resultSlices).list({ labelSelector: `${RUN_LABEL}=${run.id}` })
    : [];
  return storedResults(status?.results, slices);
}

export function applies({ spec }: ClusterController): boolean {
  return Boolean(spec.manifests ?? spec.manifestsFrom);
}

export function writes(command: ClusterController): boolean {
  return applies(command) || isWrite(command.spec.method ?? COMMAND_DEFAULTS.method);
}

/** The words for what became of a cluster, with those that need a person last. */
export const OUTCOMES = ["Succeeded", "Superseded", "Failed", "Unknown", "Expired", "Skipped", "Pending"] as const;

/** A superseded write is stored as Failed, but nothing went wrong with it. */
export function outcomeOf({ state, supersededBy }: Standing): (typeof OUTCOMES)[number] {
  return supersededBy ? "Superseded" : state;
}

/**
 * Equal results once, the largest group first. A write is answered with the whole object, which differs everywhere by
 * its UID, so with `nameObjects` only its name counts.
 */
export function groupResults<Shown extends Standing>(
  results: ReadonlyMap<string, Shown>,
  { nameObjects }: { nameObjects: boolean },
): ResultGroup<Shown>[] {
  const groups = new Map<string, ResultGroup<Shown>>();
  const order = nameOrder();
  for (const [name, result] of [...results].sort(([a], [b]) => order(a, b))) {
    const written = nameObjects && result.state === "Succeeded" ? objectName(result.body) : undefined;
    const text = written ?? result.body ?? "";
    const key = JSON.stringify([result.state, result.code, result.message, result.truncated, result.objects, text]);
    entry(groups, key, () => ({ names: [], result, text })).names.push(name);
  }
  return [...groups.values()].sort((a, b) => b.names.length - a.names.length);
}

export function headingOf(result: Standing): string {
  const { code } = result;
  return outcomeOf(result) + (code === undefined ? "" : ` (${[code, STATUS_CODES[code] ?? []].flat().join(" ")})`);
}

/** Which outcomes a shortened list keeps first. */
const BY_INTEREST = ["Failed", "Unknown", "Configured", "Created", "Skipped", "Unchanged"] as const;

export function objectLines(objects: readonly ObjectResult[], most: number): string[] {
  // A warning, or a hook that was left out, comes straight after the failures.
  const rank = (object: ObjectResult): number =>
    object.message && !isTroubled(object) ? BY_INTEREST.indexOf("Unknown") + 0.5 : BY_INTEREST.indexOf(object.outcome);
  const ranked = objects.toSorted((a, b) => rank(a) - rank(b));
  const hidden = new Set(ranked.slice(most));
  const lines = objects
    .filter((object) => !hidden.has(object))
    .flatMap(({ outcome, kind, namespace, name, message = "" }) => [
      `${outcome.padEnd(10)}  ${kind} ${namespace ? `${namespace}/` : ""}${name}`,
      ...linesOf(message).map((line) => `${"".padEnd(14)}${line}`),
    ]);
  const sums = BY_INTEREST.flatMap((outcome) => {
    const { length } = [...hidden].filter((object) => object.outcome === outcome);
    return length > 0 ? `${length} more ${outcome}` : [];
  });
  return sums.length > 0 ? [...lines, `... ${sums.join(", ")}`] : lines;
}

export function linesOf(text: string): string[] {
  return text.trim() === "" ? [] : text.trimEnd().split(/\r?\n/);
}

const failureSchema = z.object({ kind: z.literal("Status"), status: z.literal("Failure"), message: z.string() });
const objectSchema = z.object({
  kind: z.string(),
  metadata: z.object({ name: z.string(), namespace: z.string().optional() }),
});

function objectName(body: string | undefined): string | undefined {
  const { data } = objectSchema.safeParse(jsonOrUndefined(body ?? ""));
  return data && `${data.kind} ${[data.metadata.namespace ?? [], data.metadata.name].flat().join("/")}`;
}

/** A Kubernetes error as its message, and other JSON indented, without `managedFields`, as kubectl shows it. */
export function readable(body: string): string {
  const json = jsonOrUndefined(body);
  const failure = failureSchema.safeParse(json).data;
  if (failure) return failure.message;
  if (typeof json !== "object" || hasLongNumber(body)) return body;
  try {
    return JSON.stringify(json, (key, value) => (key === "managedFields" ? undefined : value), 2);
  } catch {
    // It is nested too deeply to indent.
    return body;
  }
}
