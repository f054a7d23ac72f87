/** Brings a running pod up to date with its DelegatePod's template, and leaves alone what this cluster has put on it. */
import * as z from "zod";
import { DELEGATE_LABEL, type DelegatePod, type PodTemplate } from "../../api/delegate-pod.ts";
import { GROUP } from "../../api/kind.ts";
import { PEER_LABEL } from "../../api/peering.ts";
import type { Allowance } from "../../api/source.ts";
import type { Pod, PodSpec } from "../../api/workloads.ts";
import { digestOf } from "../../runtime/digest.ts";
import { isRecord, parseJson } from "../../runtime/parse.ts";
import { fixedPartOf, imagesOf, mergePatchOf, withImages } from "../editable.ts";
import { valuesAt } from "../files.ts";
import { baselineViolations } from "./pod-security.ts";
import { podFor, Refusal } from "./vetting.ts";

/** On the pod: digests of what its source has asked for. They tell the source's edits from this cluster's own. */
export const APPLIED_ANNOTATION = `${GROUP}/applied`;
const NEVER_EDITED = [DELEGATE_LABEL, PEER_LABEL, APPLIED_ANNOTATION];

const digests = z.record(z.string(), z.string());
const appliedSchema = z.object({
  version: z.literal(1),
  fixed: z.string(),
  labels: digests,
  annotations: digests,
  images: digests,
  deadline: z.string(),
  tolerations: z.string(),
});
type Applied = z.infer<typeof appliedSchema>;
type Strings = Record<string, string>;

interface Edit {
  /** A merge patch for the pod, if it needs one. */
  patch?: { metadata?: object; spec?: object } | undefined;
  /** The pod as it would be created now, if the patch carries an edit. */
  asNew?: Pod;
  /** The labels and annotations that the source has changed in vain, because this cluster set them. */
  withheld: string[];
}

export function takesEdits({ metadata }: Pod): boolean {
  return metadata.annotations?.[APPLIED_ANNOTATION] !== undefined;
}

/** A pod that is about to be created from this template. */
export function withApplied(pod: Pod, template: PodTemplate): Pod {
  const annotations = { ...pod.metadata.annotations, [APPLIED_ANNOTATION]: JSON.stringify(appliedOf(template)) };
  return { ...pod, metadata: { ...pod.metadata, annotations } };
}

/** Throws a Refusal unless the Source would let the edited pod start now. */
export function editOf(pod: Pod, delegate: DelegatePod, allowance: Allowance | "local"): Edit {
  const { template } = delegate.spec;
  const asked = appliedOf(template);
  const text = pod.metadata.annotations?.[APPLIED_ANNOTATION];
  if (text === undefined) return adoption(pod, template, asked);
  if (text === JSON.stringify(asked)) return { withheld: [] };
  const applied = parseJson(appliedSchema, text, `the annotation ${APPLIED_ANNOTATION}`);
  // Or a harmless template could be vetted in place of the pod that runs.
  if (asked.fixed !== applied.fixed)
    throw new Refusal("only labels, annotations, images, activeDeadlineSeconds and tolerations can change");
  const asNew = podFor(delegate, allowance);
  if (allowance !== "local") checkAccount(pod, allowance);

  const labels = merged(pod.metadata.labels, applied.labels, template.labels);
  const annotations = merged(pod.metadata.annotations, applied.annotations, template.annotations);
  const record = JSON.stringify({ ...asked, labels: labels.applied, annotations: annotations.applied });
  const patch = mergePatchOf(
    { metadata: { labels: pod.metadata.labels, annotations: pod.metadata.annotations }, spec: pod.spec },
    {
      metadata: { labels: labels.values, annotations: { ...annotations.values, [APPLIED_ANNOTATION]: record } },
      spec: editedSpec(pod.spec, template.spec, applied, asked),
    },
  );
  const withheld = [
    ...labels.withheld.map((key) => `the label ${key}`),
    ...annotations.withheld.map((key) => `the annotation ${key}`),
  ];
  return { patch, asNew, withheld };
}

/** A pod from before edits followed is taken as it is. Its template may have been changed since, unseen. */
function adoption(pod: Pod, template: PodTemplate, asked: Applied): Edit {
  const declared = baselineViolations(template);
  const actual = baselineViolations({ spec: pod.spec });
  const record = actual.every((field) => declared.includes(field)) ? asked : { ...asked, fixed: "" };
  return { patch: { metadata: { annotations: { [APPLIED_ANNOTATION]: JSON.stringify(record) } } }, withheld: [] };
}

/** A new pod would lose an account that is no longer listed, but this one keeps it. */
function checkAccount({ spec }: Pod, { serviceAccounts = [] }: Allowance): void {
  const account = String(spec.serviceAccountName ?? "default");
  const hasNone = account === "default" && spec.automountServiceAccountToken === false;
  if (!hasNone && !serviceAccounts.includes(account))
    throw new Refusal(`it has the service account ${account}, which the Source's allow.serviceAccounts does not list`);
}

function appliedOf({ labels = {}, annotations = {}, spec }: PodTemplate): Applied {
  const each = (entries: Iterable<[string, unknown]>): Strings =>
    Object.fromEntries([...entries].map(([key, value]) => [key, shortDigestOf(value)]));
  const editable = (map: Strings): Strings => each(Object.entries(map).filter(([key]) => !NEVER_EDITED.includes(key)));
  return {
    version: 1,
    fixed: digestOf(JSON.stringify(fixedPartOf(spec))),
    labels: editable(labels),
    annotations: editable(annotations),
    images: each(imagesOf(spec)),
    deadline: shortDigestOf(spec.activeDeadlineSeconds),
    tolerations: shortDigestOf(spec.tolerations),
  };
}

function shortDigestOf(value: unknown): string {
  return digestOf(JSON.stringify(value ?? null)).slice(0, 12);
}

/** A key is the source's for as long as the pod has what the source last gave it, which may be nothing. */
function merged(
  onPod: Strings = {},
  before: Strings,
  asked: Strings = {},
): { values: Strings; applied: Strings; withheld: string[] } {
  const values = new Map(Object.entries(onPod));
  const applied = new Map(Object.entries(before));
  const wanted = new Map(Object.entries(asked));
  const withheld: string[] = [];
  for (const key of new Set([...wanted.keys(), ...applied.keys()])) {
    const [value, last] = [wanted.get(key), applied.get(key) ?? shortDigestOf(undefined)];
    if (NEVER_EDITED.includes(key) || shortDigestOf(value) === last) continue;
    if (shortDigestOf(values.get(key)) !== last) {
      if (value !== values.get(key)) withheld.push(key);
    } else if (value === undefined) {
      values.delete(key);
      applied.delete(key);
    } else {
      values.set(key, value);
      applied.set(key, shortDigestOf(value));
    }
  }
  return { values: Object.fromEntries(values), applied: Object.fromEntries(applied), withheld };
}

/** Only what the source has changed. Admission may have rewritten an image, and to put it back would restart it. */
function editedSpec(running: PodSpec, wanted: PodSpec, applied: Applied, asked: Applied): PodSpec {
  const changed = [...imagesOf(wanted)].filter(([name]) => asked.images[name] !== applied.images[name]);
  const spec = withImages(running, new Map(changed));
  if (asked.deadline !== applied.deadline && typeof wanted.activeDeadlineSeconds === "number")
    spec.activeDeadlineSeconds = Math.min(wanted.activeDeadlineSeconds, Number(spec.activeDeadlineSeconds ?? Infinity));
  if (asked.tolerations !== applied.tolerations) {
    const all = [running, wanted].flatMap((one) => valuesAt(one, "tolerations")).filter(isRecord);
    const byTaint = new Map(all.map((one) => [JSON.stringify([one.key, one.operator, one.value, one.effect]), one]));
    spec.tolerations = [...byTaint.values()];
  }
  return spec;
}
