import type { KubeObject } from "../api/meta.ts";
import { isForbidden, isNotFound } from "../kube/errors.ts";
import { Informer } from "../kube/informer.ts";
import type { Objects } from "../kube/objects.ts";
import type { Runtime } from "../runtime/runtime.ts";

const PROBE_TIMEOUT_MS = 4000;
/** No object has this name, so the answer is empty, and costs the API server one look-up. */
const NOTHING = { fieldSelector: "metadata.name=-" };

/** One kind of object, watched, with the reason if this user cannot see it. */
export class Feed<T extends KubeObject, Kept> {
  readonly #objects: Objects<T>;
  readonly #cache: Informer<T, Kept>;
  readonly #onChange: () => void;
  #problem: string | undefined;

  constructor(objects: Objects<T>, keep: (object: T) => Kept, runtime: Runtime, onChange: () => void) {
    this.#objects = objects.within({ signal: runtime.signal, timeoutMs: PROBE_TIMEOUT_MS });
    this.#cache = new Informer(objects, { ...runtime, keep });
    this.#onChange = onChange;
    this.#cache.onChange(onChange);
    this.#cache.whenSynced().then(onChange, () => {});
  }

  /** There is a list or a problem to show. */
  get isSettled(): boolean {
    return this.#cache.synced || this.#problem !== undefined;
  }

  get problem(): string | undefined {
    return this.#problem;
  }

  values(): Kept[] {
    return this.#problem === undefined ? this.#cache.values() : [];
  }

  /** An informer tells no one why it fails, so this asks. It throws if the API server itself is the trouble. */
  async probe(): Promise<void> {
    let problem: string | undefined;
    try {
      await this.#objects.pages(NOTHING).next();
    } catch (error) {
      const { kind } = this.#objects.resource;
      if (isNotFound(error)) problem = `This cluster has no kind ${kind}. Its daemon does not run that module.`;
      else if (isForbidden(error)) problem = `You may not list the kind ${kind} here.`;
      else throw error;
    }
    if (problem === this.#problem) return;
    this.#problem = problem;
    this.#onChange();
  }
}
