import * as z from "zod";
import { GROUP, type Kind } from "./kind.ts";
import { conditionsSchema, type KubeObject } from "./meta.ts";
import type { PodSpec, PodStatus } from "./workloads.ts";

/** On a DelegatePod: which Target of which cluster made it. */
export const SENDER_LABEL = `${GROUP}/sender`;
/** On the pod and the copies that are made for a DelegatePod: its name. */
export const DELEGATE_LABEL = `${GROUP}/delegate`;
/** Holds a DelegatePod until its pod has ended, so that its source never starts a second one too soon. */
export const DELEGATE_FINALIZER = `${GROUP}/delegate`;
/**
 * Lets a delegate outlive the deletion of its CRD. A source that knows of this sets `offered`, and the target then turns
 * that to `spared`. An object cannot be deleted twice, so `cut` is what ends a spared one.
 */
export const LIFELINE_ANNOTATION = `${GROUP}/lifeline`;

export function lifelineOf({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[LIFELINE_ANNOTATION];
}
/** On the ClusterSummary: the public key that a DelegatePod's files are sealed to. */
export const SEALING_KEY_ANNOTATION = `${GROUP}/sealing-key`;

const strings = z.record(z.string(), z.string());
const freeForm = z.object({}).meta({ "x-kubernetes-preserve-unknown-fields": true });
const immutable = { "x-kubernetes-validations": [{ rule: "self == oldSelf", message: "it cannot be changed" }] };

const filesSchema = z.object({
  configMaps: z.array(z.string().max(253)).max(256).describe("The names of the ConfigMaps that follow the pod."),
  secrets: z.array(z.string().max(253)).max(256).describe("The names of the Secrets that follow the pod."),
  version: z.string().max(64).describe("Changes whenever any of them does."),
  sealed: z.string().describe("Their contents, encrypted so that only this cluster's daemon can read them."),
});
export type SealedFiles = z.infer<typeof filesSchema>;

const spec = z.object({
  user: z
    .string()
    .max(512)
    .meta(immutable)
    .describe("Who created it. An admission policy makes sure that this is true."),
  local: z.boolean().optional().describe("This cluster's own daemon made it, for a Target with self."),
  source: z
    .object({ name: z.string().describe("Its name."), uid: z.string().describe("Its UID.") })
    .describe("The pod in the source cluster that it runs for."),
  template: z
    .object({
      labels: strings.optional().describe("The pod's labels."),
      annotations: strings.optional().describe("The pod's annotations."),
      spec: freeForm.describe("The pod's spec."),
    })
    .describe("The pod to run. Edits of its labels, annotations, images, deadline and tolerations follow."),
  replicas: z
    .int()
    .min(0)
    .max(1)
    .optional()
    .meta({ default: 1 })
    .describe("What its pod adds to the number that a PodDisruptionBudget expects. It scales nothing."),
  files: filesSchema.optional().describe("The ConfigMaps and Secrets that the pod may use. It gets copies of its own."),
  gracePeriodSeconds: z.int().min(0).optional().describe("How long the pod has to stop, once this is deleted."),
});

export const MAX_EVENTS = 8;
export const MAX_EVENT_LENGTH = 1024;

const eventSchema = z.object({
  type: z.string().describe("Normal or Warning."),
  reason: z.string().describe("Its reason."),
  message: z.string().describe("Its message, with the names that the source knows."),
});
export type DelegateEvent = z.infer<typeof eventSchema>;

const status = z.object({
  phase: z
    .enum(["Accepted", "Refused", "Evicted"])
    .optional()
    .describe("Evicted means that this cluster is deleting the pod, or has. It is never made again."),
  message: z.string().optional().describe("Why it was refused."),
  node: z.string().optional().describe("The node that the pod was scheduled to."),
  pod: freeForm.optional().describe("The pod's status."),
  events: z.array(eventSchema).max(MAX_EVENTS).optional().describe("The pod's latest Events."),
  takesEdits: z.boolean().optional().describe("Edits of the template reach the pod."),
  conditions: conditionsSchema.optional().describe("Ready is True while its pod is ready, and otherwise says why not."),
});

const schema = z
  .object({
    spec: spec.describe("The pod that another cluster asks for."),
    status: status.optional().describe("What became of it."),
  })
  .describe(
    "A pod that another cluster wants to run here. The daemon checks it against that cluster's Source, and runs it.",
  );

export interface PodTemplate {
  labels?: Record<string, string> | undefined;
  annotations?: Record<string, string> | undefined;
  spec: PodSpec;
}

export type DelegateStatus = Omit<z.infer<typeof status>, "pod"> & { pod?: PodStatus | undefined };

export interface DelegatePod extends KubeObject {
  spec: Omit<z.infer<typeof spec>, "template"> & { template: PodTemplate };
  status?: DelegateStatus;
}

/** Its pod finished before anyone told it to stop, so its result stands whatever is deleted later. */
export function hasRunItsCourse({ status }: DelegatePod): boolean {
  return status?.phase === "Accepted" && (status.pod?.phase === "Succeeded" || status.pod?.phase === "Failed");
}

export const delegatePods: Kind<DelegatePod> = {
  apiVersion: `${GROUP}/v1alpha1`,
  kind: "DelegatePod",
  plural: "delegatepods",
  namespaced: true,
  // A PodDisruptionBudget asks each pod's controller for its scale, and allows nothing if one has none.
  hasScale: true,
  schema,
  columns: [
    { name: "Phase", type: "string", jsonPath: ".status.phase" },
    { name: "Pod", type: "string", jsonPath: ".status.pod.phase" },
    { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: "Node", type: "string", jsonPath: ".status.node" },
    { name: "User", type: "string", jsonPath: ".spec.user" },
    { name: "Message", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1 },
  ],
};
