import { expect, test } from "vitest";
import { journalFormat, REMEMBERED_TERMS } from "../../../src/messaging/assignments/origin/journal.ts";
import { encodeDocument } from "../../../src/state/document.ts";
import { MINUTE_MS, Stage } from "./stage.ts";

/** The backup has v1, and paris has gone on to v2. */
async function pastBackup() {
  const stage = await Stage.start(["paris", "rome"]);
  for (const cluster of ["paris", "rome"]) stage.assign(cluster, "shop", "v1");
  await stage.inStep();
  const restore = stage.backUp();
  stage.assign("paris", "shop", "v2");
  await stage.inStep();
  const forgottenAtMs = (cluster = "paris") => stage.assigner().holdingOf(cluster, "shop")?.forgottenAtMs;
  return { stage, restore, forgottenAtMs };
}

test("a restored origin replaces nothing that it forgot, however many edits it has made since, until it is told to", async () => {
  const { stage, restore, forgottenAtMs } = await pastBackup();
  await stage.stop("paris");
  await stage.stop("root");
  restore();
  await stage.start("root");
  for (let edit = 0; edit < 5; edit++) {
    for (const cluster of ["paris", "rome"]) stage.assign(cluster, "shop", `edit ${edit}`);
    await stage.until(() => stage.held("rome").shop === `edit ${edit}`);
  }
  await stage.restart("root");
  await stage.start("paris");
  await stage.until(forgottenAtMs);
  stage.assign("paris", "shop", "v3", { overridesUntilMs: forgottenAtMs() });
  await stage.play(5 * MINUTE_MS);
  expect(stage.held("paris")).toEqual({ shop: "v2" });
  expect(forgottenAtMs("rome")).toBeUndefined();

  stage.assign("paris", "shop", "v3", { overridesUntilMs: forgottenAtMs() + 1 });
  await stage.inStep();
  stage.assign("paris", "shop", "v4");
  await stage.inStep();
  expect(stage.held("paris")).toEqual({ shop: "v4" });
});

test("a restore under a running daemon is noticed before anything is sent", async () => {
  const { stage, restore, forgottenAtMs } = await pastBackup();
  restore();
  await stage.until(forgottenAtMs);
  await stage.play(MINUTE_MS);
  expect(stage.held("paris")).toEqual({ shop: "v2" });
});

test("a removal that a backup brings back does not end what was assigned since", async () => {
  const { stage, forgottenAtMs } = await pastBackup();
  await stage.stop("paris");
  await stage.outcome(stage.retire("shop", ["paris"]));
  const restore = stage.backUp();
  stage.assign("paris", "shop", "v3");
  await stage.start("paris");
  await stage.inStep();
  await stage.stop("root");
  restore();
  await stage.start("root");
  await stage.until(forgottenAtMs);
  await stage.play(MINUTE_MS);
  expect(stage.held("paris")).toEqual({ shop: "v3" });
});

test("what is forgotten but wanted all the same is taken up, unseen by the member", async () => {
  const { stage, restore, forgottenAtMs } = await pastBackup();
  await stage.stop("root");
  restore();
  stage.assign("paris", "shop", "v2");
  const shown = [];
  stage.onShown = (cluster) => shown.push(stage.held(cluster).shop);
  await stage.start("root");
  await stage.inStep();
  expect(forgottenAtMs()).toBeUndefined();
  await stage.play(MINUTE_MS);
  stage.assign("paris", "shop", "v3");
  await stage.inStep();
  expect(shown).toEqual(["v3"]);
});

test("a member's old backup is simply brought up to date", async () => {
  const { stage } = await pastBackup();
  const restore = stage.backUp("paris");
  stage.assign("paris", "shop", "v3");
  await stage.inStep();
  await stage.stop("paris");
  restore();
  await stage.start("paris");
  await stage.until(() => stage.held("paris").shop === "v3");
});

test("the journal stays small, and a cluster that was off for longer than it goes back is not taken for a restore", async () => {
  const { stage } = await pastBackup();
  await stage.stop("paris");
  await stage.stop("root");
  const { files, process } = stage.site("root");
  const [document] = stage.documents("root", "journal");
  const { data } = JSON.parse(files.get(document));
  while (data.terms.length < REMEMBERED_TERMS) {
    data.terms.push({ term: `run-${data.terms.length}`, serial: 1, atMs: process.wallMs() });
  }
  files.set(document, encodeDocument(journalFormat, data));
  await stage.start("root");
  stage.assign("rome", "shop", "v3");
  await stage.until(() => stage.held("rome").shop === "v3");
  expect(JSON.parse(files.get(document)).data.terms).toHaveLength(REMEMBERED_TERMS);
  stage.assign("paris", "shop", "v3");
  await stage.start("paris");
  await stage.until(() => stage.held("paris").shop === "v3");
});
