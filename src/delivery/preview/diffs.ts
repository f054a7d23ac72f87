/** One cluster's differences, cut to what an answer holds. */
import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import type { Difference } from "../../apply/converge/ports.ts";
import { parseJson } from "../../runtime/parse.ts";
import { MAX_MESSAGE_CHARS } from "../order.ts";
import { pacer } from "../revision/pace.ts";
import { linesBetween } from "./lines.ts";
import { MAX_ANSWER_BYTES, type ObjectDiff, objectDiffSchema } from "./question.ts";

export const MAX_OBJECT_LINES = 1000;
export const MAX_LINE_CHARS = 1000;

/** Naming the objects comes before showing their lines. What would fail or go is named first, and shown first. */
export async function packDiffs(
  differences: readonly Difference[],
  signal?: AbortSignal,
): Promise<{ diffs: string; omitted: number }> {
  const pace = pacer(signal);
  const named: [ObjectDiff, Difference][] = [];
  let roomBytes = MAX_ANSWER_BYTES - "[]".length;
  for (const difference of differences.toSorted(mostTellingFirst)) {
    const diff = outlineOf(difference);
    if (bytesOf(diff) > roomBytes) break;
    roomBytes -= bytesOf(diff);
    named.push([diff, difference]);
  }
  for (const [diff, { before = {}, after = {} }] of named) {
    if (!diff.cut || roomBytes < MAX_LINE_CHARS) continue;
    roomBytes = fillIn(diff, linesBetween(before, after), roomBytes);
    await pace(bytesOf([before, after]));
  }
  const diffs = gzipSync(JSON.stringify(named.map(([diff]) => diff))).toString("base64");
  return { diffs, omitted: differences.length - named.length };
}

export function unpackDiffs(diffs: string): ObjectDiff[] {
  const text = gunzipSync(Buffer.from(diffs, "base64"), { maxOutputLength: MAX_ANSWER_BYTES }).toString();
  return parseJson(z.array(objectDiffSchema), text, "the answer");
}

const RANK = ["Delete", "Change", "Create"];

function mostTellingFirst(a: Difference, b: Difference): number {
  const rankOf = (difference: Difference): number =>
    difference.problem ? -1 : RANK.indexOf(actionOf(difference) ?? "");
  return rankOf(a) - rankOf(b) || Number(a.label > b.label) - Number(a.label < b.label);
}

function actionOf({ before, after }: Difference): ObjectDiff["action"] {
  if (before) return after ? "Change" : "Delete";
  return after && "Create";
}

/** It counts as cut until it has its lines. An object that goes needs none. */
function outlineOf(difference: Difference): ObjectDiff {
  const { label: object, after, problem } = difference;
  const cut = after && true;
  return { object, action: actionOf(difference), lines: [], cut, problem: problem?.slice(0, MAX_MESSAGE_CHARS) };
}

/** Gives the room that is left. */
function fillIn(diff: ObjectDiff, lines: Iterable<string>, roomBytes: number): number {
  let [leftBytes, isWhole] = [roomBytes, true];
  for (const whole of lines) {
    const line = whole.length > MAX_LINE_CHARS ? `${whole.slice(0, MAX_LINE_CHARS)}…` : whole;
    if (diff.lines.length === MAX_OBJECT_LINES || bytesOf(line) > leftBytes) return leftBytes;
    diff.lines.push(line);
    leftBytes -= bytesOf(line);
    isWhole &&= line === whole;
  }
  if (isWhole) diff.cut = undefined;
  return leftBytes;
}

/** As an item of a list, with its comma. */
export function bytesOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value)) + 1;
}
