import { WorkQueue } from "../../kube/queue.ts";
import type { Tree } from "../../tree/tree.ts";
import type { Outline } from "./outline.ts";
import type { CommandStore, Secrets } from "./ports.ts";

const SWEEP_EVERY_MS = 3_600_000;
/** A carrier is made before its command, and a restore may bring it back well before. */
const ORPHAN_AFTER_MS = 3_600_000;

type Task = "command" | "slices" | "carrier" | "sweep";

/** Removes what commands leave: themselves when their time is up, their ResultSlices, and the Secrets that carried them. */
export class Cleaner {
  readonly #tree: Tree;
  readonly #store: CommandStore;
  readonly #secrets: Secrets | undefined;
  readonly #queue: WorkQueue;

  constructor(tree: Tree, store: CommandStore, secrets: Secrets | undefined) {
    this.#tree = tree;
    this.#store = store;
    this.#secrets = secrets;
    const tasks: Record<Task, (subject: string) => Promise<void>> = {
      command: (name) => this.#deleteWhenOld(name),
      slices: (uid) => store.deleteSlices(uid),
      carrier: (name) => this.#dropCarrier(name),
      sweep: () => this.#sweepCarriers(),
    };
    this.#queue = new WorkQueue({
      ...tree,
      name: "command-litter",
      concurrency: 4,
      reconcile: (key) => {
        const [task, subject = ""] = key.split("/") as [Task, string?];
        return tasks[task](subject);
      },
    });
    store.onChange((_name, current, previous) => this.#notice(current, previous));
    for (const { name, deleteAtMs } of store.all()) if (deleteAtMs !== undefined) this.#add("command", name);
    if (secrets) this.#add("sweep");
  }

  /** For a command that has gone before its status told of its slices. */
  deleteSlices(uid: string): void {
    this.#add("slices", uid);
  }

  #notice(current: Outline | undefined, previous: Outline | undefined): void {
    if (current?.deleteAtMs !== undefined) this.#add("command", current.name);
    if (previous?.hasSlices && current?.uid !== previous.uid) this.deleteSlices(previous.uid);
    const secret = previous?.secret;
    const isStillNeeded = current?.secret?.isNeeded && current.secret.name === secret?.name;
    if (secret?.isNeeded && !isStillNeeded) this.#add("carrier", secret.name);
  }

  #add(task: Task, subject = "", delayMs = 0): void {
    if (delayMs > 0) this.#queue.addAfter(`${task}/${subject}`, delayMs);
    else this.#queue.add(`${task}/${subject}`);
  }

  async #deleteWhenOld(name: string): Promise<void> {
    const command = this.#store.get(name);
    if (command?.deleteAtMs === undefined) return;
    const leftMs = command.deleteAtMs - this.#tree.time.nowMs();
    // The fleet's time can jump, and no timer lasts for months.
    if (leftMs > 0) this.#add("command", name, Math.min(leftMs, 24 * SWEEP_EVERY_MS));
    else await this.#store.delete(command);
  }

  async #dropCarrier(name: string): Promise<void> {
    if (!this.#secretsNamed().get(name)) await this.#secrets?.deleteCarrier(name);
  }

  /** For those that became useless while no daemon ran, and those whose command was never made. */
  async #sweepCarriers(): Promise<void> {
    const carriers = (await this.#secrets?.carriers()) ?? [];
    const named = this.#secretsNamed();
    for (const { name, createdAtMs } of carriers) {
      const isNeeded = named.get(name) ?? this.#tree.time.nowMs() - createdAtMs < ORPHAN_AFTER_MS;
      if (!isNeeded) this.#add("carrier", name);
    }
    this.#add("sweep", "", SWEEP_EVERY_MS);
  }

  /** The Secrets that commands name, and whether any of those may still need each. */
  #secretsNamed(): Map<string, boolean> {
    const named = new Map<string, boolean>();
    for (const { secret } of this.#store.all()) {
      if (secret) named.set(secret.name, secret.isNeeded || named.get(secret.name) === true);
    }
    return named;
  }
}
