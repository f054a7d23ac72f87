import { resourceAt } from "../api/resource-url.ts";
import { type ObjectResult, SKIPPED_HOOK } from "../api/result.ts";
import type { RawResponse } from "../kube/exchange.ts";
import { provesNoChange } from "./certainty.ts";
import { type ApplyClient, isSuccess, wasNeverSent } from "./client.ts";
import { isSameObject } from "./compare.ts";
import { Definitions } from "./definitions.ts";
import { Discovery } from "./discovery.ts";
import { isUnwantedHook } from "./hooks.ts";
import { exactFieldsOf, type Fields, fieldsOf, metadataOf, type ObjectRef, objectPathOf } from "./manifest.ts";
import { inApplyOrder, isCrd, isNamespace, type Manifest } from "./order.ts";
import {
  discreetRefusalOf,
  isForExclusiveFields,
  isForMissingNamespace,
  isForSchema,
  isStale,
  refusalOf,
} from "./refusal.ts";
import { holdsSecret } from "./secret.ts";
import { warningsOf } from "./warnings.ts";
import { sendPatiently, Unanswered, type Written, write } from "./write.ts";

export interface AppliedObject extends ObjectResult {
  /** Where the object is, and what the API server answered that it had stored. */
  stored?: { path: string; object: Record<string, unknown> };
}
type Fate = Pick<AppliedObject, "outcome" | "code" | "message" | "stored">;

/** For an object that changed between our read and our write. */
const STALE_TRIES = 5;
/** An API server goes on using a CRD's old schema for a moment. The tries are for the whole set. */
const NEW_SCHEMA = { everyMs: 200, tries: 25 };
const BEING_DELETED = "is being deleted; apply it again once that is done";

export interface ApplyOptions {
  /** For manifests that name none. */
  namespace: string;
  forceConflicts: boolean;
  dryRun: boolean;
  /** The manifests came from a Secret, so no result may repeat any of them. */
  confidential?: boolean | undefined;
  /** Narrows `confidential` to the manifests that hold a Secret. */
  onlySecrets?: boolean | undefined;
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

/** Applies the manifests of one set, and remembers what the earlier ones mean for the later. */
class Applier {
  readonly #options: ApplyOptions;
  readonly #client: ApplyClient;
  readonly #discovery: Discovery;
  readonly #definitions = new Definitions();
  readonly #namespaces = new Map<string, "new" | "present" | "terminating">();
  #schemaTries = 0;
  #isUnreachable = false;

  constructor(options: ApplyOptions, client: ApplyClient) {
    this.#options = options;
    this.#client = client;
    this.#discovery = new Discovery(client);
  }

  /** Never throws. */
  async apply(manifest: Manifest): Promise<AppliedObject> {
    let { ref } = manifest;
    if (isUnwantedHook(fieldsOf(manifest.json))) return { ...ref, ...SKIPPED_HOOK };
    if (this.#client.isOver) return { ...ref, outcome: "Skipped", message: this.#client.timeoutMessage };
    if (this.#isUnreachable) return { ...ref, outcome: "Skipped", message: "the API server could not be reached" };
    try {
      const { dryRun } = this.#options;
      const defined = this.#definitions.of(ref);
      const served = defined?.served !== false && (await this.#discovery.find(ref, defined !== undefined && !dryRun));
      if (!served && defined?.served && dryRun) return { ...this.#placed(ref, defined), ...unchecked("apply its CRD") };
      if (!served)
        return { ...ref, outcome: "Failed", message: `the cluster serves no ${ref.kind} in ${ref.apiVersion}` };
      ref = this.#placed(ref, served);
      return { ...ref, ...(await this.#settle({ ...manifest, ref }, objectPathOf(ref, served.name))) };
    } catch (error) {
      if (error instanceof Unanswered) return { ...ref, outcome: "Unknown", message: error.message };
      this.#isUnreachable = wasNeverSent(error);
      return { ...ref, outcome: "Failed", message: this.#client.explain(error) };
    }
  }

  #placed({ apiVersion, kind, namespace, name }: ObjectRef, { namespaced }: { namespaced: boolean }): ObjectRef {
    return { apiVersion, kind, ...(namespaced && { namespace: namespace ?? this.#options.namespace }), name };
  }

  /** Reads the object and writes it, and again if the refusal is one that passes. */
  async #settle({ json, ref }: Manifest, path: string): Promise<Fate> {
    const { dryRun, forceConflicts, confidential, onlySecrets } = this.#options;
    const discreet = ref.kind === "Secret" || (Boolean(confidential) && (!onlySecrets || holdsSecret(json)));
    for (let tries = 1; ; tries++) {
      const before = await sendPatiently({ method: "GET", path }, this.#client);
      // To write blind would lose the record of which fields are to go.
      if (before.status >= 500) return { outcome: "Failed", ...refused(before, discreet) };
      const live = isSuccess(before) ? exactFieldsOf(before.body.toString()) : undefined;
      if (live && isBeingDeleted(live)) return { outcome: "Failed", message: `it ${BEING_DELETED}` };
      // The API server itself refuses only new objects there.
      if (live && ref.namespace && (await this.#isTerminating(ref.namespace))) {
        return { outcome: "Failed", message: `its namespace ${BEING_DELETED}` };
      }
      if (this.#client.isOver) return { outcome: "Skipped", message: this.#client.timeoutMessage };
      const written = await write({ path, manifest: exactFieldsOf(json), live, forceConflicts, dryRun }, this.#client);
      const { response } = written;
      if ((isStale(response) && tries < STALE_TRIES) || (await this.#awaitsSchema(ref, response))) continue;
      const fate = isSuccess(response)
        ? this.#accepted(ref, path, live, written)
        : (this.#excused(ref, live, written) ?? this.#refused(path, response, discreet));
      const lines = [fate.message ?? [], warningsOf(response, discreet)].flat();
      return lines.length > 0 ? { ...fate, message: lines.join("\n") } : fate;
    }
  }

  #accepted(ref: ObjectRef, path: string, live: Fields | undefined, { response, takesOver }: Written): Fate {
    const text = response.body.toString();
    const after = exactFieldsOf(text);
    if (isBeingDeleted(after)) return { outcome: "Failed", message: `it ${BEING_DELETED}` };
    if (isCrd(ref)) this.#definitions.add(live, after);
    const stored = { path, object: fieldsOf(text) };
    const isNew = response.status === 201;
    if (isNew && isNamespace(ref)) this.#namespaces.set(ref.name, "new");
    if (takesOver) return { outcome: "Configured", message: "taken over from kubectl apply", stored };
    const outcome = isNew ? "Created" : live && isSameObject(live, after) ? "Unchanged" : "Configured";
    const isUnchecked = this.#options.dryRun && this.#definitions.of(ref)?.isChanged;
    return { ...(isUnchecked && unchecked("apply its CRD")), outcome, stored };
  }

  /** A dry run's refusal that the real run would not meet. */
  #excused(ref: ObjectRef, live: Fields | undefined, { response, takesOver }: Written): Fate | undefined {
    if (!this.#options.dryRun) return undefined;
    if (isForMissingNamespace(response) && this.#namespaces.get(ref.namespace ?? "") === "new") {
      return unchecked("apply its namespace");
    }
    if (this.#definitions.of(ref)?.isChanged && isForSchema(response)) return unchecked("apply its CRD", live);
    return takesOver && isForExclusiveFields(response) ? unchecked("take it over from kubectl apply", live) : undefined;
  }

  #refused(path: string, response: RawResponse, discreet: boolean): Fate {
    const isSure = this.#options.dryRun || provesNoChange(response, "PATCH", resourceAt(path));
    return { outcome: isSure ? "Failed" : "Unknown", ...refused(response, discreet) };
  }

  async #awaitsSchema(ref: ObjectRef, response: RawResponse): Promise<boolean> {
    if (this.#options.dryRun || !this.#definitions.of(ref)?.isChanged || !isForSchema(response)) return false;
    return this.#schemaTries++ < NEW_SCHEMA.tries && this.#client.pause(NEW_SCHEMA.everyMs);
  }

  /** False for one that we may not read. */
  async #isTerminating(name: string): Promise<boolean> {
    if (!this.#namespaces.has(name)) {
      const path = objectPathOf({ apiVersion: "v1", kind: "Namespace", name }, "namespaces");
      const { body } = await sendPatiently({ method: "GET", path }, this.#client);
      this.#namespaces.set(name, isBeingDeleted(fieldsOf(body.toString())) ? "terminating" : "present");
    }
    return this.#namespaces.get(name) === "terminating";
  }
}

function refused(response: RawResponse, discreet: boolean): Pick<Fate, "code" | "message"> {
  return {
    ...(response.status >= 100 && { code: response.status }),
    message: discreet ? discreetRefusalOf(response) : refusalOf(response),
  };
}

function unchecked(step: string, live?: Fields): Fate {
  return { outcome: live ? "Configured" : "Created", message: `not checked, because a dry run does not ${step}` };
}

function isBeingDeleted(object: Fields): boolean {
  return Boolean(metadataOf(object).deletionTimestamp);
}
