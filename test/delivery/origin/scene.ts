import { ALLOW_REMOVAL_ANNOTATION } from "../../../src/api/delivery.ts";
import { compileSelector } from "../../../src/api/selector.ts";
import { type Decision, decide } from "../../../src/delivery/origin/decide.ts";
import { lineOf, linesIn } from "../../../src/delivery/origin/lines.ts";
import { BLANK, type Memory } from "../../../src/delivery/origin/memory.ts";
import type { Sighting } from "../../../src/delivery/origin/sighting.ts";
import { statusOf } from "../../../src/delivery/origin/status.ts";

export const HOUR_MS = 3_600_000;

export function sighting(name: string, { listing = {}, ...rest } = {}): Sighting {
  return {
    listing: { name, path: `root/${name}`, labels: { shop: "yes" }, phase: "Online", joinedAtMs: 0, ...listing },
    contact: "InTouch",
    holds: false,
    isCurrent: false,
    ...rest,
  };
}

/** The inputs of the pure decision, with clusters that do at once what they are told. */
export class Scene {
  readonly delivery;
  readonly sightings = new Map<string, Sighting>();
  memory: Memory = BLANK;
  newest = { number: 1, fingerprint: "1", weight: { dropped: 0, of: 20 } };
  sendable = [1];
  isValid = true;
  isWarmingUp = false;
  nowMs = 0;
  decision!: Decision;

  constructor(count: number, spec = {}) {
    this.delivery = {
      metadata: { name: "shop", uid: "uid", generation: 1, annotations: {} },
      spec: { clusterLabelSelector: { matchLabels: { shop: "yes" } }, source: { manifests: [] }, ...spec },
    };
    for (let index = 0; index < count; index++) this.sightings.set(`s${index}`, sighting(`s${index}`));
  }

  decide(): Decision {
    const selector = compileSelector(this.delivery.spec);
    this.decision = decide({ ...this, sightings: [...this.sightings.values()], selector });
    this.memory = this.decision.memory;
    return this.decision;
  }

  obey(): void {
    for (const [name, { step }] of this.decision.parts) {
      const one = this.sightings.get(name);
      if (one.contact !== "InTouch") continue;
      if (step.action === "Run") {
        Object.assign(one, { holds: true, isCurrent: true, report: { state: "Ready", revision: step.revision } });
      } else if (step.action === "Keep" || step.action === "Remove") {
        Object.assign(one, { holds: false, isCurrent: false, report: undefined });
      }
    }
  }

  settle(): this {
    this.decide();
    this.obey();
    this.decide();
    return this;
  }

  revise(dropped: number): void {
    const number = this.newest.number + 1;
    this.sendable.push(number);
    this.newest = { number, fingerprint: String(number), weight: { dropped, of: 20 } };
  }

  label(shop: string, ...names: string[]): void {
    for (const name of names) this.sightings.get(name).listing.labels = { shop };
  }

  pass(annotation = ALLOW_REMOVAL_ANNOTATION): void {
    this.delivery.metadata.annotations[annotation] = this.decision.halt.id;
  }

  stepOf(name: string) {
    return this.decision.parts.get(name)?.step;
  }

  told(action: string): string[] {
    return [...this.decision.parts].flatMap(([name, { step }]) => (step.action === action ? name : []));
  }

  /** The status of the last decision, which is then the stored one. */
  status() {
    const { delivery, decision, isWarmingUp } = this;
    const newest = this.newest.number;
    const before = linesIn(delivery.status);
    const isUnchanged = delivery.status?.revision === newest;
    const lines = new Map(
      Array.from(decision.parts, ([name, part]) => [
        name,
        lineOf(this.sightings.get(name), part, { before: before.get(name), isUnchanged, isWarmingUp, newest }),
      ]),
    );
    const history = [{ number: newest, createdAt: "2030-01-01T00:00:00Z", objects: 20, source: "shop.yaml" }];
    delivery.status = statusOf(delivery, { lines, halt: decision.halt, history }, this.nowMs);
    return delivery.status;
  }
}
