import { isDeepStrictEqual } from "node:util";
import { RETRY_ANNOTATION } from "../../../src/api/cluster-controller.ts";
import { PROMOTE_ANNOTATION } from "../../../src/api/delivery.ts";
import { compileSelector } from "../../../src/api/selector.ts";
import { decide } from "../../../src/delivery/origin/decide.ts";
import { lineOf } from "../../../src/delivery/origin/lines.ts";
import { BLANK, Remembered } from "../../../src/delivery/origin/memory.ts";
import { planningOf } from "../../../src/delivery/origin/problem.ts";
import { statusOf } from "../../../src/delivery/origin/status.ts";
import { sighting } from "../origin/scene.ts";

/** The origin's decision, with clusters that move when the test says so. All are Ready on revision 1 at first. */
export class Stores {
  readonly delivery = {
    metadata: { name: "shop", uid: "uid", generation: 1, annotations: {} },
    spec: { clusterSelector: "*", source: { manifests: [] }, rollout: undefined },
  };
  readonly sightings = new Map();
  readonly history = [];
  memory = BLANK;
  nowMs = Date.parse("2030-01-07T12:00:00Z");
  isWarmingUp = false;
  decision;

  constructor(names: string, rollout: object) {
    for (const name of names.split(" ")) this.join(name);
    this.revise().answer();
    this.delivery.spec.rollout = rollout;
  }

  join(name: string): this {
    this.sightings.set(name, sighting(name));
    return this.decide();
  }

  revise(facts = {}): this {
    const number = this.history.length + 1;
    this.history.push({ number, fingerprint: `${number}`, weight: { dropped: 0, of: 1 }, ...facts });
    return this.decide();
  }

  decide(): this {
    const { delivery, history } = this;
    this.decision = decide({
      ...this,
      ...planningOf(delivery),
      sightings: [...this.sightings.values()],
      selector: compileSelector(delivery.spec),
      newest: history.at(-1),
      sendable: history.map(({ number }) => number),
      isValid: true,
    });
    this.memory = this.decision.memory;
    for (const [name, one] of this.sightings) one.isCurrent &&= one.report.revision === this.givenTo(name);
    return this;
  }

  /** The clusters in touch that have a new order, or the named ones, report on it. */
  answer(state = "Ready", ...names: string[]): this {
    for (const [name, one] of this.sightings) {
      const revision = this.givenTo(name);
      const isAsked = names.length > 0 ? names.includes(name) : !one.isCurrent;
      if (!isAsked || revision === undefined || one.contact !== "InTouch") continue;
      const message = state === "Failed" ? "no such image" : undefined;
      Object.assign(one, { holds: true, isCurrent: true, report: { state, revision, message } });
    }
    return this.decide();
  }

  setOnline(isOnline: boolean, ...names: string[]): this {
    for (const one of names.map((name) => this.sightings.get(name))) {
      one.contact = isOnline ? "InTouch" : "Unheard";
      one.listing.phase = isOnline ? "Online" : "Offline";
    }
    return this.decide();
  }

  wait(seconds: number): this {
    this.nowMs += seconds * 1000;
    return this.decide();
  }

  promote(): this {
    this.delivery.metadata.annotations[PROMOTE_ANNOTATION] = this.decision.halt.id;
    return this.decide();
  }

  /** The clusters that had failed are at it again. */
  retry(): this {
    const { annotations } = this.delivery.metadata;
    annotations[RETRY_ANNOTATION] = `${annotations[RETRY_ANNOTATION]}+`;
    for (const { report } of this.sightings.values()) if (report?.state === "Failed") report.state = "Progressing";
    return this.decide();
  }

  /** Only what was stored is left, until the clusters are heard again. Tells whether that changed nothing. */
  async restart(): Promise<boolean> {
    const files = new Map();
    const store = {
      read: async (name) => files.get(name),
      write: async (...pair) => files.set(...pair),
      locate: String,
    };
    await new Remembered(store, "shop").write(this.memory);
    this.memory = await new Remembered(store, "shop").read();
    const [before, heard] = [this.given, new Map(this.sightings)];
    for (const [name, { listing }] of heard) this.sightings.set(name, sighting(name, { listing, contact: "Unheard" }));
    this.isWarmingUp = true;
    const meanwhile = this.decide().given;
    for (const [name, one] of heard) this.sightings.set(name, one);
    this.isWarmingUp = false;
    return isDeepStrictEqual([meanwhile, this.decide().given], [before, before]);
  }

  givenTo(name: string): number | undefined {
    return this.decision.parts.get(name)?.step.revision;
  }

  /** Each cluster's revision in the order of their joining, such as `2 1 1`. */
  get given(): string {
    return Array.from(this.sightings.keys(), (name) => this.givenTo(name) ?? "-").join(" ");
  }

  get status() {
    const { delivery, decision, history, isWarmingUp } = this;
    const backdrop = { before: undefined, isUnchanged: false, isWarmingUp, newest: history.length };
    const lines = new Map(
      Array.from(decision.parts, ([name, part]) => [name, lineOf(this.sightings.get(name), part, backdrop)]),
    );
    return statusOf(delivery, { ...decision, lines, history }, this.nowMs);
  }

  /** Such as `Waiting/Soaking`. */
  get says(): string {
    const { phase, conditions } = this.status;
    return phase === conditions[0].reason ? phase : `${phase}/${conditions[0].reason}`;
  }
}
