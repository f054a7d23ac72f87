import * as z from "zod";
import { parseValue } from "../runtime/parse.ts";
import type { ObjectRef } from "./manifest.ts";

export type Readiness = { state: "ready" } | { state: "waiting" | "failed"; cause: string };

const count = z.number().default(0);
const conditionSchema = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
});

/** The fields of all four kinds that the rules read. */
const workloadSchema = z.object({
  metadata: z.object({ generation: count }),
  spec: z.object({
    replicas: z.number().default(1),
    updateStrategy: z
      .object({ type: z.string().optional(), rollingUpdate: z.object({ partition: count }).optional() })
      .optional(),
  }),
  status: z
    .object({
      observedGeneration: count,
      conditions: z.array(conditionSchema).default([]),
      replicas: count,
      updatedReplicas: count,
      readyReplicas: count,
      availableReplicas: count,
      currentRevision: z.string().optional(),
      updateRevision: z.string().optional(),
      desiredNumberScheduled: count,
      updatedNumberScheduled: count,
      numberAvailable: count,
    })
    .prefault({}),
});
type Workload = z.infer<typeof workloadSchema>;

const READY: Readiness = { state: "ready" };
const UNSEEN = waiting("its controller has not seen the change");

const WORKLOADS = new Map([
  ["apps/v1/Deployment", { plural: "deployments", rule: deployment }],
  ["apps/v1/StatefulSet", { plural: "statefulsets", rule: statefulSet }],
  ["apps/v1/DaemonSet", { plural: "daemonsets", rule: daemonSet }],
  ["batch/v1/Job", { plural: "jobs", rule: job }],
]);

type TypeRef = Pick<ObjectRef, "apiVersion" | "kind">;

/** Undefined for a kind that there is no waiting for. */
export function workloadPlural({ apiVersion, kind }: TypeRef): string | undefined {
  return WORKLOADS.get(`${apiVersion}/${kind}`)?.plural;
}

/** The rules of `kubectl rollout status`, and a Job's conditions. Throws if the object is malformed. */
export function readinessOf({ apiVersion, kind }: TypeRef, object: unknown): Readiness {
  return WORKLOADS.get(`${apiVersion}/${kind}`)?.rule(parseValue(workloadSchema, object, `the ${kind}`)) ?? READY;
}

function deployment({ metadata, spec, status }: Workload): Readiness {
  // First, because an exceeded deadline may be that of the change before.
  if (status.observedGeneration < metadata.generation) return UNSEEN;
  if (status.conditions.some(({ type, reason }) => type === "Progressing" && reason === "ProgressDeadlineExceeded")) {
    return { state: "failed", cause: "it exceeded its progress deadline" };
  }
  const { replicas, updatedReplicas: updated, availableReplicas: available } = status;
  if (updated < spec.replicas) return waiting(`${updated} of ${spec.replicas} replicas are updated`);
  if (replicas > updated) return waiting(`${replicas - updated} of ${replicas} replicas are old`);
  return available < updated ? waiting(`${available} of ${updated} updated replicas are available`) : READY;
}

function statefulSet({ metadata, spec, status }: Workload): Readiness {
  if (status.observedGeneration < metadata.generation) return UNSEEN;
  const { type, rollingUpdate } = spec.updateStrategy ?? {};
  if (type === "OnDelete") return READY;
  if (status.readyReplicas < spec.replicas)
    return waiting(`${status.readyReplicas} of ${spec.replicas} pods are ready`);
  const wanted = spec.replicas - (rollingUpdate?.partition ?? 0);
  const isUpdated = rollingUpdate ? status.updatedReplicas >= wanted : status.updateRevision === status.currentRevision;
  return isUpdated ? READY : waiting(`${status.updatedReplicas} of ${wanted} pods are updated`);
}

function daemonSet({ metadata, spec, status }: Workload): Readiness {
  if (status.observedGeneration < metadata.generation) return UNSEEN;
  if (spec.updateStrategy?.type === "OnDelete") return READY;
  const { desiredNumberScheduled: wanted, updatedNumberScheduled: updated, numberAvailable: available } = status;
  if (updated < wanted) return waiting(`${updated} of ${wanted} pods are updated`);
  return available < wanted ? waiting(`${available} of ${wanted} updated pods are available`) : READY;
}

function job({ status }: Workload): Readiness {
  const holding = status.conditions.filter((condition) => condition.status === "True");
  const failure = holding.find(({ type }) => type === "Failed");
  if (failure)
    return { state: "failed", cause: ["it failed", failure.reason, failure.message].filter(Boolean).join(": ") };
  return holding.some(({ type }) => type === "Complete") ? READY : waiting("it has not completed");
}

function waiting(cause: string): Readiness {
  return { state: "waiting", cause };
}
