import { PATIENCE_MS } from "../await-ready.ts";
import { Definitions } from "../definitions.ts";
import { healthOf } from "../health.ts";
import { FactFinder } from "../health-facts.ts";
import { type Fields, labelOf, metadataOf, objectPathOf } from "../manifest.ts";
import { isCrd } from "../order.ts";
import { holdsSecret } from "../secret.ts";
import type { Books } from "./books.ts";
import { Keeper, type Kept, type Subject, UNSAVED } from "./keeper.ts";
import { isMarkedBy } from "./marks.ts";
import { ascending, inScope, placed, planOf, rankOf, type Target } from "./plan.ts";
import type { Goal, ObjectKey, ObjectState, Pass, PassOptions } from "./ports.ts";
import { asSetback, Setback } from "./setback.ts";
import { surveySurplus } from "./surplus.ts";
import type { Work } from "./work.ts";

/** After this many objects, a pass turns to as many of those that have changed meanwhile. */
export const STRETCH = 50;

/** One pass over a goal: step after step, and within a step, rank after rank. */
export class Passage {
  readonly #work: Work;
  readonly #books: Books;
  readonly #goal: Goal;
  readonly #options: PassOptions;
  readonly #keeper: Keeper;
  readonly #facts: FactFinder;
  /** The CRDs that this pass wrote. */
  readonly #written = new Definitions();
  readonly #states: ObjectState[] = [];
  readonly #latest = new Map<ObjectKey, ObjectState>();
  /** The targets of the steps that have been reached, in their order. */
  #reached: Target[] = [];
  #stretchLeft = STRETCH;

  constructor(work: Work, books: Books, goal: Goal, options: PassOptions) {
    this.#work = work;
    this.#books = books;
    this.#goal = goal;
    this.#options = options;
    this.#keeper = new Keeper(work, books, goal, options);
    this.#facts = new FactFinder(work.api);
  }

  /** The surplus is told only by a pass that is asked about every object. */
  async run(): Promise<Pass> {
    const { only } = this.#options;
    const plan = planOf(this.#goal);
    const asked = plan.targets.filter(({ keys }) => !only || keys.some((key) => only.has(key)));
    const targets = await placed({ ...plan, targets: asked }, this.#work.kinds);
    const steps = ascending(targets, ({ step }) => step).map((step) => ascending(step, ({ ref }) => rankOf(ref)));
    for (const [index, ranks] of steps.entries()) {
      if (!only && [...this.#latest.values()].some(holdsUp)) {
        for (const { key, ref } of ranks.flat()) this.#note({ key, label: labelOf(ref), outcome: "Waiting" });
        continue;
      }
      this.#reached = (only ? steps : steps.slice(0, index + 1)).flat(2);
      for (const rank of ranks) await this.#keepRank(rank);
    }
    const leavers = asked.length === plan.targets.length ? await surveySurplus(this.#work, targets, "Remove") : [];
    const surplus = leavers.filter(({ fate }) => fate === "delete" || fate === "unknown").map(({ key }) => key);
    return { objects: this.#states, surplus };
  }

  async #keepRank(targets: Target[]): Promise<void> {
    const subjects = await this.#announceAll(targets);
    if (subjects.length > 0) await this.#books.flush();
    while (subjects.length > 0) {
      if (this.#stretchLeft === 0) await this.#keepChanged();
      const stretch = subjects.splice(0, this.#stretchLeft);
      this.#stretchLeft -= stretch.length;
      await this.#keepAll(stretch.filter(({ key }) => !this.#latest.has(key)));
    }
  }

  /** A new manifest waits for its turn, so these need no announcing that would have to be saved. */
  async #keepChanged(): Promise<void> {
    const { changed } = this.#options;
    this.#stretchLeft = STRETCH;
    if (!changed?.size) return;
    const due = this.#reached.filter(({ key, digest }) => changed.has(key) && this.#books.get(key)?.digest === digest);
    for (const rank of ascending(due.slice(0, STRETCH), ({ ref }) => rankOf(ref))) {
      await this.#keepAll(await this.#announceAll(rank));
    }
  }

  async #keepAll(subjects: Subject[]): Promise<void> {
    const kept = await this.#work.api.each(subjects, (subject) =>
      this.#keep(subject).catch((error: unknown) => this.#failed(subject, error)),
    );
    for (const state of kept) if (state !== UNSAVED) this.#note(state);
    const unsaved = subjects.filter((_, index) => kept[index] === UNSAVED);
    if (unsaved.length === 0) return;
    await this.#books.flush();
    await this.#keepAll(unsaved);
  }

  #note(state: ObjectState): void {
    this.#states.push(state);
    this.#latest.set(state.key, state);
  }

  async #announceAll(targets: Target[]): Promise<Subject[]> {
    const subjects: Subject[] = [];
    for (const target of targets) {
      try {
        subjects.push(await this.#announce(target));
      } catch (error) {
        this.#options.changed?.delete(target.key);
        this.#note(this.#failed(target, error));
      }
    }
    return subjects;
  }

  /** Finds where an object goes, and enters it in the inventory if its manifest is about to be applied. */
  async #announce(target: Target): Promise<Subject> {
    const hasNewSchema = this.#written.of(target.ref)?.served === true;
    const served = await this.#work.kinds.find(target.ref, hasNewSchema);
    if (!served) {
      const isComing = planOf(this.#goal).definitions.of(target.ref)?.served;
      const { kind, apiVersion } = target.ref;
      throw new Unserved(isComing ? "Unreachable" : "NotServed", `the cluster serves no ${kind} in ${apiVersion}`);
    }
    const { ref, key, digest } = inScope(target, served);
    if (this.#options.writes !== "none" && this.#books.get(key)?.digest !== digest) {
      this.#books.amend(key, { ...ref, resource: served.name, digest: undefined });
    }
    return { ...target, ref, key, path: objectPathOf(ref, served.name), hasNewSchema };
  }

  async #keep(subject: Subject): Promise<ObjectState | typeof UNSAVED> {
    const { key, ref } = subject;
    const result = await this.#work.memory.inTurn(key, () => this.#keepAndRemember(subject));
    if (result === UNSAVED) return UNSAVED;
    const { object, ...kept } = result;
    const state = { key: this.#keyAsAsked(subject), label: labelOf(ref), ...kept };
    if (!object) return state;
    if (kept.outcome === "Waiting") return { ...state, isThere: true };
    if (isCrd(ref) && (kept.outcome === "Applied" || kept.outcome === "Repaired")) this.#written.add(undefined, object);
    const { health, message } = await this.#judge(subject, object);
    return health === "healthy" ? { ...state, health } : { ...state, health, message };
  }

  async #keepAndRemember(subject: Subject): Promise<Kept | typeof UNSAVED> {
    const { memory, owner } = this.#work;
    const { key } = subject;
    this.#options.changed?.delete(key);
    const kept = await this.#keeper.keep(subject);
    if (kept === UNSAVED || !this.#books.get(key)) return kept;
    const ours = kept.object && isMarkedBy(owner, kept.object) ? kept.object : undefined;
    memory.note(owner, key, { version: ours && String(metadataOf(ours).resourceVersion) });
    return kept;
  }

  async #judge({ key, path, json }: Subject, object: Fields): Promise<Pick<ObjectState, "health" | "message">> {
    const { api, memory, owner } = this.#work;
    const rules = this.#goal.health;
    let health = healthOf(object, { rules });
    if (health.provisional && health.state === "healthy") {
      health = healthOf(object, { rules, ...(await this.#facts.about(path, object)) });
    }
    const sinceMs = api.nowMs() - (memory.of(owner).get(key)?.writtenAtMs ?? Number.NEGATIVE_INFINITY);
    const isEarly = health.provisional && sinceMs < PATIENCE_MS[health.state];
    const words = [health.message, health.detail && !holdsSecret(json) && health.detail];
    return { health: isEarly ? "progressing" : health.state, message: words.filter(Boolean).join(": ") };
  }

  #failed(target: Target, error: unknown): ObjectState {
    const { reason, message } = asSetback(error);
    const known = error instanceof Unserved && { isThere: false };
    return { key: this.#keyAsAsked(target), label: labelOf(target.ref), outcome: "Failed", reason, message, ...known };
  }

  /** The caller may know an object by the key that it had while the scope of its kind was unknown. */
  #keyAsAsked({ key, json }: Target): ObjectKey {
    const { only } = this.#options;
    if (!only || only.has(key)) return key;
    const { keys = [] } = planOf(this.#goal).targets.find((target) => target.json === json) ?? {};
    return keys.find((other) => only.has(other)) ?? key;
  }
}

class Unserved extends Setback {}

function holdsUp({ outcome, health = "healthy" }: ObjectState): boolean {
  return outcome === "Failed" || outcome === "Waiting" || health !== "healthy";
}
