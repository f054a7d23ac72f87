import * as z from "zod";
import { GROUP } from "../../api/kind.ts";
import type { KubeObject, Resource } from "../../api/meta.ts";
import { ELECT_ANNOTATION, NAMESPACE_LABEL, SCHEDULER_NAME } from "../../api/target.ts";
import type { KubeClient } from "../../kube/client.ts";
import { ApiError } from "../../kube/errors.ts";
import type { Call } from "../../kube/serving.ts";
import { messageOf } from "../../runtime/errors.ts";
import { parseJson } from "../../runtime/parse.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { constraintsOf } from "../source/placement.ts";

export const WEBHOOK_PATH = "/elect";
export const WEBHOOK_NAME = "clustercontroller-elect";
/** The API server takes no larger object. */
const MAX_REVIEW_BYTES = 4 * 1024 * 1024;

export const mutatingWebhooks: Resource<KubeObject & { webhooks?: object[] }> = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  plural: "mutatingwebhookconfigurations",
  namespaced: false,
};

const reviewSchema = z.object({
  request: z.object({
    uid: z.string(),
    object: z.object({ metadata: z.object({ annotations: z.record(z.string(), z.unknown()).optional() }) }),
  }),
});

/** Gives a function that registers the webhook. It writes only if the CA or the object has changed since it last did. */
export function webhookRegistrar(client: KubeClient, origin: string): (ca: string) => Promise<void> {
  const objects = client.resource(mutatingWebhooks);
  let last: { ca: string; version: string | undefined } | undefined;
  return async (ca) => {
    if (last?.ca === ca && (await objects.get(WEBHOOK_NAME))?.metadata.resourceVersion === last.version) return;
    const saved = await objects.apply({ metadata: { name: WEBHOOK_NAME }, webhooks: [webhookAt(origin, ca)] });
    last = { ca, version: saved.metadata.resourceVersion };
  };
}

/** The API server itself picks out the elected pods, so while the daemon is down no other pod is held up. */
function webhookAt(origin: string, ca: string): object {
  return {
    name: `elect.${GROUP}`,
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    // To let it through would run it here, where its author did not want it.
    failurePolicy: "Fail",
    clientConfig: { url: origin + WEBHOOK_PATH, caBundle: Buffer.from(ca).toString("base64") },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"], scope: "Namespaced" }],
    namespaceSelector: { matchLabels: { [NAMESPACE_LABEL]: "enabled" } },
    matchConditions: [
      {
        name: "elected",
        expression: `has(object.metadata.annotations) && '${ELECT_ANNOTATION}' in object.metadata.annotations`,
      },
      { name: "unbound", expression: "!has(object.spec.nodeName)" },
      {
        name: "not-of-a-daemon-set",
        expression:
          "!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')",
      },
    ],
  };
}

/** One left from when the daemon had `--offload-listen` would refuse elected pods for ever. */
export async function removeWebhook(client: KubeClient, { log }: Runtime): Promise<void> {
  try {
    const objects = client.resource(mutatingWebhooks);
    if (await objects.get(WEBHOOK_NAME)) await objects.delete(WEBHOOK_NAME);
  } catch (error) {
    log.debug({ cause: messageOf(error) }, "cannot look for an old webhook");
  }
}

/** It needs no authentication: it changes nothing here, and tells its caller nothing. */
export async function answerReview({ request, response }: Call): Promise<void> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  let review: z.infer<typeof reviewSchema>;
  try {
    for await (const chunk of request as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > MAX_REVIEW_BYTES) throw new Error(`the review is over the limit of ${MAX_REVIEW_BYTES} bytes`);
      chunks.push(chunk);
    }
    review = parseJson(reviewSchema, Buffer.concat(chunks).toString(), "the review");
  } catch (error) {
    throw new ApiError(400, "BadRequest", messageOf(error));
  }
  const { uid, object } = review.request;
  const answer = {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, ...verdictOn(object.metadata.annotations) },
  };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(answer));
}

function verdictOn(annotations: Record<string, unknown> | undefined): object {
  try {
    constraintsOf(annotations);
  } catch (error) {
    return { allowed: false, status: { code: 422, message: messageOf(error) } };
  }
  const patch = [{ op: "add", path: "/spec/schedulerName", value: SCHEDULER_NAME }];
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
}
