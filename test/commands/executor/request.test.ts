import { afterAll, expect, test } from "vitest";
import type { RequestCommand } from "../../../src/commands/command.ts";
import { commandProblem } from "../../../src/commands/command.ts";
import { DeadlineClient } from "../../../src/commands/executor/deadline-client.ts";
import { payloadOf } from "../../../src/commands/executor/payload.ts";
import { sendRequest } from "../../../src/commands/executor/request.ts";
import { socketShim } from "../../../src/commands/executor/shim.ts";
import { systemClock } from "../../../src/runtime/clock.ts";
import { startShim } from "../../support/shim.ts";

const WHOLE = '{"apiVersion":"v1","kind":"ConfigMap"}';
const MAPS = "/api/v1/namespaces/default/configmaps";
const SECRET = "/api/v1/namespaces/default/secrets/db";
const POD = "/api/v1/namespaces/default/pods/a";
const STRATEGIC = "application/strategic-merge-patch+json";
const MERGE = "application/merge-patch+json";

const shim = await startShim();
afterAll(() => shim.stop());

function commandOf(fields: Partial<RequestCommand>): RequestCommand {
  return { destination: "api", method: "PATCH", url: "/x", timeoutSeconds: 10, ...fields };
}

function answerTo(fields: Partial<RequestCommand>, answer) {
  shim.reset();
  shim.answer(answer);
  const manner = {
    clock: systemClock,
    idempotencyKey: "key",
    timeoutSeconds: 10,
    signal: new AbortController().signal,
  };
  return sendRequest(commandOf(fields), new DeadlineClient({ shim: socketShim(shim.socket), ...manner }), () => {});
}

test.each<[Partial<RequestCommand>, string | undefined]>([
  [{}, undefined],
  [{ body: "" }, undefined],
  [{ body: "[]", contentType: "text/csv" }, "text/csv"],
  [{ method: "POST", body: "{}" }, "application/json"],
  [{ method: "PUT", body: "kind: Pod" }, "application/yaml"],
  [{ method: "POST", body: "hello", destination: "printer" }, "text/plain; charset=utf-8"],
  [{ method: "POST", body: "{}", destination: "printer" }, "application/json"],
  [{ body: ' [{"op":"remove","path":"/a"}]' }, "application/json-patch+json"],
  [{ body: '{"data":{"a":null}}' }, "application/merge-patch+json"],
  [{ body: WHOLE }, "application/merge-patch+json"],
  [{ body: '{"data":{}}', url: "/x?fieldManager=me" }, "application/merge-patch+json"],
  [{ body: WHOLE, url: "/x?force=true&fieldManager=me" }, "application/apply-patch+yaml"],
  [{ body: "kind: ConfigMap" }, "application/apply-patch+yaml"],
  [{ body: '{"data":{"$patch":"replace"}}' }, "application/strategic-merge-patch+json"],
  [{ body: '{"spec":{"$setElementOrder/containers" : []}}' }, "application/strategic-merge-patch+json"],
  [{ body: '{"data":{"script":"$patch"}}' }, "application/merge-patch+json"],
  [{ body: JSON.stringify({ data: { script: 'kubectl patch -p "$patch"' } }) }, "application/merge-patch+json"],
  [{ body: JSON.stringify({ data: { file: '{"$patch": "delete"}' } }) }, "application/merge-patch+json"],
  [{ body: "\uFEFF{}" }, MERGE],
  [{ body: "{}", url: `${POD}/proxy/status` }, MERGE],
  [{ body: "{}", url: POD, destination: "printer" }, MERGE],
  [{ body: "{}", url: POD, contentType: MERGE }, MERGE],
  [{ body: "{}", url: `${POD}/status` }, STRATEGIC],
  [{ body: "{}", url: "/api/v1/namespaces/proxy/finalize" }, STRATEGIC],
  [{ body: "a: b", url: `${POD}?fieldManager=me` }, STRATEGIC],
  [{ body: `\uFEFF${WHOLE}`, url: `${POD}?fieldManager=me` }, "application/apply-patch+yaml"],
])("%j is sent as %s", (fields, expected) => {
  expect(payloadOf(commandOf(fields)).contentType).toBe(expected);
});

test("YAML under a stated type of patch is converted by kubectl's rules", () => {
  const command = commandOf({ url: POD, contentType: MERGE, body: "a: yes\nb: 0644" });
  expect(payloadOf(command)).toEqual({ contentType: MERGE, body: '{"a":true,"b":420}' });
});

test.each<[Partial<RequestCommand>, string]>([
  [{ body: "a: b\n---\nc: d" }, "2 documents"],
  [{ body: "a: b\n---\nc: d", method: "POST" }, "2 documents"],
  [{ body: "replicas=3" }, "no patch"],
  [{ body: "# nothing" }, "no patch"],
  [{ body: "a: b\nc: [d" }, "the body, line 2"],
  [{ body: "a: b\nc: [d", confidential: true }, "bad YAML at line 2"],
])("%j fails without being sent", async (fields, cause) => {
  const answer = await answerTo({ url: POD, ...fields }, {});
  expect([answer, shim.requests]).toEqual([{ state: "Failed", message: expect.stringContaining(cause) }, []]);
});

const status = (code, message) => ({ code, body: { kind: "Status", message } });
const POST = { method: "POST", url: MAPS } as const;
const DELETE_ALL = { method: "DELETE", url: MAPS } as const;

test.each<[Partial<RequestCommand>, object, string]>([
  ...[302, 303, 408, 500, 502, 503, 504].map((code): [object, object, string] => [{}, { code }, "Unknown"]),
  ...[307, 400, 409, 410, 429, 501].map((code): [object, object, string] => [{}, { code }, "Failed"]),
  [{}, { code: 503, headers: { "retry-after": "1" } }, "Failed"],
  [{ method: "GET" }, { code: 500 }, "Failed"],
  [{ url: `${POD}?dryRun=All` }, { code: 504 }, "Failed"],
  [{ url: `${POD}/proxy?dryRun=All` }, { code: 504 }, "Unknown"],
  [{ url: `${POD}?dryRun=All`, method: "DELETE", body: "{}" }, { code: 504 }, "Unknown"],
  [POST, status(500, "etcdserver: leader changed"), "Unknown"],
  [POST, status(500, 'Internal error occurred: failed calling webhook "a": context deadline exceeded'), "Failed"],
  [POST, status(500, "conversion webhook for a/v1, Kind=A failed"), "Unknown"],
  [POST, status(503, "apiserver is shutting down"), "Failed"],
  [POST, status(503, "error trying to reach service: EOF"), "Unknown"],
  [DELETE_ALL, status(403, 'configmaps is forbidden: User "a" cannot deletecollection resource'), "Failed"],
  [DELETE_ALL, { code: 429, body: "Too many requests, please try again later." }, "Failed"],
  [DELETE_ALL, status(400, 'admission webhook "a" denied the request'), "Unknown"],
  [DELETE_ALL, status(410, "the continue parameter is too old"), "Unknown"],
])("%j, answered with %j, is %s", async (fields, answer, state) => {
  expect((await answerTo(fields, answer)).state).toBe(state);
});

test("a dry run whose answer is lost is Failed", async () => {
  const answer = await answerTo({ url: `${POD}?dryRun=All` }, (_, response) => void response.destroy());
  expect(answer.state).toBe("Failed");
});

test("a shim gets the URL as it is, and a new key with the second type of patch", async () => {
  await answerTo({ url: POD, body: "{}" }, ({ headers }) => ({ code: headers["content-type"] === MERGE ? 200 : 415 }));
  expect(shim.requests.map(({ url, headers }) => [url, headers["content-type"], headers["idempotency-key"]])).toEqual([
    [POD, STRATEGIC, "key"],
    [POD, MERGE, "key.1"],
  ]);
});

test("an answer that is not UTF-8 does not pass for whole", async () => {
  const answer = await answerTo({ method: "GET" }, { body: Buffer.from([0x61, 0xff]) });
  expect(answer).toMatchObject({ body: "a\uFFFD", truncated: true, message: expect.stringContaining("UTF-8") });
});

test.each<[Partial<RequestCommand>, boolean]>([
  [{ body: '{"data":{"a":"REDACTED"}}' }, true],
  [{ body: "stringData: {a: (REDACTED)}", method: "PUT" }, true],
  [{ body: '[{"op":"add","path":"/data/a","value":"REDACTED"}]' }, true],
  [{ body: '{"spec":[{"kind":"Secret","stringData":{"a":"(REDACTED)"}}]}', url: "/apis/a.b/v1/works/a" }, true],
  [{ body: '[{"op":"test","path":"/data/a","value":"REDACTED"}]' }, false],
  [{ body: '{"metadata":{"labels":{"a":"REDACTED"}}}' }, false],
  [{ body: '{"data":{"a":"REDACTED"}}', url: `${MAPS}/a` }, false],
  [{ body: '{"data":{"a":"REDACTED"}}', destination: "printer" }, false],
])("%j writes a placeholder back: %s", (fields, isRefused) => {
  expect(commandProblem(commandOf({ url: SECRET, ...fields }))?.includes("REDACTED") ?? false).toBe(isRefused);
});
