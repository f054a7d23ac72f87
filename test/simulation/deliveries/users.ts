import { ALLOW_REMOVAL_ANNOTATION, REMOVAL_FINALIZER, ROLLBACK_ANNOTATION } from "../../../src/api/delivery.ts";
import { hasFinalizer } from "../../../src/kube/finalizers.ts";
import { Editions } from "./editions.ts";
import type { Estate } from "./estate.ts";
import type { Facts } from "./hub.ts";
import { Annals, type Flaws, TYPO, type Wish } from "./wishes.ts";

const DELIVERIES = ["till", "shop", "logs"];
const ZONES = ["north", "south", "west"];
const MOST_EXTRAS = 4;

/** Only a Shrunken edition drops these, which are over half of any other. */
export const isBulk = (object: string) => object.includes("-bulk-");
const isExtra = (object: string) => object.startsWith("extra-");

/** The people who change Deliveries, Clusters and delivered objects. They note all that they ask for. */
export class Users {
  readonly editions: Editions<Flaws>;
  readonly wishes: Annals<Wish>;
  readonly facts: Annals<Facts>;
  /** By Delivery, when a person last allowed a removal. */
  readonly allowedAtMs = new Map<string, number>();
  readonly #estate: Estate;
  #serial = 0;

  constructor(estate: Estate) {
    this.#estate = estate;
    this.editions = new Editions(estate.world);
    this.wishes = new Annals(estate.world);
    this.facts = new Annals(estate.world);
    for (const cluster of estate.names) this.#describe(cluster, { labels: this.#someLabels() });
    for (const name of DELIVERIES) this.#create(name);
  }

  get #dice() {
    return this.#estate.world.dice;
  }

  get #hub() {
    return this.#estate.hub;
  }

  /** The Deliveries that have not been deleted. */
  get living(): string[] {
    return DELIVERIES.filter((name) => !this.wishes.latest(name).ending);
  }

  act(): void {
    const dice = this.#dice;
    const name = dice.pick(DELIVERIES);
    const cluster = dice.pick(this.#estate.names);
    const wish = this.wishes.latest(name);
    if (wish.ending) return void (this.#hub.get(name) || this.#create(name));
    const acts = [
      () => this.#edit(name, this.#extrasOf(name)),
      () => this.#edit(name, [...this.#extrasOf(name), `extra-${++this.#serial}`].slice(-MOST_EXTRAS)),
      () => this.#edit(name, this.#extrasOf(name).slice(1)),
      () => this.#edit(name, [], dice.pick(["Empty", "Shrunken", "Shrunken"])),
      () => this.#move(name, dice.pick(this.living)),
      () => this.#move(name, dice.pick(this.living)),
      () => this.#ask(name, { zones: dice.chance(0.3) ? [TYPO] : this.#someZones() }),
      () => this.#ask(name, { suspend: !wish.suspend }),
      () => this.#describe(cluster, { labels: this.#someLabels() }),
      () => this.#describe(cluster, { values: { till: `till-${++this.#serial}` } }),
      () => this.#meddle(cluster),
      () => this.#meddle(cluster),
      () => this.#rollBack(name),
      () => this.#allowRemoval(name),
      () => dice.chance(0.5) && this.#delete(name),
    ];
    dice.pick(acts)();
  }

  /** Does what the Deliveries wait for a person to do. Call it until they are at rest. */
  tidy(): void {
    for (const name of this.living) {
      const { edition, suspend, zones } = this.wishes.latest(name);
      const others = this.living.filter((other) => other !== name).flatMap((other) => this.#extrasOf(other));
      // A rollback may have brought back an object that had moved.
      const own = this.#extrasOf(name).filter((object) => !others.includes(object));
      if (edition.flaw === "Empty" || own.length < this.#extrasOf(name).length) this.#edit(name, own);
      if (suspend || zones.includes(TYPO)) this.#ask(name, { suspend: false, zones: this.#someZones() });
      this.#allowRemoval(name);
    }
  }

  #create(name: string): void {
    const edition = this.#editionOf(name, `${++this.#serial}`, [`extra-${++this.#serial}`, `extra-${++this.#serial}`]);
    const onDelete = this.#dice.pick(["Keep", "Remove"] as const);
    this.#ask(name, { edition, zones: this.#someZones(), onDelete, suspend: false, ending: undefined });
  }

  /** False while a rollback has yet to be taken up, since that would overrule this edit too. */
  #edit(name: string, extras: string[], flaw?: Flaws["flaw"]): boolean {
    if (this.#isRollingBack(name)) return false;
    this.#ask(name, { edition: this.#editionOf(name, this.wishes.latest(name).edition.life, extras, flaw) });
    return true;
  }

  /** As the manual says: into the new one first, and then out of the old. */
  #move(from: string, to: string): void {
    const [object, ...staying] = this.#extrasOf(from);
    const taken = this.#extrasOf(to);
    if (!object || taken.includes(object) || taken.length >= MOST_EXTRAS || this.#isRollingBack(from)) return;
    if (this.#edit(to, [...taken, object])) this.#edit(from, staying);
  }

  #rollBack(name: string): void {
    const earlier = this.#hub.statusOf(name)?.history?.at(-2);
    const [manifest] = (earlier && this.#hub.manifestsOf(name, earlier.revision)) ?? [];
    if (!manifest || this.#isRollingBack(name)) return;
    this.#note(name, { edition: this.editions.of(manifest) });
    this.#hub.annotate(name, ROLLBACK_ANNOTATION, `${++this.#serial}:${earlier.revision}`);
  }

  #allowRemoval(name: string): void {
    const halt = this.#hub.statusOf(name)?.halt;
    if (halt?.reason !== "MassRemoval" || this.wishes.latest(name).zones.includes(TYPO)) return;
    if (this.#hub.get(name).metadata.annotations?.[ALLOW_REMOVAL_ANNOTATION] === halt.id) return;
    this.#estate.world.trace?.("USER", `allows ${name}: ${halt.message}`);
    this.allowedAtMs.set(name, this.#estate.world.timeline.nowMs);
    this.#hub.annotate(name, ALLOW_REMOVAL_ANNOTATION, halt.id);
  }

  #delete(name: string): void {
    const isGuarded = hasFinalizer(this.#hub.get(name), REMOVAL_FINALIZER);
    this.#note(name, { ending: isGuarded && !this.wishes.latest(name).suspend ? "Remove" : "Keep" });
    this.#hub.delete(name);
  }

  #meddle(cluster: string): void {
    const workloads = this.#estate.workloads.get(cluster);
    const key = this.#dice.pick([...workloads.objects.keys()]);
    if (!key) return;
    this.#estate.world.trace?.("USER", `meddles with ${key} in ${cluster}`);
    if (this.#dice.chance(0.5)) workloads.edit(key, "kubectl-edit");
    else workloads.delete(key);
  }

  #describe(cluster: string, change: Facts): void {
    this.#estate.world.trace?.("USER", `${cluster} ${JSON.stringify(change)}`);
    this.#hub.setFacts(cluster, change);
    this.facts.note(cluster, this.#hub.factsOf(cluster));
  }

  #ask(name: string, change: Partial<Wish>): void {
    const { zones, onDelete, suspend } = this.#note(name, change);
    const clusterLabelSelector = { matchExpressions: [{ key: "zone", operator: "In", values: zones }] };
    const source = change.edition && this.editions.specOf(change.edition);
    this.#hub.apply(name, { ...source, clusterLabelSelector, onDelete, suspend, historyLimit: 3 });
  }

  #note(name: string, change: Partial<Wish>): Wish {
    this.#estate.world.trace?.("USER", `${name} ${JSON.stringify(change)}`);
    this.wishes.note(name, { ...this.wishes.latest(name), ...change });
    return this.wishes.latest(name);
  }

  #editionOf(delivery: string, life: string, extras: string[], flaw?: Flaws["flaw"]) {
    const bulk = flaw ? [] : Array.from({ length: 7 }, (_, index) => `${delivery}-bulk-${index}`);
    const objects = flaw === "Empty" ? [] : [`${delivery}-main`, ...bulk, ...extras];
    const optional = this.#dice.chance(0.3) ? extras.at(-1) : undefined;
    return this.editions.add({ delivery, life, objects, optional, flaw });
  }

  #extrasOf(name: string): string[] {
    return this.wishes.latest(name).edition.objects.filter(isExtra);
  }

  #isRollingBack(name: string): boolean {
    const { metadata, status } = this.#hub.get(name);
    return metadata.annotations?.[ROLLBACK_ANNOTATION] !== status?.handled?.rollback;
  }

  #someZones(): string[] {
    const left = this.#dice.chance(0.5) ? this.#dice.pick(ZONES) : undefined;
    return ZONES.filter((zone) => zone !== left);
  }

  #someLabels(): Facts["labels"] {
    return { zone: this.#dice.pick(ZONES), size: this.#dice.pick(["small", "large"]) };
  }
}
