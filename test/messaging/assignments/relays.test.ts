import { expect, test, vi } from "vitest";
import { assignmentFormat } from "../../../src/messaging/assignments/member/stored.ts";
import { ASSIGNMENT_LIMITS, CALL_SERVICE, callContext } from "../../../src/messaging/assignments/messages.ts";
import { encodeDocument } from "../../../src/state/document.ts";
import { signerFor } from "../../simulation/credentials.ts";
import { MINUTE_MS, Stage, TOPIC } from "./stage.ts";

const isCall = ({ by, towards, frame }) => by === "eu" && towards === "paris" && frame.service === CALL_SERVICE;
const isReply = ({ by, towards, frame }) => by === "eu" && towards === "root" && frame.type === "reply";

async function withShop() {
  const stage = await Stage.start(["eu", "us", "eu/paris"]);
  stage.assign("paris", "shop", "first-secret");
  await stage.inStep();
  return stage;
}

/** Sends a greeting to paris with the keys of `by`, and gives the reply. */
async function greet(stage, by, change) {
  const { identity, pairKeys } = stage.site(by).tree;
  const signed = identity.sign("introduction", { encryptionKey: pairKeys.own.encryptionKey });
  const introduction = { ...signed, certificate: identity.certificate, ...change?.introduction };
  const sealed = pairKeys.with(stage.site("paris").tree.pairKeys.own).seal('{"type":"greet"}', callContext(TOPIC));
  const body = JSON.stringify({ topic: TOPIC, introduction, sealed });
  stage.crossings.findLast(isCall).send({ id: "greeting", from: change?.from ?? by, body });
  await stage.play(1000);
  return stage.crossings.findLast(({ by, frame }) => by === "paris" && frame.id === "greeting").frame;
}

test("a relay sees no name, body, report, question or answer", async () => {
  const stage = await withShop();
  stage.assignee("paris").answer(() => "answer-secret");
  await stage.outcome(stage.assigner().ask("paris", "question-secret"));
  const texts = stage.crossings.filter(({ by }) => by === "eu").map(({ frame }) => frame.body ?? "");
  const decoded = texts.flatMap((text) => text.match(/[\w+/]{16,}/g) ?? []).map((run) => Buffer.from(run, "base64"));
  expect(decoded.length).toBeGreaterThan(6);
  expect([...texts, ...decoded].join()).not.toMatch(/-secret|"shop|"runs/);
});

test.for(["as they are", "after the member has restarted", "after the origin has restarted"])(
  "old calls that a relay plays again, %s, change nothing",
  async (when) => {
    const stage = await withShop();
    const calls = stage.crossings.filter(isCall);
    stage.assign("paris", "shop", "v2");
    await stage.inStep();
    if (when.includes("restarted")) await stage.restart(when.includes("member") ? "paris" : "root");
    await stage.play(10_000);
    const { send } = stage.crossings.findLast(isCall);
    stage.forgetTraffic();
    for (const { frame } of [...calls.slice(1), ...calls]) {
      send(frame);
      await stage.play(500);
    }
    expect(stage.writes).toEqual([]);
    expect(stage.held("paris")).toEqual({ shop: "v2" });
    stage.assign("paris", "shop", "v3");
    await stage.inStep();
  },
);

test.for([
  ["in time is obeyed", ASSIGNMENT_LIMITS.lifetimeMs / 2, "v2"],
  ["too late is not", ASSIGNMENT_LIMITS.lifetimeMs + 1000, "first-secret"],
])("a call that a relay holds back and passes on %s", async ([, delayMs, body]) => {
  const stage = await withShop();
  stage.forgetTraffic();
  stage.withhold = isCall;
  stage.assign("paris", "shop", "v2");
  await stage.until(() => stage.crossings.some(isCall));
  await stage.play(delayMs);
  stage.crossings.find(isCall).send();
  await stage.play(1000);
  expect(stage.held("paris")).toEqual({ shop: body });
});

test("a question is put to the member once, however often a relay sends it", async () => {
  const stage = await withShop();
  const handler = vi.fn();
  stage.assignee("paris").answer(handler);
  await stage.play(1000);
  await stage.outcome(stage.assigner().ask("paris", "retry"));
  for (const delayMs of [1000, 2 * MINUTE_MS, 1000, 1000]) {
    stage.crossings.findLast(isCall).send();
    await stage.play(delayMs);
  }
  expect(handler).toHaveBeenCalledTimes(1);
});

test.for([
  ["an earlier reply", (_now, earlier) => earlier],
  ["an altered reply", (now) => `${now.slice(0, 30)}${now[30] === "A" ? "B" : "A"}${now.slice(31)}`],
  ["plain text", () => JSON.stringify({ session: 1, items: [], upTo: 0, clockMs: 0, hasMore: false, isBehind: false })],
])("%s in place of a report is refused, and the cluster counts as unheard", async ([, swap]) => {
  const stage = await withShop();
  const earlier = stage.crossings.findLast(isReply).frame.body;
  const assignee = stage.assignee("paris");
  const reportOf = () => stage.assigner().holdingOf("paris", "shop").report;
  assignee.report(assignee.get("root", "shop"), "second");
  await stage.until(() => reportOf() === "second");
  stage.withhold = (crossing) => {
    if (isReply(crossing)) crossing.send({ body: swap(crossing.frame.body, earlier) });
    return isReply(crossing);
  };
  assignee.report(assignee.get("root", "shop"), "third");
  await stage.play(MINUTE_MS);
  expect([reportOf(), stage.assigner().contactOf("paris")]).toEqual(["second", "Unheard"]);
  stage.withhold = () => false;
  await stage.until(() => reportOf() === "third");
});

test("a late copy of a greeting loses no report", async () => {
  const stage = await withShop();
  await stage.play(1000);
  const assignee = stage.assignee("paris");
  stage.crossings.find(isCall).send();
  await stage.play(stage.network.wire("eu", "paris").latencyMs - 1);
  assignee.report(assignee.get("root", "shop"), "second");
  await stage.until(() => stage.assigner().holdingOf("paris", "shop").report === "second");
});

test("only a home ancestor is let in, under its own name and key", async () => {
  const stage = await withShop();
  const { certificate } = stage.site("root").tree.identity;
  expect((await greet(stage, "eu")).error).toBeUndefined();
  expect((await greet(stage, "us")).error).toBe("us was revoked, or is not a home ancestor of paris");
  expect((await greet(stage, "eu", { from: "root" })).error).toBe("the introduction is that of eu, and not of root");
  const borrowed = { from: "root", introduction: { certificate } };
  expect((await greet(stage, "eu", borrowed)).error).toBe("root did not sign the introduction");
});

test("a member cannot make its origin believe in a restore", async () => {
  const stage = await withShop();
  await stage.stop("paris");
  const { files } = stage.site("paris");
  const [document] = stage.documents("paris", "assignment");
  const { data } = JSON.parse(files.get(document));
  const stamp = { ...data.stamp, term: "invented" };
  const proof = { ...data.proof, ...signerFor("paris")("stamp", stamp) };
  files.set(document, encodeDocument(assignmentFormat, { ...data, id: "other", body: "other", stamp, proof }));
  const alarms = [];
  stage.assigner().onChange.add(() => alarms.push(stage.assigner().holdingOf("paris", "shop").forgottenAtMs));
  await stage.start("paris");
  await stage.until(() => stage.held("paris").shop === "first-secret");
  expect(new Set(alarms)).toEqual(new Set([undefined]));
});
