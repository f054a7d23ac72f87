import { isUtf8 } from "node:buffer";
import { STATUS_CODES } from "node:http";
import { queryOf, resourceAt } from "../../api/resource-url.ts";
import { awaitReady, type Written } from "../../apply/await-ready.ts";
import { provesNoChange } from "../../apply/certainty.ts";
import { isSuccess, mayHaveArrived } from "../../apply/client.ts";
import { labelOf, objectPathOf, refOf } from "../../apply/manifest.ts";
import { discreetRefusalOf, discreetStatusOf, ignoredFieldsOf } from "../../apply/refusal.ts";
import { warningsOf } from "../../apply/warnings.ts";
import type { RawResponse } from "../../kube/exchange.ts";
import { isRecord, jsonOrUndefined } from "../../runtime/parse.ts";
import { LIMITS } from "../../tunnel/protocol.ts";
import { mayChange, type RequestCommand, resourceOf, writes } from "../command.ts";
import { clipBody } from "../stored-size.ts";
import type { DeadlineClient } from "./deadline-client.ts";
import type { Answer } from "./executor.ts";
import { payloadOf } from "./payload.ts";
import { isSensitiveUrl, redact } from "./redact.ts";

/** Runs a command that is one HTTP request. */
export async function sendRequest(
  command: RequestCommand,
  client: DeadlineClient,
  onWritten: () => void,
): Promise<Answer> {
  let response: RawResponse;
  try {
    response = await send(command, client);
  } catch (error) {
    return {
      state: mayChange(command) && mayHaveArrived(error) ? "Unknown" : "Failed",
      message: client.explain(error),
    };
  }
  const answer = { state: stateOf(response, command), ...contentOf(response, command) };
  const written = command.waitForReady && isSuccess(response) && jsonOrUndefined(response.body.toString());
  if (!isRecord(written)) return answer;
  onWritten();
  const target = targetOf(command.url, written);
  if (!target) return answer;
  const remarks = answer.message ? [answer.message] : [];
  const describe = (words: string): string => `${labelOf(target)}: ${words.slice(0, LIMITS.objectMessageChars)}`;
  const causes = await awaitReady([target], client, {
    mayQuote: !command.confidential && !isSensitiveUrl(command.url),
    onNote: (_, note) => remarks.push(describe(note)),
  });
  const cause = causes.get(target);
  if (cause) return { ...answer, state: "Failed", message: describe(cause) };
  return remarks.length > 0 ? { ...answer, message: remarks.join("; ") } : answer;
}

/** The object that a write left to wait for. For a write to a subresource such as `/scale`, it is the one above. */
function targetOf(url: string, written: Record<string, unknown>): Written | undefined {
  const resource = resourceAt(url);
  const ref = refOf(written);
  // To take the finalizer off an object is no failure.
  const isGoing = isRecord(written.metadata) && written.metadata.deletionTimestamp !== undefined;
  if (!resource || !ref.name || isGoing || queryOf(url).has("dryRun")) return undefined;
  // A Scale has an apiVersion of its own.
  const apiVersion = resource.group ? `${resource.group}/${url.split("/")[3]}` : "v1";
  return { ...ref, stored: { path: objectPathOf({ ...ref, apiVersion }, resource.plural), object: written } };
}

async function send(command: RequestCommand, client: DeadlineClient): Promise<RawResponse> {
  const { destination, method, url: path } = command;
  const { body, contentType, fallbackType } = payloadOf(command);
  const response = await client.send({ destination, method, path, body, contentType });
  if (response.status !== 415 || !fallbackType) return response;
  return client.send({ destination, method, path, body, contentType: fallbackType });
}

function stateOf(response: RawResponse, command: RequestCommand): Answer["state"] {
  if (isSuccess(response)) return "Succeeded";
  return !mayChange(command) || provesNoChange(response, command.method, resourceOf(command)) ? "Failed" : "Unknown";
}

function warningOf(response: RawResponse, command: RequestCommand): string | undefined {
  if (!writes(command)) return undefined;
  return warningsOf(response, command.confidential === true || isSensitiveUrl(command.url)).join("\n") || undefined;
}

/** A body that is not all there, or not as it came, is marked `truncated`. Redaction leaves its own mark. */
function contentOf(response: RawResponse, command: RequestCommand): Omit<Answer, "state"> {
  const { status: code, body } = response;
  if (code < 100 || code > 999) return { message: `the answer has the impossible status ${code}` };
  const isRefusal = !isSuccess(response);
  const remark = isRefusal ? undefined : (ignoredFieldsOf(response) ?? warningOf(response, command));
  // An API server answers a write with the object, which is to say with the body.
  if (command.confidential) {
    const isWithheldRead = !writes(command) && body.length > 0;
    const message = isRefusal ? discreetRefusalOf(response) : remark;
    return { code, ...(message && { message }), ...(isWithheldRead && { truncated: true }) };
  }
  const mayQuoteSecret = isRefusal && writes(command) && isSensitiveUrl(command.url);
  const text = (mayQuoteSecret && discreetStatusOf(response)) || redact(body.toString(), command.url);
  if (text === undefined) {
    return { code, truncated: true, message: "the body was withheld: it may hold secrets, and is not whole JSON" };
  }
  if (text === "" && isRefusal) return { code, message: STATUS_CODES[code] };
  const isGarbled = !response.truncated && !isUtf8(body);
  const message = isGarbled ? "the body is not UTF-8 text, and its other bytes were replaced" : remark;
  const marks = { ...(message && { message }), ...((response.truncated || isGarbled) && { truncated: true }) };
  return clipBody({ code, body: text, ...marks }, LIMITS.resultBytes);
}
