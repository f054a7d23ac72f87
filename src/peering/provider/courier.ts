import type { Duplex } from "node:stream";
import { type Advertisement, advertisements } from "../../api/advertisement.ts";
import { KubeClient } from "../../kube/client.ts";
import type { Connection } from "../../kube/connection.ts";
import { Informer } from "../../kube/informer.ts";
import type { Objects } from "../../kube/objects.ts";
import { Scope, unlessAborted } from "../../kube/scope.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { answerMessageSchema, messages, type OfferSpec, type OfferVerdict, send, verdictOf } from "../exchange.ts";

const TIMEOUT_MS = 20_000;

/** Takes offers to one consumer, and watches its answer. */
export interface Courier {
  /** Null if the consumer holds no offer of ours, and undefined while that is not known. */
  readonly verdict: OfferVerdict | null | undefined;
  /** Null withdraws the offer. One at a time. */
  deliver(spec: OfferSpec | null): Promise<void>;
  close(): void;
}

/** Over a stream. The consumer writes the Advertisement itself, under our proven name. */
export class TreeCourier implements Courier {
  verdict: OfferVerdict | null | undefined;
  readonly #dial: () => Promise<Duplex>;
  readonly #onChange: () => void;
  readonly #runtime: Runtime;
  #stream: Duplex | undefined;
  #isClosed = false;
  #done: ((error: string | undefined) => void) | undefined;

  constructor(dial: () => Promise<Duplex>, onChange: () => void, runtime: Runtime) {
    this.#dial = dial;
    this.#onChange = onChange;
    this.#runtime = runtime;
  }

  async deliver(spec: OfferSpec | null): Promise<void> {
    if (!this.#stream) {
      this.#stream = await this.#dial();
      void this.#listen(this.#stream);
    }
    if (this.#isClosed) {
      this.#stream.destroy();
      throw new Error("the peering ended while the consumer was being dialled");
    }
    const answered = new Promise<string | undefined>((resolve) => {
      this.#done = resolve;
    });
    send(this.#stream, { spec });
    const scope = new Scope(this.#runtime.signal);
    scope.setDeadline(this.#runtime.clock, TIMEOUT_MS);
    const error = await unlessAborted(answered, scope.signal)
      .catch((cause: unknown) => {
        this.#stream?.destroy();
        throw cause;
      })
      .finally(() => scope.close());
    if (error !== undefined) throw new Error(error);
  }

  close(): void {
    this.#isClosed = true;
    this.#stream?.destroy();
  }

  async #listen(stream: Duplex): Promise<void> {
    let cause = "the consumer closed the stream";
    try {
      for await (const { done, verdict } of messages(stream, answerMessageSchema)) {
        if (verdict !== undefined) this.verdict = verdict;
        if (done) this.#done?.(done.error?.slice(0, 1000));
        else this.#onChange();
      }
    } catch (error) {
      cause = messageOf(error);
    }
    stream.destroy();
    this.#stream = this.verdict = undefined;
    this.#done?.(cause);
    this.#onChange();
  }
}

/** With a kubeconfig, which needs rights on the one Advertisement with our name, and none on its status. */
export class ApiCourier implements Courier {
  readonly #name: string;
  readonly #clusterID: string;
  readonly #scope: Scope;
  readonly #client: KubeClient;
  readonly #objects: Objects<Advertisement>;
  readonly #cache: Informer<Advertisement>;

  constructor(
    connection: Connection,
    sender: { clusterName: string; clusterID: string },
    onChange: () => void,
    runtime: Runtime,
  ) {
    const { clusterName: name } = sender;
    this.#name = name;
    this.#clusterID = sender.clusterID;
    this.#scope = new Scope(runtime.signal);
    this.#client = new KubeClient(connection, this.#scope);
    this.#objects = this.#client.resource(advertisements).within({ timeoutMs: TIMEOUT_MS });
    const options = {
      ...runtime,
      troubles: undefined,
      signal: this.#scope.signal,
      fieldSelector: `metadata.name=${name}`,
    };
    this.#cache = new Informer(this.#client.resource(advertisements), options);
    this.#cache.onChange(onChange);
  }

  get verdict(): OfferVerdict | null | undefined {
    const stored = this.#cache.get(this.#name);
    if (stored) return this.#isOurs(stored) ? verdictOf(stored.status) : null;
    return this.#cache.synced ? null : undefined;
  }

  async deliver(spec: OfferSpec | null): Promise<void> {
    const name = this.#name;
    const stored = await this.#objects.get(name);
    if (spec === null) {
      if (stored && this.#isOurs(stored)) await this.#objects.delete(name, { uid: stored.metadata.uid });
      return;
    }
    if (stored && !this.#isOurs(stored)) {
      throw new Error(
        `the consumer has an Advertisement named ${name} that is not ours; give this daemon another --cluster-name`,
      );
    }
    this.#cache.observe(await this.#objects.apply({ metadata: { name }, spec }));
  }

  close(): void {
    this.#scope.abort();
    this.#client.close();
  }

  /** Two providers may have been given one name. Neither may read the other's answer, or withdraw its offer. */
  #isOurs({ spec }: Advertisement): boolean {
    return spec?.offer !== undefined && spec.clusterID === this.#clusterID;
  }
}
