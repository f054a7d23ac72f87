import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { Scope, unlessAborted } from "../../kube/scope.ts";
import { sleep } from "../../runtime/clock.ts";
import { formatDuration } from "../../runtime/duration.ts";
import { messageOf } from "../../runtime/errors.ts";
import { parseValue } from "../../runtime/parse.ts";
import { unpackDiffs } from "./diffs.ts";
import type { PreviewPorts } from "./ports.ts";
import { type ObjectDiff, type PreviewAnswer, type PreviewQuestion, previewAnswerSchema } from "./question.ts";
import type { Finding } from "./result.ts";

/** A place is held for one question, so slow clusters take turns with the rest. */
export const QUESTIONS_AT_ONCE = 64;
const PAUSE_MS = 500;
/** A lost question is asked again. So many failures in a row are no accident. */
const MAX_FAILURES = 3;

type Found = Finding & { diffs?: ObjectDiff[] };

/** The questions of one preview, which share a deadline. Close it at the end. */
export class Asking {
  readonly #ports: Pick<PreviewPorts, "assigner" | "fleet" | "runtime">;
  readonly #question: Omit<PreviewQuestion, "against">;
  readonly #scope: Scope;
  readonly #inTurn = pLimit(QUESTIONS_AT_ONCE);

  constructor(ports: PreviewPorts, name: string, withinSeconds: number, signal: AbortSignal) {
    this.#ports = ports;
    this.#question = { type: "preview", id: randomUUID(), name, withinSeconds };
    this.#scope = new Scope(signal);
    this.#scope.setDeadline(ports.runtime.clock, withinSeconds * 1000);
  }

  /** It never rejects. */
  async ask(cluster: string, against: PreviewQuestion["against"]): Promise<Found> {
    const { assigner, fleet, runtime } = this.#ports;
    const { signal } = this.#scope;
    let [doing, failures] = ["it has not been heard from", 0];
    for (; !signal.aborted; await sleep(runtime.clock, PAUSE_MS, signal)) {
      const contact = assigner.contactOf(cluster);
      if (contact === "Unsupported") return { state: "Unsupported" };
      if (contact === "Unheard" && fleet.get(cluster)?.phase !== "Online") return { state: "Offline" };
      // One that has just linked is about to say what it holds.
      if (contact === "Unheard") continue;
      try {
        const answer = await unlessAborted(this.#askOnce(cluster, against), signal);
        if (answer.state !== "Working") return foundIn(answer);
        [doing, failures] = [answer.message, 0];
      } catch (error) {
        if (signal.aborted) break;
        doing = messageOf(error);
        const isInTouch = assigner.contactOf(cluster) === "InTouch";
        if (isInTouch && ++failures === MAX_FAILURES) return { state: "Failed", message: doing };
      }
    }
    const within = formatDuration(this.#question.withinSeconds * 1000);
    return { state: "Failed", message: `no answer within ${within}: ${doing}` };
  }

  close(): void {
    this.#scope.abort();
  }

  #askOnce(cluster: string, against: PreviewQuestion["against"]): Promise<PreviewAnswer> {
    return this.#inTurn(async () => {
      this.#scope.signal.throwIfAborted();
      const answer = await this.#ports.assigner.ask(cluster, { ...this.#question, against });
      return parseValue(previewAnswerSchema, answer, "the answer");
    });
  }
}

function foundIn(answer: Exclude<PreviewAnswer, { state: "Working" }>): Found {
  return answer.state === "Compared" ? { ...answer, diffs: unpackDiffs(answer.diffs) } : answer;
}
