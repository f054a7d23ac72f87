import { STATUS_CODES } from "node:http";
import { COMMAND_DEFAULTS } from "../../api/cluster-controller.ts";
import type { RawResponse } from "../../kube/exchange.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import { type RequestCommand, writes } from "../command.ts";
import { labelOf, refOf } from "../manifest.ts";
import { clipBody } from "../stored-size.ts";
import { awaitReady } from "./await-ready.ts";
import { type Errand, isSuccess, mayHaveArrived, mayHaveCommitted } from "./errand.ts";
import type { Answer } from "./executor.ts";
import { redact } from "./redact.ts";
import { discreetRefusalOf } from "./refusal.ts";

/** Only as a key: a script in a ConfigMap may well say "$patch", and a custom resource refuses a strategic patch. */
const PATCH_DIRECTIVE = /[{,]\s*"\$(patch|retainKeys|(setElementOrder|deleteFromPrimitiveList)\/[^"\\]*)"\s*:/;

/** Runs a command that is one HTTP request. */
export async function sendRequest(command: RequestCommand, errand: Errand, onWritten: () => void): Promise<Answer> {
  const { destination, method, url, body } = command;
  try {
    const response = await errand.send({ destination, method, path: url, body, contentType: contentTypeOf(command) });
    const answer = answerOf(response, command);
    if (writes(command) && mayHaveCommitted(response)) return { ...answer, state: "Unknown" };
    const written = command.waitForReady && isSuccess(response) && jsonOrUndefined(response.body.toString());
    if (!isRecord(written)) return answer;
    onWritten();
    const ref = refOf(written);
    const cause = (await awaitReady([ref], errand)).get(ref);
    return cause ? { ...answer, state: "Failed", message: `${labelOf(ref)}: ${cause}` } : answer;
  } catch (error) {
    return { state: writes(command) && mayHaveArrived(error) ? "Unknown" : "Failed", message: errand.explain(error) };
  }
}

/** What the author said, or else what the body's shape implies. */
export function contentTypeOf({ contentType, body, method, url, destination }: RequestCommand): string | undefined {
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

function answerOf(response: RawResponse, { url, confidential }: RequestCommand): Answer {
  const { status: code, body, truncated } = response;
  if (code < 100 || code > 999) return { state: "Unknown", message: `the answer has the impossible status ${code}` };
  const state = isSuccess(response) ? "Succeeded" : "Failed";
  // An API server answers a write with the object, which is to say with the body.
  if (confidential) return { state, code, ...(state === "Failed" && { message: discreetRefusalOf(response) }) };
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
