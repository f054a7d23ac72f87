/** A member's side of a preview. It writes nothing: neither to an object, nor to its own state. */
import pLimit from "p-limit";
import { MAX_RENDER_SECONDS } from "../../apply/helm/command.ts";
import type { Release } from "../../apply/helm/ports.ts";
import { Scope } from "../../kube/scope.ts";
import { sleep } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { parseValue } from "../../runtime/parse.ts";
import { isChart } from "../chart/goal.ts";
import { releaseOf, type Setting } from "../member/chart-bundle.ts";
import type { Deliveries } from "../member/deliveries.ts";
import { type MemberPorts, ownerOf } from "../member/ports.ts";
import { DeliveryRecord } from "../member/record.ts";
import { MAX_MESSAGE_CHARS } from "../order.ts";
import { renderPaced } from "../revision/render.ts";
import { decodeRevision } from "../revision/revision.ts";
import { packDiffs } from "./diffs.ts";
import { type PreviewAnswer, type PreviewQuestion, previewQuestionSchema, type Target } from "./question.ts";

/** Well within a request's time, which a large answer on a thin link needs too. */
const HOLD_MS = 5000;
/** An origin that has not asked again in this time has given up. */
const UNASKED_MS = 120_000;
export const MAX_COMPARISONS = 8;

interface Comparison {
  scope: Scope;
  endsAtMs: number;
  doing: string;
  answer?: Promise<PreviewAnswer>;
}

export class Answering {
  readonly #ports: MemberPorts;
  readonly #deliveries: Pick<Deliveries, "neighboursOf">;
  readonly #comparisons = new Map<string, Comparison>();
  /** Each holds a revision and its live objects in memory. */
  readonly #inTurn = pLimit(1);

  constructor(ports: MemberPorts, deliveries: Pick<Deliveries, "neighboursOf">) {
    this.#ports = ports;
    this.#deliveries = deliveries;
  }

  async answer(origin: string, asked: unknown): Promise<PreviewAnswer> {
    const question = parseValue(previewQuestionSchema, asked, "the question");
    const { clock } = this.#ports.runtime;
    const key = `${origin}/${question.id}`;
    const comparison = this.#comparisons.get(key) ?? this.#begin(key, question);
    if (!comparison) return { state: "Working", message: "it is busy with other diffs" };
    comparison.scope.setDeadline(clock, Math.min(UNASKED_MS, comparison.endsAtMs - clock.monotonicMs()));
    comparison.answer ??= this.#inTurn(() => this.#compare(origin, question, comparison)).catch((error: unknown) => ({
      state: "Failed",
      message: messageOf(error).slice(0, MAX_MESSAGE_CHARS),
    }));

    const holding = new Scope(comparison.scope.signal);
    const answer = await Promise.race([comparison.answer, sleep(clock, HOLD_MS, holding.signal)]);
    holding.abort();
    if (!answer) return { state: "Working", message: comparison.doing };
    comparison.scope.abort();
    return answer;
  }

  #begin(key: string, { withinSeconds }: PreviewQuestion): Comparison | undefined {
    if (this.#comparisons.size >= MAX_COMPARISONS) return undefined;
    const { clock, signal } = this.#ports.runtime;
    const endsAtMs = clock.monotonicMs() + withinSeconds * 1000;
    const comparison = { scope: new Scope(signal), endsAtMs, doing: "it is busy with another diff" };
    comparison.scope.signal.addEventListener("abort", () => this.#comparisons.delete(key));
    this.#comparisons.set(key, comparison);
    return comparison;
  }

  async #compare(origin: string, { name, against }: PreviewQuestion, comparison: Comparison): Promise<PreviewAnswer> {
    const { store, converger } = this.#ports;
    const { signal } = comparison.scope;
    signal.throwIfAborted();
    const owner = ownerOf({ origin, name });
    const { standing, inventory, release } = await DeliveryRecord.open(store, owner);
    const target = against === "Current" ? standing.order : against;
    if (!target) return { state: "NotBegun" };

    comparison.doing = "it is still fetching the revision";
    // No attempt is stored, but a chart that is set aside stays so.
    const book: Setting["book"] = { release, amendRelease: async (change) => void change(release) };
    const subject = target === "Removal" ? undefined : await this.#subjectOf(origin, target, { owner, book, signal });
    comparison.doing = "it is still comparing";
    const ownership = { owner, inventory, neighbours: this.#deliveries.neighboursOf(origin, name), signal };
    const prunes = target === "Removal" || target.prune;
    const leavesDrift = typeof against === "object" && against.drift === "Report";
    const options = { prunes, leavesDrift };
    const differences = await (subject?.preview(ownership, options) ??
      converger.preview(undefined, ownership, options));
    const revision = against === "Current" ? standing.order?.revision : undefined;
    return { state: "Compared", revision, ...(await packDiffs(differences, signal)) };
  }

  async #subjectOf(
    origin: string,
    { content, cluster, ignore }: Target,
    setting: Setting,
  ): Promise<Pick<Release, "preview">> {
    const revision = decodeRevision(await this.#ports.shelf.borrow(origin, content, setting.signal));
    if (isChart(revision)) {
      return releaseOf(
        revision,
        { cluster, ignore, health: [], timeoutSeconds: MAX_RENDER_SECONDS },
        this.#ports,
        setting,
      );
    }
    const goal = { manifests: await renderPaced(revision, cluster), namespace: revision.namespace, ignore, health: [] };
    return { preview: (ownership, options) => this.#ports.converger.preview(goal, ownership, options) };
  }
}
