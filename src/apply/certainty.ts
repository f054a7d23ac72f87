/** Which answers prove that a write changed nothing. Only those are Failed, since `retry` sends that again. */
import type { ResourceUrl } from "../api/resource-url.ts";
import type { RawResponse } from "../kube/exchange.ts";
import { statusOf } from "./refusal.ts";

/** Not 302 or 303, with which a server may say that it is done. */
const SENT_ELSEWHERE = new Set([301, 307, 308]);
/** A proxy says these when it stops waiting, whether or not it has passed the request on. */
const GAVE_UP = new Set([408, 499]);
const BAD_REQUEST = new Set([400, 401, 404, 405, 406, 413, 415, 422]);

/** An API server's 503s from before it handles a request. Its others can come from a proxied call that broke. */
const TURNED_AWAY =
  /^(apiserver is shutting down|service unavailable\n|the request has been made before all known HTTP paths)/;

/** Refusals from before storage, to which an API server gives a 500 for want of a better code. */
const BEFORE_STORAGE = [
  /^(Internal error occurred: )?(failed calling|admission) webhook "/,
  /^Internal error occurred: failed to allocate a (serviceIP|nodePort)/,
  /^failed to (create typed (patch|live)|convert (new|live)) object/,
  /^(unknown patch type|invalid patch format|unable to find api field|The order in patch list)/,
  /^map: .* does not contain declared merge key/s,
  /^resourceVersion should not be set on objects to be created/,
  /^strconv\.ParseUint: /,
  /^This pod has more than one PodDisruptionBudget/,
  /^etcdserver: request is too large/,
  /^rpc error: code = ResourceExhausted desc = trying to send message larger than max/,
];

/** For an answer other than 2xx. Without a resource, it may be from any HTTP server. */
export function provesNoChange(response: RawResponse, method: string, resource: ResourceUrl | undefined): boolean {
  const { status, headers, body } = response;
  if (SENT_ELSEWHERE.has(status) || status === 501) return true;
  if (status === 503 && headers["retry-after"] !== undefined) return true;
  const isClientError = status >= 400 && status < 500 && !GAVE_UP.has(status);
  if (!resource) return isClientError;
  const message = statusOf(response)?.message;
  if (status === 503 && TURNED_AWAY.test(message ?? body.toString("utf8", 0, 100))) return true;
  if (method === "DELETE" && resource.name === undefined) return isClientError && neverBegan(status, message);
  return isClientError || (status === 500 && BEFORE_STORAGE.some((sentence) => sentence.test(message ?? "")));
}

/** A collection is deleted one object at a time, and the first refusal stops that half way. */
function neverBegan(status: number, message: string | undefined): boolean {
  // Flow control, and proxies, answer without a Status.
  if (message === undefined) return true;
  // Admission sees each object in its turn, and chooses its own code.
  if (/denied (the )?request/.test(message)) return false;
  return (
    BAD_REQUEST.has(status) || (status === 403 && /User ".*" cannot (deletecollection|impersonate) /.test(message))
  );
}
