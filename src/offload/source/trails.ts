import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "../../kube/client.ts";
import { timestamp } from "../../runtime/clock.ts";
import { Listeners } from "../../runtime/listeners.ts";
import { withoutNulls } from "../../runtime/parse.ts";
import { keepTrying } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { encodeDocument } from "../../state/document.ts";
import { SecretStore } from "../../state/secret-store.ts";
import type { Store } from "../../state/store.ts";
import { covers, readTrails, type Trail, trailFormat, trailNameOf } from "./trail.ts";

const MAX_LEFT = 1024;

/** The trails that Targets follow, and those that they have left. They are Secrets, where `uninstall` finds them too. */
export class Trails {
  readonly onLeft = new Listeners<[name: string]>();
  readonly loaded: Promise<void>;
  /** By node. */
  readonly followed = new Map<string, Trail>();
  /** By name. */
  readonly left = new Map<string, Trail>();
  /** The nodes whose Target now leads to another cluster than their trail does. */
  readonly astray = new Set<string>();
  readonly #store: Store;
  readonly #runtime: Runtime;

  constructor(client: KubeClient, namespace: string, runtime: Runtime) {
    this.#store = new SecretStore(client, namespace);
    this.#runtime = runtime;
    this.loaded = keepTrying("read where delegates may be", runtime, () => this.#load());
  }

  /** What the former trail reached and this one does not is left to be swept. */
  async follow(given: Trail): Promise<void> {
    const trail = withoutNulls(given);
    const former = this.followed.get(trail.node);
    this.astray.delete(trail.node);
    if (isDeepStrictEqual(former, trail)) return;
    if (former && !(former.namespaces ?? [undefined]).every((namespace) => covers(trail, former.user, namespace)))
      await this.#handOver(former, false);
    await this.#store.write(trailNameOf(trail), encodeDocument(trailFormat, trail));
    this.followed.set(trail.node, trail);
  }

  /** The node keeps its trail while it has pods, but only a sweep can now end their delegates. */
  async stray(node: string): Promise<void> {
    const trail = this.followed.get(node);
    if (!trail || this.astray.has(node)) return;
    await this.#handOver(trail, false);
    this.astray.add(node);
  }

  async leave(node: string, isClear = false): Promise<void> {
    const trail = this.followed.get(node);
    if (!trail) return;
    await this.#handOver(trail, isClear);
    await this.#store.delete(trailNameOf(trail));
    this.followed.delete(node);
    this.astray.delete(node);
  }

  async save(left: Trail): Promise<void> {
    // First, so that a sweep of what had this name does not forget it.
    this.left.set(trailNameOf(left), left);
    await this.#store.write(trailNameOf(left), encodeDocument(trailFormat, left));
  }

  /** Unless it has been left again since. */
  async forget(left: Trail): Promise<void> {
    const name = trailNameOf(left);
    if (this.left.get(name) !== left) return;
    await this.#store.delete(name);
    const latest = this.left.get(name);
    if (latest && latest !== left) await this.save(latest);
    else this.left.delete(name);
  }

  async #handOver(trail: Trail, isClear: boolean): Promise<void> {
    const { clock, log } = this.#runtime;
    const left = { ...trail, leftAt: timestamp(clock.wallMs()), isClear };
    const [oldest] = this.left.size < MAX_LEFT ? [] : [...this.left.values()].sort(byWorth);
    if (oldest) {
      if (!oldest.isClear) log.warn({ node: oldest.node }, "too many former targets are out of reach; giving one up");
      await this.forget(oldest);
    }
    await this.save(left);
    this.onLeft.emit(trailNameOf(left));
  }

  async #load(): Promise<void> {
    const warn = (cause: string): void => this.#runtime.log.warn({ cause }, "cannot read the way to a target");
    for (const trail of await readTrails(this.#store, warn)) {
      if (trail.leftAt) this.left.set(trailNameOf(trail), trail);
      else this.followed.set(trail.node, trail);
    }
  }
}

function byWorth(a: Trail, b: Trail): number {
  return Number(!a.isClear) - Number(!b.isClear) || Date.parse(a.leftAt ?? "") - Date.parse(b.leftAt ?? "");
}
