import { STATUS_CODES } from "node:http";
import * as z from "zod";
import type { RawResponse } from "../kube/exchange.ts";
import { jsonOrUndefined } from "../runtime/parse.ts";

const causeSchema = z.object({ reason: z.string(), message: z.string(), field: z.string() }).partial();
const statusSchema = z.object({
  kind: z.literal("Status"),
  message: z.string().default(""),
  reason: z.string().optional(),
  details: z
    .object({ group: z.string(), kind: z.string(), name: z.string(), causes: z.array(causeSchema) })
    .partial()
    .default({}),
});
type Cause = Required<z.infer<typeof causeSchema>>;
type Status = z.infer<typeof statusSchema>;

/** The API server's sentences that name fields, managers and rights, cut off before any value. */
const WITHOUT_VALUES = [
  /^failed to create typed patch object \([^)]*\): (errors:\s+)?\.[\w.-]+: (field not declared in schema|expected \w+)/,
  /^admission webhook "[\w.-]+" denied the request/,
  /^[^:]* is forbidden: User "[^"]*" cannot \w+ resource "[^"]*"/,
  /^[a-z.]+ "[a-z0-9.-]+" (not found|already exists)$/,
  /^[a-z.]+ "[a-z0-9.-]+" is forbidden: (exceeded quota: [\w.-]+|unable to create new content in namespace .* terminated$)/,
  /^Operation cannot be fulfilled on [a-z.]+ "[a-z0-9.-]+": the object has been modified;[a-z ]*$/,
  /^Secret "[a-z0-9.-]+" is invalid: data: Forbidden: field is immutable when `immutable` is set$/,
  /^(Internal error occurred: )?failed calling webhook "[\w.-]+"/,
  /illegal base64 data at input byte \d+$/,
  /cannot unmarshal [a-z]+ into Go struct field [\w.]+ of type [\w.[\]]+$/,
  /^resourceVersion should not be set on objects to be created$/,
];
/** Inside a quoted value the quotes would be escaped, so this finds only the API server's own words. */
const STRAY_FIELD = /(?<=strict decoding error: |, )(unknown|duplicate) field "[\w.[\]-]{1,200}"/g;
const MAX_NAMED_FIELDS = 10;

export function statusOf({ body }: Pick<RawResponse, "body">): Status | undefined {
  return statusSchema.safeParse(jsonOrUndefined(body.toString())).data;
}

/** Why the API server said no, in its own words. */
export function refusalOf(response: Pick<RawResponse, "status" | "body">): string {
  return statusOf(response)?.message || nameOf(response.status);
}

/**
 * The same for a request that holds secrets. Validators and webhooks quote values in any form they please, so this
 * keeps what is known to hold none, and does not try to find them.
 */
export function discreetRefusalOf(response: Pick<RawResponse, "status" | "body">): string {
  const { message = "", details } = statusOf(response) ?? {};
  const causes = details?.causes ?? [];
  if (causes.length > 0 && causes.every(({ reason }) => reason === "FieldManagerConflict")) return message;
  const fields = causes.flatMap(({ field, reason }) => (field && reason ? [`${field}: ${reason}`] : []));
  const stray = message.match(STRAY_FIELD)?.slice(0, MAX_NAMED_FIELDS).join(", ");
  const known = WITHOUT_VALUES.map((pattern) => pattern.exec(message)?.[0]).find(Boolean) ?? stray;
  if (known === message) return message;
  return `${known ?? (fields.join(", ") || nameOf(response.status))} (the rest is withheld, as it may quote a Secret)`;
}

/** The refusal's own Status as JSON, with no more than that in its messages. Undefined if it is no Status. */
export function discreetStatusOf(response: Pick<RawResponse, "status" | "body">): string | undefined {
  const status = statusOf(response);
  if (!status) return undefined;
  const causes = status.details.causes?.map(({ reason, field }) => ({ reason, field }));
  return JSON.stringify({
    kind: "Status",
    apiVersion: "v1",
    metadata: {},
    status: "Failure",
    message: discreetRefusalOf(response),
    reason: status.reason,
    details: { ...status.details, causes },
    code: response.status,
  });
}

/** The fields that an API server dropped, as it does where it is not asked to be strict. */
export function ignoredFieldsOf({ headers }: Pick<RawResponse, "headers">): string | undefined {
  const fields = headers.warning?.match(/(unknown|duplicate) field \\"[\w.[\]-]{1,200}\\"/g);
  return fields
    ? `the API server ignored: ${fields.slice(0, MAX_NAMED_FIELDS).join(", ").replaceAll("\\", "")}`
    : undefined;
}

export function isForMissingNamespace(response: RawResponse): boolean {
  return response.status === 404 && statusOf(response)?.details.kind === "namespaces";
}

/** The object changed after the version that the request named. */
export function isStale(response: RawResponse): boolean {
  return response.status === 409 && refusalOf(response).includes("the object has been modified");
}

/** Whether another schema for its kind might have let it pass. */
export function isForSchema(response: RawResponse): boolean {
  const message = response.status >= 400 ? refusalOf(response) : "";
  if (response.status === 422) return !/denied (the )?request/.test(message) && !causesOf(response).some(isInMetadata);
  return /^failed to create typed patch object|strict decoding error/.test(message);
}

/** Two fields exclude each other, such as a probe's `exec` and `httpGet`. */
export function isForExclusiveFields(response: RawResponse): boolean {
  const causes = response.status === 422 ? causesOf(response) : [];
  const exclusive = /may not (be (specified|used|set) (when|for)|specify more than 1)/;
  return causes.length > 0 && causes.every(({ message }) => exclusive.test(message));
}

/** The fields that other managers own. Empty for any other answer. */
export function conflictsOf(response: RawResponse): Cause[] {
  return response.status === 409 ? causesOf(response).filter(({ reason }) => reason === "FieldManagerConflict") : [];
}

/** The same refusal, as it would be with only these conflicts. */
export function withOnlyConflicts(response: RawResponse, causes: readonly Cause[]): RawResponse {
  const list = causes.map(({ message, field }) => `${message}: ${field}`).join("\n");
  const message = `Apply failed with ${causes.length} conflict${causes.length > 1 ? "s" : ""}: ${list}`;
  return { ...response, body: Buffer.from(JSON.stringify({ ...statusOf(response), message, details: { causes } })) };
}

export function causesOf(response: RawResponse): Cause[] {
  return (statusOf(response)?.details.causes ?? []).map((cause) => ({ reason: "", message: "", field: "", ...cause }));
}

function isInMetadata({ field }: Cause): boolean {
  return field.startsWith("metadata.");
}

function nameOf(code: number): string {
  return STATUS_CODES[code] ?? `HTTP ${code}`;
}
