import type { ObjectKey } from "../../apply/converge/ports.ts";
import { Scope } from "../../kube/scope.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { sleep } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Report, RunOrder } from "../order.ts";
import { RenderError } from "../revision/errors.ts";
import { decodeRevision, type Revision } from "../revision/revision.ts";
import { type Bundle, bundleOf } from "./bundle.ts";
import { type Claims, claimsOf } from "./claims.ts";
import type { MemberPorts } from "./ports.ts";

/** A larger bundle leaves memory when it has been idle, and is read from the store again when something drifts. */
export const RESIDENT_CHARS = 256 * 1024;
const IDLE_MS = 60_000;
const READ_BACKOFF = { firstMs: 1000, capMs: 300_000 };

export interface Loaded {
  revision: Revision;
  bundle: Bundle;
}

/** One order's content, fetched and rendered in the background, so that waiting for it holds nothing up. */
export class Rendition {
  readonly order: RunOrder;
  readonly #origin: string;
  readonly #ports: MemberPorts;
  readonly #onChange: () => void;
  readonly #scope: Scope;
  readonly #release: Alarm;
  #loaded: Loaded | undefined;
  #keys: ReadonlySet<ObjectKey> | undefined;
  #claims: Claims | undefined;
  #obstacle: Report | undefined;
  #loading: Scope | undefined;

  constructor(origin: string, order: RunOrder, ports: MemberPorts, onChange: () => void) {
    this.order = order;
    this.#origin = origin;
    this.#ports = ports;
    this.#onChange = onChange;
    this.#scope = new Scope(ports.runtime.signal);
    this.#release = new Alarm(ports.runtime.clock, this.#scope.signal, () => {
      this.#loaded = undefined;
    });
    this.load();
  }

  /** The objects that it names, once it has rendered. */
  get keys(): ReadonlySet<ObjectKey> | undefined {
    return this.#keys;
  }

  /** The objects that it might name, once it has failed to render. */
  get claims(): Claims | undefined {
    return this.#claims;
  }

  /** Why it is not loaded, unless that is only a matter of reading it. */
  get obstacle(): Report | undefined {
    return this.#obstacle;
  }

  /** Undefined until it is in memory, of which `onChange` tells. */
  load(): Loaded | undefined {
    if (this.#loaded) {
      this.#release.cancel();
      if (this.#loaded.bundle.chars > RESIDENT_CHARS) this.#release.within(IDLE_MS);
    } else if (!this.#loading && !this.#claims) {
      this.#loading = new Scope(this.#scope.signal);
      void this.#keepReading(this.#loading);
    }
    return this.#loaded;
  }

  /** Cuts a back-off short. */
  retry(): void {
    if (this.#obstacle?.state !== "Failed") return;
    this.#loading?.abort();
    this.#loading = undefined;
    this.load();
  }

  close(): void {
    this.#scope.abort();
  }

  async #keepReading(scope: Scope): Promise<void> {
    const { clock, random } = this.#ports.runtime;
    const { signal } = scope;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        await this.#read(signal);
        scope.close();
        this.#loading = undefined;
        this.load();
        this.#onChange();
        return;
      } catch (error) {
        if (signal.aborted) return;
        this.#obstacle = { state: "Failed", reason: "Unreadable", message: messageOf(error) };
        this.#onChange();
      }
      await sleep(clock, backoffMs(failures, READ_BACKOFF, random), signal);
    }
  }

  async #read(signal: AbortSignal): Promise<void> {
    const { shelf, converger } = this.#ports;
    const onProgress = ({ problem }: { problem?: string | undefined }): void => {
      const message = problem ? `cannot fetch the revision yet: ${problem}` : "fetching the revision";
      if (this.#obstacle?.message === message) return;
      this.#obstacle = { state: "Progressing", reason: "Fetching", message };
      this.#onChange();
    };
    const revision = decodeRevision(await shelf.obtain(this.#origin, this.order.content, { signal, onProgress }));
    try {
      const bundle = await bundleOf(revision, this.order, converger);
      const keys = new Set(await bundle.keys());
      signal.throwIfAborted();
      this.#keys = keys;
      this.#loaded = { revision, bundle };
      this.#obstacle = undefined;
    } catch (error) {
      if (!(error instanceof RenderError)) throw error;
      // Rendering is a pure function, so only another order can help.
      this.#claims = claimsOf(revision);
      this.#obstacle = { state: "Failed", reason: error.reason, message: error.message };
    }
  }
}
