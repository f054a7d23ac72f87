import { STATUS_CODES } from "node:http";
import pRetry from "p-retry";
import { COMMAND_DEFAULTS } from "../../api/cluster-controller.ts";
import { TransportError } from "../../kube/errors.ts";
import type { RawResponse } from "../../kube/exchange.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import { type Command, writes } from "../command.ts";
import { clipBody } from "../stored-size.ts";
import type { Answer, Perform } from "./executor.ts";
import { redact } from "./redact.ts";
import type { Shim } from "./shim.ts";

/** An answer must be read whole to be redacted. */
export const MAX_ANSWER_BYTES = 16 * 1024 * 1024;
/** After a power cut the daemon may be up a moment before its shim or API server. */
const CONNECT_PATIENCE = { retries: 6, minTimeout: 100, maxTimeout: 1000, randomize: true };
/** Only as a key: a script in a ConfigMap may well say "$patch", and a custom resource refuses a strategic patch. */
const PATCH_DIRECTIVE = /[{,]\s*"\$(patch|retainKeys|(setElementOrder|deleteFromPrimitiveList)\/[^"\\]*)"\s*:/;

export function performer(shim: Shim): Perform {
  return async (command, idempotencyKey, signal) => {
    const { destination, method, url, body, timeoutSeconds } = command;
    const contentType = contentTypeOf(command);
    const request = {
      destination,
      idempotencyKey,
      method,
      path: url,
      // Not protobuf or a Table, so that the answer can be read and redacted. Logs and /healthz fall to the second.
      headers: { Accept: "application/json, */*", ...(contentType && { "Content-Type": contentType }) },
      body,
      timeoutMs: timeoutSeconds * 1000,
      maxBodyBytes: MAX_ANSWER_BYTES,
      signal,
    };
    try {
      const response = await pRetry(() => shim(request), {
        ...CONNECT_PATIENCE,
        maxRetryTime: request.timeoutMs,
        shouldRetry: ({ error }) => error instanceof TransportError && !error.maybeSent && !signal.aborted,
      });
      const answer = answerOf(response, url);
      return writes(command) && mayHaveCommitted(response) ? { ...answer, state: "Unknown" } : answer;
    } catch (error) {
      return failureOf(error, command);
    }
  };
}

/** What the author said, or else what the body's shape implies. */
export function contentTypeOf({ contentType, body, method, url, destination }: Command): string | undefined {
  if (contentType !== undefined || !body) return contentType;
  const json = jsonOrUndefined(body);
  const isApi = destination === COMMAND_DEFAULTS.destination;
  if (json === undefined && !isApi) return "text/plain; charset=utf-8";
  if (method !== "PATCH") return json === undefined ? "application/yaml" : "application/json";
  if (Array.isArray(json)) return "application/json-patch+json";
  const isWholeObject = isRecord(json) && "apiVersion" in json && "kind" in json;
  if (json === undefined || (isWholeObject && /[?&]fieldManager=/.test(url))) return "application/apply-patch+yaml";
  return PATCH_DIRECTIVE.test(body) ? "application/strategic-merge-patch+json" : "application/merge-patch+json";
}

function answerOf({ status: code, body, truncated }: RawResponse, url: string): Answer {
  if (code < 100 || code > 999) return { state: "Unknown", message: `the answer has the impossible status ${code}` };
  const state = code >= 200 && code < 300 ? "Succeeded" : "Failed";
  const text = redact(body.toString(), url);
  if (text === undefined) {
    return {
      state,
      code,
      truncated: true,
      message: "the body was withheld: it may hold secrets, and is not whole JSON",
    };
  }
  if (text === "" && state === "Failed") return { state, code, message: STATUS_CODES[code] };
  return clipBody({ state, code, body: text, ...(truncated && { truncated }) }, LIMITS.resultBytes);
}

/** Something on the way gave up waiting, and the write may have gone on without it. */
function mayHaveCommitted({ status, body }: RawResponse): boolean {
  return (
    status === 502 ||
    status === 504 ||
    (status === 500 && /timed out|deadline exceeded/.test(body.toString("utf8", 0, 4096)))
  );
}

function failureOf(error: unknown, command: Command): Answer {
  if (!(error instanceof TransportError)) return { state: "Failed", message: messageOf(error) };
  if (!error.maybeSent) return { state: "Failed", message: `the request could not be sent: ${error.message}` };
  const message = error.timedOut ? `timed out after ${command.timeoutSeconds} s` : `no answer came: ${error.message}`;
  return { state: writes(command) ? "Unknown" : "Failed", message };
}
