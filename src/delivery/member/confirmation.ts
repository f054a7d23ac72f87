import { DELIVERY_DEFAULTS } from "../../api/delivery-spec.ts";
import { Scope } from "../../kube/scope.ts";
import { messageOf } from "../../runtime/errors.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Report, RunOrder } from "../order.ts";
import type { Bundle } from "./bundle.ts";
import { Dials } from "./confirm-dials.ts";
import { confirmSecondsOf, turnReport } from "./confirm-gate.ts";
import { isUndecided, objectsOf, type Reversal, recoveryMs, settlingMs } from "./confirm-state.ts";
import { sparedBy, undo } from "./confirm-undo.ts";
import { type Context, NEIGHBOURS_POLL_MS } from "./context.ts";
import type { MemberPorts } from "./ports.ts";
import type { Standing } from "./record.ts";
import type { Upkeep } from "./upkeep.ts";
import { remainderReport } from "./verdict.ts";

const UNDO_BACKOFF = { firstMs: 250, capMs: 30_000 };
const SURVEY_RETRY_MS = 5000;

type Settled = Awaited<ReturnType<Upkeep["settle"]>>;

/**
 * One delivery's change on trial. It is confirmed by a dial that is answered once all is healthy, and taken back once
 * no dial has been answered for `confirmSeconds`. Whether the link then returns tells if the change was to blame.
 * Each step is stored before it is taken.
 */
export class Confirmation {
  readonly #origin: string;
  readonly #ports: MemberPorts;
  #dials: Dials | undefined;
  #passes: { parent: AbortSignal; scope: Scope } | undefined;
  #healthySinceMs: number | undefined;
  #undoing: { sinceMs: number; looks: number; nextAtMs: number } | undefined;
  #hasTurn = false;
  #isPardoned = false;

  constructor(origin: string, ports: MemberPorts) {
    this.#origin = origin;
    this.#ports = ports;
  }

  /** Other deliveries' changes wait meanwhile. */
  get hasTurn(): boolean {
    return this.#hasTurn;
  }

  /** What was taken back may be tried again at once. */
  retry(): void {
    this.#isPardoned = true;
  }

  /**
   * The origin orders what the cluster runs, so it has withdrawn what was taken back. Should it send that again, a person
   * has asked for it. `delivery retry` would not reach a cluster that is Ready.
   */
  async noteAgreement({ record }: Context): Promise<void> {
    if (record.standing.reversal?.finding === "CutLink") await record.update({ reversal: undefined });
  }

  close(): void {
    this.#stopDialling();
  }

  /** Records that an order with other objects begins, and the way back from it. Otherwise it tells why not yet. */
  async open(context: Context, bundle: Bundle, change: Standing & { order: RunOrder }): Promise<Report | undefined> {
    const { record, neighbours, signal, wake } = context;
    const { order, stage, weighed, trial: earlier, reversal: last } = record.standing;
    const hadTurn = this.#hasTurn;
    let trial: Standing["trial"];
    try {
      if (confirmSecondsOf(change.order, this.#origin, this.#ports) !== undefined) {
        const rival = neighbours.onTrial;
        if (rival !== undefined) {
          wake(NEIGHBOURS_POLL_MS);
          return turnReport(rival);
        }
        this.#hasTurn = true;
        const spared = await sparedBy(bundle, context);
        if (!spared) {
          this.#hasTurn = hadTurn;
          wake(SURVEY_RETRY_MS);
          return { state: "Waiting", reason: "Unreachable", message: "it cannot see what is in the cluster yet" };
        }
        // One change that overtakes another goes back to what came before both.
        trial = { former: earlier && !earlier.isTakenBack ? earlier.former : { order, stage, weighed }, spared };
      }
      signal.throwIfAborted();
      const reversal = trial && last?.objects === objectsOf(change.order) ? last : undefined;
      await this.#step(context, { ...change, trial, reversal });
      return undefined;
    } catch (error) {
      this.#hasTurn = hadTurn;
      throw error;
    }
  }

  /** Comes first in a reconcile. True if the record's order is now the one before. */
  async review(context: Context): Promise<boolean> {
    const { record, owner } = context;
    if (this.#isPardoned && !isUndecided(record.standing.reversal)) await record.update({ reversal: undefined });
    this.#isPardoned = false;
    const { order, trial, reversal: last } = record.standing;
    if (!order || !trial || trial.isTakenBack) return false;
    const { confirmSeconds } = order;
    if (confirmSeconds === undefined) await this.#step(context, { trial: undefined, reversal: undefined });
    if (confirmSeconds === undefined || !this.#isSilentFor(confirmSeconds * 1000)) return false;

    const { former, spared } = trial;
    await this.#step(context, {
      order: former.order,
      // With every step reached, an early one that is ill for want of the link does not hold up the cure.
      stage: former.stage === "Begun" ? "Begun" : "Applied",
      weighed: former.weighed,
      trial: { former: { stage: "Begun" }, spared, isTakenBack: true },
      reversal: {
        objects: objectsOf(order),
        confirmSeconds,
        toRevision: former.order?.revision,
        finding: "Undoing",
        count: (last?.count ?? 0) + 1,
      },
    });
    const fields = { delivery: owner, revision: order.revision, confirmSeconds };
    this.#ports.runtime.log.warn(fields, "no parent can be dialled since a change; taking it back");
    return true;
  }

  /** Runs a pass, which is cut short when the time is up: it may be waiting for something that needs the link. */
  async watch<T>(context: Context, pass: (context: Context) => Promise<T> | undefined): Promise<T | undefined> {
    const { order, trial } = context.record.standing;
    if (!trial || trial.isTakenBack || order?.confirmSeconds === undefined) return pass(context);
    this.#keepDialling(context);
    if (this.#passes?.parent !== context.signal || this.#passes.scope.signal.aborted) {
      this.#passes = { parent: context.signal, scope: new Scope(context.signal) };
    }
    const { signal } = this.#passes.scope;
    try {
      return await pass({ ...context, signal });
    } catch (error) {
      if (signal.aborted && !context.signal.aborted) return undefined;
      throw error;
    }
  }

  /** Comes last in a reconcile, and gives how far the record's order is. */
  async advance(context: Context, upkeep: Upkeep | undefined, settled: Settled): Promise<Settled> {
    const { record } = context;
    const { order, trial } = record.standing;
    if (order && trial && !trial.isTakenBack) {
      // One that has failed may stay on trial for good, and what it lacks may be what waits for its turn.
      this.#hasTurn = settled?.report.state !== "Failed" && settled?.report.state !== "Waiting";
      await this.#confirm(context, order, settled?.isReady === true);
      if (!settled?.isReady) return settled;
      const message = "it is healthy, and has yet to dial a parent afresh";
      return { report: { ...settled.report, state: "Progressing", reason: "Confirming", message }, isReady: false };
    }
    if (trial && (!upkeep || settled)) await this.#undo(context, upkeep, trial.spared);
    const { reversal } = record.standing;
    if (reversal && isUndecided(reversal) && (!upkeep || settled)) {
      await this.#judge(context, reversal, !record.standing.trial && (!upkeep || settled?.isReady === true));
    }
    this.#hasTurn = isUndecided(record.standing.reversal);
    return settled;
  }

  async #confirm(context: Context, { revision, confirmSeconds = 0 }: RunOrder, isHealthy: boolean): Promise<void> {
    const { clock, log } = this.#ports.runtime;
    this.#healthySinceMs = isHealthy ? (this.#healthySinceMs ?? clock.monotonicMs()) : undefined;
    if (this.#healthySinceMs === undefined || !this.#dials) return;
    const dueMs = this.#healthySinceMs + settlingMs(confirmSeconds);
    const { answered, silentMs } = this.#dials;
    if (answered && answered.fromMs >= dueMs) {
      await this.#step(context, { trial: undefined, reversal: undefined });
      log.info({ delivery: context.owner, revision }, "confirmed a change");
      context.wake();
    } else if (silentMs === undefined) this.#dials.within(dueMs - clock.monotonicMs());
  }

  async #undo(context: Context, upkeep: Upkeep | undefined, spared: readonly string[]): Promise<void> {
    const { clock, random } = this.#ports.runtime;
    const former = upkeep?.rendition.load()?.bundle;
    if (upkeep && !former) return;
    this.#undoing ??= { sinceMs: clock.monotonicMs(), looks: 0, nextAtMs: 0 };
    const undoing = this.#undoing;
    if (clock.monotonicMs() >= undoing.nextAtMs) {
      const remaining = remainderReport(await undo(former, spared, context), "Removing");
      if (remaining) undoing.nextAtMs = clock.monotonicMs() + backoffMs(++undoing.looks, UNDO_BACKOFF, random);
      else await context.record.update({ trial: undefined });
    }
    context.wake(Math.max(0, undoing.nextAtMs - clock.monotonicMs()));
  }

  async #judge(context: Context, reversal: Reversal, isRestored: boolean): Promise<void> {
    const { clock, log } = this.#ports.runtime;
    this.#undoing ??= { sinceMs: clock.monotonicMs(), looks: 0, nextAtMs: 0 };
    const { timeoutSeconds = DELIVERY_DEFAULTS.timeoutSeconds } = context.record.standing.order ?? {};
    const isOver = isRestored || clock.monotonicMs() >= this.#undoing.sinceMs + timeoutSeconds * 1000;
    let { finding } = reversal;
    if (this.#dials?.answered) finding = "CutLink";
    else if (finding === "Undoing" && isOver) finding = "Undone";
    else if (finding === "Undone" && this.#isSilentFor(recoveryMs(reversal))) finding = "Outage";
    if (finding === reversal.finding) return this.#keepDialling(context);

    this.#stopDialling();
    await context.record.update({ reversal: { ...reversal, finding }, silentMs: undefined });
    const fields = { delivery: context.owner };
    if (finding === "CutLink") log.warn(fields, "taking a change back restored the link; it is not tried again");
    if (finding === "Outage") log.warn(fields, "taking a change back did not restore the link; it will be tried again");
    context.wake();
  }

  /** The dials go on beside the reconcile, which a pass may hold up. */
  #keepDialling({ record, owner, wake }: Context): void {
    if (this.#dials) return;
    const onResult = (): void => {
      const { order, trial, reversal } = record.standing;
      const isTrying = trial !== undefined && !trial.isTakenBack;
      const confirmMs = (order?.confirmSeconds ?? 0) * 1000;
      const limitMs = isTrying ? confirmMs : reversal?.finding === "Undone" ? recoveryMs(reversal) : undefined;
      const { silentMs } = dials;
      if (silentMs !== undefined) dials.soon(limitMs);
      else if (isTrying) dials.within(confirmMs / 3);
      if (isTrying && this.#isSilentFor(confirmMs)) this.#passes?.scope.abort();
      // Or a change that restarts the daemon over and over would never run out of time.
      record.update({ silentMs }).catch((error: unknown) => {
        this.#ports.runtime.log.debug({ delivery: owner, cause: messageOf(error) }, "cannot record a silence");
      });
      wake();
    };
    const dials = new Dials(this.#ports, onResult, record.standing.silentMs);
    this.#dials = dials;
    dials.soon();
  }

  #isSilentFor(limitMs: number): boolean {
    return (this.#dials?.silentMs ?? -1) >= limitMs;
  }

  /** What was dialled before a step says nothing about the next. */
  async #step({ record }: Context, change: Partial<Standing>): Promise<void> {
    this.#stopDialling();
    await record.update({ ...change, silentMs: undefined });
    this.#healthySinceMs = undefined;
    this.#undoing = undefined;
  }

  #stopDialling(): void {
    this.#dials?.close();
    this.#dials = undefined;
  }
}
