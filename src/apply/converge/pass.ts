import { PATIENCE_MS } from "../await-ready.ts";
import { Definitions } from "../definitions.ts";
import { healthOf } from "../health.ts";
import { FactFinder } from "../health-facts.ts";
import { type Fields, labelOf, metadataOf, objectPathOf } from "../manifest.ts";
import { isCrd } from "../order.ts";
import { holdsSecret } from "../secret.ts";
import type { Books } from "./books.ts";
import { Keeper, type Subject, UNSAVED } from "./keeper.ts";
import { isMarkedBy } from "./marks.ts";
import { ascending, inScope, placed, planOf, rankOf, type Target } from "./plan.ts";
import type { Goal, ObjectKey, ObjectState, Pass, PassOptions } from "./ports.ts";
import { asSetback, Setback } from "./setback.ts";
import { surveySurplus } from "./surplus.ts";
import type { Work } from "./work.ts";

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
    const objects: ObjectState[] = [];
    for (const step of ascending(targets, ({ step }) => step)) {
      if (!only && objects.some(holdsUp)) {
        for (const target of step) objects.push({ key: target.key, label: labelOf(target.ref), outcome: "Waiting" });
        continue;
      }
      for (const rank of ascending(step, ({ ref }) => rankOf(ref))) objects.push(...(await this.#keepAll(rank)));
    }
    const leavers = asked.length === plan.targets.length ? await surveySurplus(this.#work, targets, "Remove") : [];
    const surplus = leavers.filter(({ fate }) => fate === "delete" || fate === "unknown").map(({ key }) => key);
    return { objects, surplus };
  }

  async #keepAll(targets: Target[]): Promise<ObjectState[]> {
    const states: ObjectState[] = [];
    let subjects: Subject[] = [];
    for (const target of targets) {
      try {
        subjects.push(await this.#announce(target));
      } catch (error) {
        states.push(this.#failed(target, error));
      }
    }
    while (subjects.length > 0) {
      await this.#books.flush();
      const kept = await this.#work.api.each(subjects, (subject) =>
        this.#keep(subject).catch((error: unknown) => this.#failed(subject, error)),
      );
      states.push(...kept.filter((state) => state !== UNSAVED));
      subjects = subjects.filter((_, index) => kept[index] === UNSAVED);
    }
    return states;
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
    const { memory, owner } = this.#work;
    const { key, ref } = subject;
    const result = await memory.inTurn(key, () => this.#keeper.keep(subject));
    if (result === UNSAVED) return UNSAVED;
    const { object, ...kept } = result;
    const isOurs = object && isMarkedBy(owner, object);
    if (this.#books.get(key)) {
      memory.note(owner, key, { version: isOurs ? String(metadataOf(object).resourceVersion) : undefined });
    }
    const state = { key: this.#keyAsAsked(subject), label: labelOf(ref), ...kept };
    if (!object) return state;
    if (kept.outcome === "Waiting") return { ...state, isThere: true };
    if (isCrd(ref) && (kept.outcome === "Applied" || kept.outcome === "Repaired")) this.#written.add(undefined, object);
    const { health, message } = await this.#judge(subject, object);
    return health === "healthy" ? { ...state, health } : { ...state, health, message };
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
