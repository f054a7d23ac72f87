import { STATUS_CODES } from "node:http";
import * as z from "zod";
import type { RawResponse } from "../../kube/exchange.ts";
import { jsonOrUndefined } from "../../runtime/parse.ts";

const causeSchema = z.object({ reason: z.string(), message: z.string(), field: z.string() }).partial();
const statusSchema = z.object({
  kind: z.literal("Status"),
  message: z.string().default(""),
  details: z
    .object({ kind: z.string(), name: z.string(), causes: z.array(causeSchema) })
    .partial()
    .default({}),
});
type Status = z.infer<typeof statusSchema>;

/** The API server's sentences that name fields, managers and rights, cut off before any value. */
const WITHOUT_VALUES = [
  /^failed to create typed patch object \([^)]*\): (errors:\s+)?\.[\w.-]+: (field not declared in schema|expected \w+)/,
  /^admission webhook "[\w.-]+" denied the request/,
  /^[^:]* is forbidden: User "[^"]*" cannot \w+ resource "[^"]*"/,
  /^namespaces "[a-z0-9-]+" not found$/,
];

function statusOf({ body }: Pick<RawResponse, "body">): Status | undefined {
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
  const known = WITHOUT_VALUES.map((pattern) => pattern.exec(message)?.[0]).find(Boolean);
  if (known === message) return message;
  return `${known ?? (fields.join(", ") || nameOf(response.status))} (the rest is withheld, as it may quote a Secret)`;
}

export function isForMissingNamespace(response: RawResponse): boolean {
  return response.status === 404 && statusOf(response)?.details.kind === "namespaces";
}

function nameOf(code: number): string {
  return STATUS_CODES[code] ?? `HTTP ${code}`;
}
