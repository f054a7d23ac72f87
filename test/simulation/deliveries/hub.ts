import { isDeepStrictEqual } from "node:util";
import { type Delivery, REMOVAL_FINALIZER } from "../../../src/api/delivery.ts";
import type { DeliveryObjects, OriginPorts, Revisions } from "../../../src/delivery/origin/ports.ts";
import { decodeRevision, encodeRevision } from "../../../src/delivery/revision/revision.ts";
import { DamagedRevision, type StoredRevision } from "../../../src/delivery/revision/store.ts";
import { ApiError } from "../../../src/kube/errors.ts";
import { hasFinalizer } from "../../../src/kube/finalizers.ts";
import { Listeners } from "../../../src/runtime/listeners.ts";
import { INTERVALS } from "../../../src/tree/context.ts";
import type { Fleet, Listing } from "../../../src/tree/membership/fleet.ts";
import { storeOn } from "../storage.ts";
import type { Process } from "../timeline.ts";
import { HEARTBEAT_MS, type World } from "../world.ts";
import { unsealed } from "./sealing.ts";

export const NAMESPACE = "fleet";
export const WARM_UP_MS = HEARTBEAT_MS * INTERVALS.reassembly;

export type Facts = Pick<Listing, "labels" | "values" | "timeZone">;
type Call = <T>(effect: () => T) => Promise<T>;

/** All that can be watched, at one moment. It is never changed. */
interface Snapshot {
  deliveries: ReadonlyMap<string, Delivery>;
  facts: ReadonlyMap<string, Facts>;
}

/** What the root keeps in its API, which outlives its daemon. It models the ports of an origin. */
export class Hub {
  /** How often the daemon has written. */
  writes = 0;
  readonly #world: World;
  readonly #isCutOff: () => boolean;
  readonly #onWrite = new Listeners<[]>();
  readonly #files = new Map<string, string>();
  readonly #histories = new Map<string, (StoredRevision & { plain: Buffer })[]>();
  /** As Cluster objects say it. A root that starts changes none to Offline until the tree has had time to form. */
  readonly #phases = new Map<string, Listing["phase"]>();
  #now: Snapshot = { deliveries: new Map(), facts: new Map() };
  #version = 0;

  constructor(world: World, isCutOff: () => boolean) {
    this.#world = world;
    this.#isCutOff = isCutOff;
  }

  get(name: string): Delivery | undefined {
    return this.#now.deliveries.get(name);
  }

  /** Its status, if that is about the present spec. */
  statusOf(name: string): Delivery["status"] {
    const { metadata, status } = this.get(name) ?? {};
    return status?.observedGeneration === metadata?.generation ? status : undefined;
  }

  manifestsOf(name: string, revision: number): string[] | undefined {
    const stored = this.#histories.get(name)?.find(({ number }) => number === revision);
    return stored && decodeRevision(stored.plain).manifests;
  }

  factsOf(cluster: string): Facts {
    return this.#now.facts.get(cluster) ?? {};
  }

  setFacts(cluster: string, change: Facts): void {
    const facts = new Map(this.#now.facts).set(cluster, { ...this.factsOf(cluster), ...change });
    this.#now = { ...this.#now, facts };
    this.#onWrite.emit();
  }

  /** Creates it, or changes the fields that are named. */
  apply(name: string, change: Partial<Delivery["spec"]>): void {
    const fresh = { metadata: { name, namespace: NAMESPACE, uid: `uid-${this.#version}`, generation: 0 } };
    const { metadata, spec, status } = this.get(name) ?? fresh;
    const generation = metadata.generation + 1;
    this.#put(name, { metadata: { ...metadata, generation }, spec: { ...spec, ...change }, status });
  }

  annotate(name: string, key: string, value: string): void {
    this.#mark(name, { annotations: { ...this.get(name).metadata.annotations, [key]: value } });
  }

  delete(name: string): void {
    this.#mark(name, { deletionTimestamp: "2030-01-01T00:00:00Z" });
  }

  /** For one life of the daemon. `members` knows where the clusters are, and this adds what users say of them. */
  portsFor(process: Process, members: Fleet): Partial<OriginPorts> {
    const call: Call = (effect) =>
      this.#world.call(process, () => {
        if (this.#isCutOff()) throw new Error("the API server cannot be reached");
        return effect();
      });
    const write: Call = (effect) => {
      this.writes++;
      return call(effect);
    };
    const store = storeOn(this.#files, { call: (_process, effect) => call(effect) }, process);
    const writing = storeOn(this.#files, { call: (_process, effect) => write(effect) }, process);
    const onSeen = new Listeners<[Snapshot]>();
    this.#watch(process, (snapshot) => onSeen.emit(snapshot));
    return {
      namespace: NAMESPACE,
      deliveries: this.#deliveries(onSeen, call, write),
      fleet: this.#fleet(process, onSeen, members),
      revisions: this.#revisions(call, write),
      secrets: { get: () => call(() => undefined), onChange: () => {}, dropPacked: () => call(() => {}) },
      store: { ...writing, read: store.read },
    };
  }

  /** A little late, and in order. After an outage it shows only how things then stand. */
  #watch(process: Process, see: (snapshot: Snapshot) => void): void {
    const { timeline, dice } = this.#world;
    let dueAtMs = 0;
    let isWatching = true;
    const relist = () => {
      if (this.#isCutOff() || timeline.nowMs <= dueAtMs) return void process.after(dice.between(500, 5000), relist);
      isWatching = true;
      see(this.#now);
    };
    const arrive = (snapshot: Snapshot) => {
      if (!isWatching) return;
      if (!this.#isCutOff()) return see(snapshot);
      isWatching = false;
      relist();
    };
    this.#onWrite.add(() => {
      if (process.state === "dead" || !isWatching) return;
      const snapshot = this.#now;
      dueAtMs = Math.max(dueAtMs, timeline.nowMs + dice.spread(1, 300));
      process.after(dueAtMs - timeline.nowMs, () => arrive(snapshot));
    });
  }

  #deliveries(onSeen: Listeners<[Snapshot]>, call: Call, write: Call): DeliveryObjects {
    const cache = new Map(this.#now.deliveries);
    const onChange = new Listeners();
    const observe = (name: string, object: Delivery | undefined) => {
      const previous = cache.get(name);
      if (object ? versionOf(object) <= versionOf(previous) : !previous) return;
      if (object) cache.set(name, object);
      else cache.delete(name);
      onChange.emit(`${NAMESPACE}/${name}`, object, previous);
    };
    onSeen.add(({ deliveries }) => {
      for (const name of new Set([...cache.keys(), ...deliveries.keys()])) observe(name, deliveries.get(name));
    });
    const swap = async (object: Delivery, change: (name: string) => void) => {
      const { name } = object.metadata;
      const saved = await write(() => {
        if (!this.get(name)) throw new ApiError(404, "NotFound", `${name} was deleted`);
        if (versionOf(this.get(name)) !== versionOf(object)) throw new ApiError(409, "Conflict", `${name} has changed`);
        change(name);
        return this.get(name);
      });
      if (saved && cache.has(name)) observe(name, saved);
      return saved ?? object;
    };
    return {
      get: (key) => cache.get(key.slice(NAMESPACE.length + 1)),
      keys: () => [...cache.keys()].map((name) => `${NAMESPACE}/${name}`),
      onChange: (listener) => void onChange.add(listener),
      writeStatus: async (object, status) => {
        if (isDeepStrictEqual(object.status, asStored(status))) return;
        await swap(object, (name) => this.#put(name, { ...object, status }));
      },
      setFinalizer: async (object, wanted) => {
        if (hasFinalizer(object, REMOVAL_FINALIZER) === (wanted === "present")) return object;
        return swap(object, (name) =>
          this.#mark(name, { finalizers: wanted === "present" ? [REMOVAL_FINALIZER] : [] }),
        );
      },
      footing: () => call(() => "firm"),
      announce: ({ metadata }, { reason, text }) => {
        this.writes++;
        this.#world.seen.add(reason);
        this.#world.trace?.("EVENT", `${metadata.name} ${reason}: ${text}`);
      },
    };
  }

  #fleet(process: Process, onSeen: Listeners<[Snapshot]>, members: Fleet): Fleet {
    let { facts } = this.#now;
    const onChange = new Listeners<[string]>();
    let isWarm = false;
    const note = ({ name, phase }: Listing) => {
      if (isWarm || phase !== "Offline" || !this.#phases.has(name)) this.#phases.set(name, phase);
      onChange.emit(name);
    };
    members.all().forEach(note);
    members.onChange((name) => note(members.get(name)));
    process.after(WARM_UP_MS, () => {
      isWarm = true;
      members.all().forEach(note);
    });
    onSeen.add((snapshot) => {
      const before = facts;
      facts = snapshot.facts;
      for (const [name, told] of facts) if (told !== before.get(name)) onChange.emit(name);
    });
    const withFacts = (listing?: Listing) =>
      listing && { ...listing, phase: this.#phases.get(listing.name), ...facts.get(listing.name) };
    return {
      complete: true,
      get: (name) => withFacts(members.get(name)),
      all: () => members.all().map(withFacts),
      onChange: (listener) => void onChange.add(listener),
    };
  }

  #revisions(call: Call, write: Call): Revisions {
    const historyOf = (name: string) => this.#histories.get(name) ?? [];
    const listed = (name: string) => historyOf(name).map(({ plain: _plain, ...stored }) => stored);
    const ciphertext = ({ delivery, content }: StoredRevision) =>
      call(() => {
        const found = historyOf(delivery).find((stored) => stored.content.digest === content.digest);
        if (!found) throw new DamagedRevision("its content is gone");
        return found.plain;
      });
    return {
      list: ({ metadata }) => call(() => listed(metadata.name)),
      ciphertext,
      read: async (stored) => decodeRevision(await ciphertext(stored)),
      add: async ({ metadata: { name } }, revision, facts) => {
        const plain = encodeRevision(revision);
        const { ref: content } = await unsealed.sealContent(plain);
        const about = { delivery: name, objects: revision.manifests.length, fingerprint: content.digest, content };
        return write(() => {
          if (historyOf(name).some(({ number }) => number === facts.number))
            throw new ApiError(409, "AlreadyExists", "");
          this.#histories.set(name, [...historyOf(name), { ...facts, ...about, plain }]);
          return listed(name).at(-1);
        });
      },
      trim: ({ metadata: { name } }, keep, spared = []) =>
        write(() => {
          const stays = ({ number }, index, all) => index >= all.length - keep || spared.includes(number);
          this.#histories.set(name, historyOf(name).filter(stays));
          return listed(name);
        }),
      drop: ({ metadata }) => write(() => void this.#histories.delete(metadata.name)),
    };
  }

  #mark(name: string, change: Partial<Delivery["metadata"]>): void {
    const object = this.get(name);
    this.#put(name, { ...object, metadata: { ...object.metadata, ...change } });
  }

  #put(name: string, object: Delivery): void {
    const stored = asStored(object);
    stored.metadata.resourceVersion = String(++this.#version);
    const deliveries = new Map(this.#now.deliveries).set(name, stored);
    if (stored.metadata.deletionTimestamp && !stored.metadata.finalizers?.length) deliveries.delete(name);
    this.#now = { ...this.#now, deliveries };
    this.#onWrite.emit();
  }
}

const asStored = (value) => JSON.parse(JSON.stringify(value));
const versionOf = (object: Delivery | undefined) => Number(object?.metadata.resourceVersion ?? 0);
