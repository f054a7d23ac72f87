import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { resourceAt } from "../api/resource-url.ts";
import { isApplied, type ObjectResult } from "../api/result.ts";
import { retryAfterMs } from "../kube/errors.ts";
import type { RawResponse } from "../kube/exchange.ts";
import { FIELD_MANAGER } from "../kube/objects.ts";
import { isRecord, jsonOrUndefined } from "../runtime/parse.ts";
import { provesNoChange } from "./certainty.ts";
import { type ApplyClient, type Call, isSuccess, mayHaveArrived, wasNeverSent } from "./client.ts";
import { Discovery } from "./discovery.ts";
import { fieldsOf, type ObjectRef, objectPathOf, refOf } from "./manifest.ts";
import { discreetRefusalOf, isForMissingNamespace, refusalOf } from "./refusal.ts";

interface Manifest {
  json: string;
  ref: ObjectRef;
}

export interface AppliedObject extends ObjectResult {
  /** Where the object is, and what the API server answered that it had stored. */
  stored?: { path: string; object: Record<string, unknown> };
}
type Fate = Pick<AppliedObject, "outcome" | "code" | "message" | "stored">;

const THROTTLED_WAIT_MS = 1000;
/** The API server reads an apply as YAML, which refuses or rewrites these where JSON lets them stand. */
const UNSAFE_IN_YAML = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

const crdSchema = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean() })),
  }),
});

export interface ApplyOptions {
  /** For manifests that name none. */
  namespace: string;
  forceConflicts: boolean;
  dryRun: boolean;
  /** The manifests came from a Secret, so no result may repeat any of them. */
  confidential?: boolean | undefined;
}

/** Applies manifests, each given as JSON text. One that fails does not stop the others. Never throws. */
export async function applyAll(
  manifests: readonly string[],
  options: ApplyOptions,
  client: ApplyClient,
): Promise<AppliedObject[]> {
  const applier = new Applier(options, client);
  const objects: AppliedObject[] = [];
  for (const manifest of inApplyOrder(manifests)) objects.push(await applier.apply(manifest));
  return objects;
}

/** Namespaces and CRDs go first, since others need them. */
function inApplyOrder(manifests: readonly string[]): Manifest[] {
  const rank = ({ ref }: Manifest): number => (isNamespace(ref) || isCrd(ref) ? 0 : 1);
  return manifests.map((json) => ({ json, ref: refOf(fieldsOf(json)) })).sort((a, b) => rank(a) - rank(b));
}

/** Applies the manifests of one set, and remembers what the earlier ones mean for the later. */
class Applier {
  readonly #options: ApplyOptions;
  readonly #client: ApplyClient;
  readonly #discovery: Discovery;
  readonly #newNamespaces = new Set<string>();
  /** The kinds that this set's CRDs define, by `apiVersion/kind`. */
  readonly #defined = new Map<string, { namespaced: boolean }>();
  #isUnreachable = false;

  constructor(options: ApplyOptions, client: ApplyClient) {
    this.#options = options;
    this.#client = client;
    this.#discovery = new Discovery(client);
  }

  /** Never throws. */
  async apply(manifest: Manifest): Promise<AppliedObject> {
    let { ref } = manifest;
    if (this.#client.isOver) return { ...ref, outcome: "Skipped", message: this.#client.timeoutMessage };
    if (this.#isUnreachable) return { ...ref, outcome: "Skipped", message: "the API server could not be reached" };
    try {
      const { dryRun } = this.#options;
      const defined = this.#defined.get(`${ref.apiVersion}/${ref.kind}`);
      const served = await this.#discovery.find(ref, defined !== undefined && !dryRun);
      if (!served && defined && dryRun) return { ...this.#placed(ref, defined), ...unchecked("CRD") };
      if (!served)
        return { ...ref, outcome: "Failed", message: `the cluster serves no ${ref.kind} in ${ref.apiVersion}` };
      ref = this.#placed(ref, served);
      const result = { ...ref, ...(await this.#write(manifest, ref, objectPathOf(ref, served.name))) };
      if (isApplied(result)) this.#remember(manifest, result);
      return result;
    } catch (error) {
      this.#isUnreachable = wasNeverSent(error);
      return { ...ref, outcome: "Failed", message: this.#client.explain(error) };
    }
  }

  #placed({ apiVersion, kind, namespace, name }: ObjectRef, { namespaced }: { namespaced: boolean }): ObjectRef {
    return { apiVersion, kind, ...(namespaced && { namespace: namespace ?? this.#options.namespace }), name };
  }

  /** Throws only if the object surely has not changed. */
  async #write(manifest: Manifest, ref: ObjectRef, path: string): Promise<Fate> {
    const { dryRun, forceConflicts, confidential } = this.#options;
    const before = await this.#send({ method: "GET", path });
    if (this.#client.isOver) return { outcome: "Skipped", message: this.#client.timeoutMessage };
    let response: RawResponse;
    try {
      response = await this.#send({
        method: "PATCH",
        path: `${path}?fieldManager=${FIELD_MANAGER}&fieldValidation=Strict${forceConflicts ? "&force=true" : ""}${dryRun ? "&dryRun=All" : ""}`,
        contentType: "application/apply-patch+yaml",
        body: manifest.json.replace(UNSAFE_IN_YAML, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`),
      });
    } catch (error) {
      if (dryRun || !mayHaveArrived(error)) throw error;
      return { outcome: "Unknown", message: this.#client.explain(error) };
    }
    if (isSuccess(response)) {
      const stored = { path, object: fieldsOf(response.body.toString()) };
      if (response.status === 201) return { outcome: "Created", stored };
      return { outcome: isSuccess(before) && isSameObject(before, response) ? "Unchanged" : "Configured", stored };
    }
    if (dryRun && isForMissingNamespace(response) && this.#newNamespaces.has(ref.namespace ?? "")) {
      return unchecked("namespace");
    }
    return {
      outcome: dryRun || provesNoChange(response, "PATCH", resourceAt(path)) ? "Failed" : "Unknown",
      ...(response.status >= 100 && { code: response.status }),
      message: confidential || ref.kind === "Secret" ? discreetRefusalOf(response) : refusalOf(response),
    };
  }

  /** A long list of manifests can meet the API server's flow control, which refuses before it does anything. */
  async #send(call: Call): Promise<RawResponse> {
    for (;;) {
      const response = await this.#client.send(call);
      if (response.status !== 429) return response;
      if (!(await this.#client.pause(retryAfterMs(response.headers) || THROTTLED_WAIT_MS))) return response;
    }
  }

  #remember(manifest: Manifest, result: ObjectResult): void {
    if (isNamespace(result) && result.outcome === "Created") this.#newNamespaces.add(result.name);
    const spec = isCrd(result) ? crdSchema.safeParse(fieldsOf(manifest.json)).data?.spec : undefined;
    if (!spec) return;
    for (const { name } of spec.versions.filter(({ served }) => served)) {
      this.#defined.set(`${spec.group}/${name}/${spec.names.kind}`, { namespaced: spec.scope === "Namespaced" });
    }
  }
}

function unchecked(need: "namespace" | "CRD"): Fate {
  return { outcome: "Created", message: `not checked, because a dry run does not apply its ${need}` };
}

function isNamespace({ apiVersion, kind }: ObjectRef): boolean {
  return apiVersion === "v1" && kind === "Namespace";
}

function isCrd({ apiVersion, kind }: ObjectRef): boolean {
  return apiVersion.startsWith("apiextensions.k8s.io/") && kind === "CustomResourceDefinition";
}

/** Not by resourceVersion, which a dry run leaves as it is, and a controller's write of the status does not. */
function isSameObject(before: RawResponse, after: RawResponse): boolean {
  const [first, second] = [before, after].map(({ body }) => {
    const object = jsonOrUndefined(body.toString());
    if (!isRecord(object) || !isRecord(object.metadata)) return undefined;
    return { ...object, status: null, metadata: { ...object.metadata, resourceVersion: null, managedFields: null } };
  });
  return first !== undefined && isDeepStrictEqual(first, second);
}
