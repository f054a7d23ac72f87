import { expect, test } from "vitest";
import { RUN_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { encodeRecord } from "../../src/commands/origin/record.ts";
import { wavesOf } from "../../src/dashboard/waves.ts";

const ID = "0".repeat(32);

/** Each letter is a cluster. */
function recordOf(released: string, id = ID) {
  const batches = [
    { attempt: 0, release: { joinedByMs: 0, cutoffMs: 0 }, clusters: [...released] },
    { attempt: 0, clusters: [..."abcdefg"].filter((name) => !released.includes(name)) },
  ];
  return encodeRecord({ id, name: "a", digest: "", seq: 1, startedAtMs: 0, selector: "", attempt: 0, batches });
}

// Seven clusters, three to a wave. `answers` has those that have answered, for each wave that has begun.
test.for([
  ["no wave has begun", recordOf(""), [], [], 7],
  ["a wave has no answer yet", recordOf("abc"), [""], ["0+3"], 4],
  ["a wave is under way", recordOf("abcdef"), ["abc", "d"], ["3+0", "1+2"], 1],
  ["a wave is over", recordOf("abc"), ["abc"], ["3+0"], 4],
  ["the others are offline", recordOf("ab"), ["a"], ["1+1"], 5],
  ["the record is a wave ahead of the status", recordOf("abcdef"), ["ab"], ["2+1"], 4],
  ["the record is of another run", recordOf("abc", "1".repeat(32)), ["a"], ["1+0"], 6],
  ["the record is damaged", "{", ["a"], ["1+0"], 6],
] as const)("each pending cluster is counted once when %s", ([, record, answers, bars, later]) => {
  const results = new Map(
    answers.flatMap((names, at) => [...names].map((name) => [name, { state: "Succeeded", wave: at + 1 }])),
  );
  const command = {
    metadata: { name: "a", annotations: { [RUN_ANNOTATION]: record } },
    spec: { rollout: { batchSize: 3 } },
    status: { selected: 7, pending: 7 - results.size, rollout: { wave: answers.length, waves: 3 }, run: { id: ID } },
  };
  const view = wavesOf(command, results);
  expect(view.begun.map(({ succeeded, pending }) => `${succeeded}+${pending}`)).toEqual(bars);
  expect(view.later).toBe(later);
});
