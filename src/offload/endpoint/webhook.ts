import { isDeepStrictEqual } from "node:util";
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
import { choiceOfNodeSchema, keepHome, TOLERATES_BY_CHANCE } from "../source/keep-home.ts";
import { constraintsOf } from "../source/placement.ts";

export const WEBHOOK_NAME = "clustercontroller-elect";
/** The API server takes no larger object. */
const MAX_REVIEW_BYTES = 4 * 1024 * 1024;

export const mutatingWebhooks: Resource<KubeObject & { webhooks?: object[] }> = {
  apiVersion: "admissionregistration.k8s.io/v1",
  kind: "MutatingWebhookConfiguration",
  plural: "mutatingwebhookconfigurations",
  namespaced: false,
};

const electedSchema = z.object({ metadata: z.object({ annotations: z.record(z.string(), z.unknown()).optional() }) });
const bystanderSchema = z.object({ spec: choiceOfNodeSchema });

/** By path. They need no authentication: they change nothing here, and tell their caller nothing. */
export const REVIEWERS = new Map<string, (call: Call) => Promise<void>>([
  ["/elect", reviewer(electedSchema, ({ metadata }) => verdictOn(metadata.annotations))],
  ["/keep-home", reviewer(bystanderSchema, ({ spec }) => allowedWith(keepHome(spec)))],
]);

interface Registration {
  ca: string;
  hasVirtualNodes: boolean;
}

/** Gives a function that registers the webhooks. It writes only if they or the object have changed since it last did. */
export function webhookRegistrar(client: KubeClient, origin: string): (wanted: Registration) => Promise<void> {
  const objects = client.resource(mutatingWebhooks);
  let last: { wanted: Registration; version: string | undefined } | undefined;
  return async (wanted) => {
    const isSame = isDeepStrictEqual(last?.wanted, wanted);
    if (isSame && (await objects.get(WEBHOOK_NAME))?.metadata.resourceVersion === last?.version) return;
    const saved = await objects.apply({ metadata: { name: WEBHOOK_NAME }, webhooks: webhooksAt(origin, wanted) });
    last = { wanted, version: saved.metadata.resourceVersion };
  };
}

/** The API server itself picks out the pods, so while the daemon is down only elected ones are refused. */
function webhooksAt(origin: string, { ca, hasVirtualNodes }: Registration): object[] {
  const webhook = (name: string, conditions: object[]): object => ({
    name: `${name}.${GROUP}`,
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
    clientConfig: { url: `${origin}/${name}`, caBundle: Buffer.from(ca).toString("base64") },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"], scope: "Namespaced" }],
    matchConditions: [
      ...conditions,
      { name: "unbound", expression: "!has(object.spec.nodeName)" },
      {
        name: "not-of-a-daemon-set",
        expression:
          "!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner, owner.kind == 'DaemonSet')",
      },
    ],
  });
  const isElected = `has(object.metadata.annotations) && '${ELECT_ANNOTATION}' in object.metadata.annotations`;
  const elect = {
    ...webhook("elect", [{ name: "elected", expression: isElected }]),
    // To let it through would run it here, where its author did not want it.
    failurePolicy: "Fail",
    namespaceSelector: { matchLabels: { [NAMESPACE_LABEL]: "enabled" } },
  };
  // It comes second, so that it sees which pods the first has elected.
  const home = { ...webhook("keep-home", TOLERATES_BY_CHANCE), failurePolicy: "Ignore", timeoutSeconds: 2 };
  return hasVirtualNodes ? [elect, home] : [elect];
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

function reviewer<T>(podSchema: z.ZodType<T>, judge: (pod: T) => object): (call: Call) => Promise<void> {
  const reviewSchema = z.object({ request: z.object({ uid: z.string(), object: podSchema }) });
  return async ({ request, response }) => {
    const { uid, object } = (await readReview(request, reviewSchema)).request;
    const answer = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response: { uid, ...judge(object) } };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(answer));
  };
}

async function readReview<T>(body: AsyncIterable<Buffer>, schema: z.ZodType<T>): Promise<T> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > MAX_REVIEW_BYTES) throw new Error(`the review is over the limit of ${MAX_REVIEW_BYTES} bytes`);
      chunks.push(chunk);
    }
    return parseJson(schema, Buffer.concat(chunks).toString(), "the review");
  } catch (error) {
    throw new ApiError(400, "BadRequest", messageOf(error));
  }
}

function verdictOn(annotations: Record<string, unknown> | undefined): object {
  try {
    constraintsOf(annotations);
  } catch (error) {
    return { allowed: false, status: { code: 422, message: messageOf(error) } };
  }
  return allowedWith([{ op: "add", path: "/spec/schedulerName", value: SCHEDULER_NAME }]);
}

function allowedWith(patch: object[]): object {
  return { allowed: true, patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") };
}
