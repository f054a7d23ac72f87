import { type ClusterController, RUN_ANNOTATION } from "../../src/api/cluster-controller.ts";
import { outlineOf } from "../../src/commands/origin/outline.ts";
import type { CommandListener, CommandStore } from "../../src/commands/origin/ports.ts";
import { ApiError } from "../../src/kube/errors.ts";
import { timestamp } from "../../src/runtime/clock.ts";
import { Listeners } from "../../src/runtime/listeners.ts";
import { familyOf, type Store } from "../../src/state/store.ts";
import { type Process, START_MS } from "./timeline.ts";
import type { World } from "./world.ts";

/** One process's access to files that outlive it. */
export function storeOn(files: Map<string, string>, world: World, process: Process): Store {
  return {
    locate: (name) => name,
    read: (name) => world.call(process, () => files.get(name)),
    create: (name, text) => world.call(process, () => !files.has(name) && Boolean(files.set(name, text))),
    write: (name, text) => world.call(process, () => void files.set(name, text)),
    delete: (name) => world.call(process, () => void files.delete(name)),
    async *scan(family) {
      yield* [...files].filter(([name]) => familyOf(name) === family);
    },
  };
}

/** An origin's ClusterControllers, which outlive its daemon. */
export class CommandObjects {
  readonly onWrite = new Listeners<[name: string, object: ClusterController | undefined, version: number]>();
  readonly #world: World;
  readonly #objects = new Map<string, ClusterController>();
  readonly #history: ClusterController[] = [];
  #version = 0;
  #cutOffUntilMs = 0;

  constructor(world: World) {
    this.#world = world;
  }

  get(name: string): ClusterController | undefined {
    return this.#objects.get(name);
  }

  create(name: string, spec: ClusterController["spec"]): void {
    const creationTimestamp = timestamp(START_MS + this.#world.timeline.nowMs);
    this.#put(name, { metadata: { name, uid: `uid-${name}`, generation: 1, creationTimestamp }, spec });
  }

  edit(name: string, change: Partial<ClusterController["spec"]>): void {
    const { metadata, spec, status } = this.get(name);
    const generation = metadata.generation + 1;
    this.#put(name, { metadata: { ...metadata, generation }, spec: { ...spec, ...change }, status });
  }

  annotate(name: string, key: string, value: string): void {
    const { metadata, ...rest } = this.get(name);
    this.#put(name, { ...rest, metadata: { ...metadata, annotations: { ...metadata.annotations, [key]: value } } });
  }

  label(name: string): void {
    const { metadata, ...rest } = this.get(name);
    this.#put(name, { ...rest, metadata: { ...metadata, labels: { seen: "true" } } });
  }

  /** The daemon's calls fail and its watch ends. Afterwards it lists anew. */
  cutOff(forMs: number): void {
    this.#cutOffUntilMs = Math.max(this.#cutOffUntilMs, this.#world.timeline.nowMs + forMs);
  }

  get isCutOff(): boolean {
    return this.#world.timeline.nowMs < this.#cutOffUntilMs;
  }

  delete(name: string): void {
    this.#objects.delete(name);
    this.onWrite.emit(name, undefined, ++this.#version);
  }

  /** As an informer shows them: a little late, but with the daemon's own writes at once. */
  storeFor(process: Process): CommandStore {
    const { timeline, dice } = this.#world;
    const cache = new Map(
      [...this.#objects].sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, object]) => [name, outlineOf(object)]),
    );
    const versions = new Map([...this.#objects].map(([name, object]) => [name, versionOf(object)]));
    const onChange = new Listeners<Parameters<CommandListener>>();
    const observe = (name: string, object: ClusterController | undefined, version: number) => {
      if (version <= (versions.get(name) ?? 0)) return;
      versions.set(name, version);
      const previous = cache.get(name);
      if (object) cache.set(name, outlineOf(object));
      else cache.delete(name);
      onChange.emit(name, cache.get(name), previous);
    };
    let listedVersion = 0;
    let isWatching = true;
    const relist = () => {
      if (this.isCutOff) return void process.after(dice.between(500, 5000), relist);
      isWatching = true;
      const changed = [...this.#objects.values()].filter((o) => versionOf(o) > (versions.get(o.metadata.name) ?? 0));
      changed.sort((a, b) => versionOf(a) - versionOf(b));
      const made = changed.filter((o) => !cache.has(o.metadata.name)).map((o) => o.metadata.creationTimestamp);
      if (made.some((at, index) => at < made[index - 1])) this.#world.seen.add("a relist out of order");
      for (const name of [...cache.keys()]) if (!this.get(name)) observe(name, undefined, this.#version);
      for (const object of changed) observe(object.metadata.name, object, versionOf(object));
      listedVersion = this.#version;
    };
    const watched = (...change: Parameters<typeof observe>) => {
      if (!isWatching || change[2] <= listedVersion) return;
      if (!this.isCutOff) return observe(...change);
      isWatching = false;
      relist();
    };
    let watchedAtMs = 0;
    this.onWrite.add((...change) => {
      if (process.state === "dead") return;
      watchedAtMs = Math.max(watchedAtMs, timeline.nowMs + dice.spread(1, 300));
      process.after(watchedAtMs - timeline.nowMs, () => watched(...change));
    });
    const call = <T>(effect: () => T) =>
      this.#world.call(process, () => {
        if (this.isCutOff) throw new Error("the API server cannot be reached");
        return effect();
      });
    const swap = async ({ metadata: { name, resourceVersion } }: ClusterController, write: () => void) => {
      const [object, version] = await call(() => {
        if (!this.get(name)) throw new ApiError(404, "NotFound", `${name} was deleted`);
        if (this.get(name).metadata.resourceVersion !== resourceVersion) {
          throw new ApiError(409, "Conflict", `${name} has changed`);
        }
        write();
        return [this.get(name), this.#version] as const;
      });
      observe(name, object, version);
    };
    return {
      get: (name) => cache.get(name),
      all: () => [...cache.values()],
      onChange: (listener) => void onChange.add(listener),
      saveRecord: (object, record) => swap(object, () => this.annotate(object.metadata.name, RUN_ANNOTATION, record)),
      saveStatus: (object, status) => swap(object, () => this.#put(object.metadata.name, { ...object, status })),
      previousVersion: ({ metadata: { name, resourceVersion } }) =>
        call(() =>
          this.#history.findLast(
            ({ metadata }) => metadata.name === name && Number(metadata.resourceVersion) < Number(resourceVersion),
          ),
        ),
      warn: () => {},
      delete: (metadata) => swap({ metadata }, () => this.delete(metadata.name)),
      slices: () => call(() => []),
      saveSlice: async () => this.#world.violate("the results of so small a fleet outgrew the status"),
      deleteSlices: async () => {},
    };
  }

  #put(name: string, object: ClusterController): void {
    const stored = JSON.parse(JSON.stringify(object));
    stored.metadata.resourceVersion = String(++this.#version);
    this.#objects.set(name, stored);
    this.#history.push(stored);
    this.onWrite.emit(name, stored, this.#version);
  }
}

function versionOf({ metadata }: ClusterController): number {
  return Number(metadata.resourceVersion);
}
