import { PRUNE_ANNOTATION, STEP_ANNOTATION } from "../../src/api/delivery-spec.ts";
import { keyOf } from "../../src/apply/converge/keys.ts";
import type {
  Converger,
  Goal,
  InventoryEntry,
  ObjectKey,
  ObjectState,
  Ownership,
  PassOptions,
  Remainder,
} from "../../src/apply/converge/ports.ts";
import { annotationsOf, fieldsOf, labelOf, refOf } from "../../src/apply/manifest.ts";
import { Listeners } from "../../src/runtime/listeners.ts";
import type { Process } from "./timeline.ts";

export interface Workload {
  uid: string;
  owner: string | undefined;
  /** As it was last applied. */
  manifest: string;
  /** Who has changed it since. */
  editedBy?: string;
}

export interface WorkloadWrite {
  verb: "create" | "update" | "release" | "delete";
  key: ObjectKey;
  uid: string;
  /** The delivery that wrote. */
  by: string;
}

/** One request: its effect comes after a delay, and it may fail before or after that. */
type Call = <T>(effect: () => T) => Promise<T>;

/** A cluster's delivered objects, which outlive its daemon. It models the port Converger, and knows no Kubernetes. */
export class Workloads {
  readonly objects = new Map<ObjectKey, Workload>();
  /** All that deliveries have written, in order. */
  readonly writes: WorkloadWrite[] = [];
  /** Why an object can be neither applied nor deleted. */
  readonly refusals = new Map<ObjectKey, string>();
  readonly onWrite = new Listeners<[write: WorkloadWrite]>();
  readonly #onChange = new Listeners<[key: ObjectKey, owner: string | undefined]>();
  readonly #health = new Map<ObjectKey, ObjectState["health"]>();
  #uids = 0;

  /** By hand, as are the next two. */
  edit(key: ObjectKey, writer: string): void {
    const object = this.objects.get(key);
    if (object) this.#set(key, { ...object, editedBy: writer });
  }

  delete(key: ObjectKey): void {
    this.#set(key, undefined);
  }

  /** It holds for whichever object has this key, now or later. */
  setHealth(key: ObjectKey, health: ObjectState["health"]): void {
    this.#health.set(key, health);
    this.#onChange.emit(key, this.objects.get(key)?.owner);
  }

  convergerFor(process: Process, call: Call): Converger {
    return {
      keysOf: async (goal) => wantedBy(goal).map(({ key }) => key),
      converge: (goal, ownership, options) => this.#converge(goal, ownership, options, call),
      shed: (goal, ownership, how) => this.#shed(goal, ownership, how, call),
      preview: () => Promise.reject(new Error("the model has no previews")),
      watch: (owner, _inventory, signal, onChange) => {
        const tell = (key: ObjectKey) => void process.after(1, () => signal.aborted || onChange(key));
        const stop = this.#onChange.add((key, markedBy) => markedBy === owner && tell(key));
        signal.addEventListener("abort", stop, { once: true });
        // As a list does: it covers what changed since the pass.
        process.after(1, () => signal.aborted || onChange(undefined));
      },
    };
  }

  async #converge(goal: Goal, ownership: Ownership, options: PassOptions, call: Call) {
    const all = wantedBy(goal);
    const keys = new Set(all.map(({ key }) => key));
    const had = new Map(ownership.inventory.entries.map((entry) => [keyOf(entry), entry]));
    const wanted = all.filter(({ key }) => options.only?.has(key) ?? true);
    const entries = new Map(had);
    const record = async (additions: InventoryEntry[]) => {
      const news = additions.filter(
        (entry) => !entries.has(keyOf(entry)) || entries.get(keyOf(entry)).uid !== entry.uid,
      );
      for (const entry of news) entries.set(keyOf(entry), entry);
      if (news.length > 0) await ownership.save({ entries: [...entries.values()] });
    };
    if (options.writes !== "none") await record(wanted.filter(({ key }) => !had.has(key)).map(({ entry }) => entry));

    const objects: ObjectState[] = [];
    const applied: InventoryEntry[] = [];
    let blockedAfter = Number.POSITIVE_INFINITY;
    for (const { key, entry, manifest, step } of wanted) {
      ownership.signal.throwIfAborted();
      options.changed?.delete(key);
      const { uid, ...state } =
        step > blockedAfter
          ? { outcome: "Waiting" }
          : await call(() => this.#settle(key, manifest, had.get(key), ownership, options)).catch(unreachable);
      objects.push({ key, label: labelOf(entry), ...state });
      if (uid) applied.push({ ...entry, uid });
      const isUnwell = state.outcome === "Failed" || (state.health ?? "healthy") !== "healthy";
      if (isUnwell && !options.only) blockedAfter = step;
    }
    if (options.writes !== "none") await record(applied);
    return { objects, surplus: [...had.keys()].filter((key) => !keys.has(key)) };
  }

  #settle(
    key: ObjectKey,
    manifest: string,
    had: InventoryEntry | undefined,
    ownership: Ownership,
    options: PassOptions,
  ) {
    const { owner, neighbours } = ownership;
    const live = this.objects.get(key);
    const health = this.#health.get(key) ?? "healthy";
    if (live?.owner && live.owner !== owner && neighbours.wants(live.owner, key)) {
      return { outcome: "Failed", reason: "Owned", message: `it belongs to ${live.owner}` };
    }
    const isNew = live ? live.owner !== owner || live.manifest !== manifest : had?.uid === undefined;
    if (live && !isNew && !live.editedBy) return { outcome: "Unchanged", health, uid: live.uid };
    const { writes } = options;
    const mayWrite = isNew ? writes !== "none" : writes === "all" || (typeof writes === "function" && writes(key));
    if (!mayWrite) return { outcome: "Drifted", health: live && health, writers: live?.editedBy && [live.editedBy] };
    if (this.refusals.has(key)) return { outcome: "Failed", reason: "Refused", message: this.refusals.get(key) };
    const uid = live?.uid ?? `uid-${++this.#uids}`;
    this.#write({ verb: live ? "update" : "create", key, uid, by: owner }, { uid, owner, manifest });
    return { outcome: isNew ? "Applied" : "Repaired", health, uid };
  }

  async #shed(goal: Goal | undefined, ownership: Ownership, how: "Keep" | "Remove", call: Call): Promise<Remainder> {
    const { owner, inventory, neighbours, signal } = ownership;
    const staying = new Set(goal ? wantedBy(goal).map(({ key }) => key) : []);
    const failures: Remainder["failures"] = [];
    const giveUp = (key: ObjectKey) => {
      const live = this.objects.get(key);
      if (live?.owner !== owner) return;
      if (this.refusals.has(key)) throw new Error(this.refusals.get(key));
      const isGuarded = annotationsOf(fieldsOf(live.manifest))[PRUNE_ANNOTATION] === "false";
      const write = { key, uid: live.uid, by: owner };
      if (how === "Remove" && !isGuarded && !neighbours.heirOf(key))
        this.#write({ verb: "delete", ...write }, undefined);
      else this.#write({ verb: "release", ...write }, { ...live, owner: undefined });
    };
    const entries: InventoryEntry[] = [];
    for (const entry of inventory.entries) {
      signal.throwIfAborted();
      try {
        if (staying.has(keyOf(entry))) entries.push(entry);
        else await call(() => giveUp(keyOf(entry)));
      } catch (error) {
        entries.push(entry);
        const reason = error.message === this.refusals.get(keyOf(entry)) ? "Refused" : "Unreachable";
        failures.push({ label: labelOf(entry), reason, message: error.message });
      }
    }
    if (entries.length < inventory.entries.length) await ownership.save({ entries });
    return { deleting: [], failures };
  }

  #write(write: WorkloadWrite, object: Workload | undefined): void {
    this.writes.push(write);
    this.#set(write.key, object);
    this.onWrite.emit(write);
  }

  #set(key: ObjectKey, object: Workload | undefined): void {
    const owners = new Set([this.objects.get(key)?.owner, object?.owner]);
    if (object) this.objects.set(key, object);
    else this.objects.delete(key);
    for (const owner of owners) this.#onChange.emit(key, owner);
  }
}

/** Every kind is namespaced here. */
function wantedBy({ manifests, namespace }: Goal) {
  return manifests
    .map((manifest) => {
      const fields = fieldsOf(manifest);
      const { apiVersion, kind, name, ...ref } = refOf(fields);
      const entry = { apiVersion, kind, namespace: ref.namespace ?? namespace, name };
      return { key: keyOf(entry), entry, manifest, step: Number(annotationsOf(fields)[STEP_ANNOTATION] ?? 0) };
    })
    .sort((a, b) => a.step - b.step);
}

function unreachable({ message }: Error) {
  return { outcome: "Failed", reason: "Unreachable", message };
}
