import type { KubeObject, Resource } from "../api/meta.ts";
import { timestamp } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { KubeClient } from "./client.ts";
import { FIELD_MANAGER } from "./objects.ts";

const events: Resource<KubeObject & Record<string, unknown>> = {
  apiVersion: "v1",
  kind: "Event",
  plural: "events",
  namespaced: true,
};

/** The API server drops an Event after an hour, so one that still holds is said again before then. */
const REPEAT_AFTER_MS = 20 * 60_000;
const REMEMBERED = 4096;
const MAX_IN_FLIGHT = 64;
const MAX_MESSAGE_LENGTH = 4096;

/** Records Kubernetes Events. They are for people, so one that cannot be written is dropped, and a repeat is too. */
export class Events {
  readonly #client: KubeClient;
  readonly #runtime: Runtime;
  readonly #saidAtMs = new Map<string, number>();
  #inFlight = 0;

  constructor(client: KubeClient, runtime: Runtime) {
    this.#client = client;
    this.#runtime = runtime;
  }

  record({ apiVersion, kind, metadata }: KubeObject, type: "Normal" | "Warning", reason: string, text: string): void {
    const { clock, log, random } = this.#runtime;
    const { name, namespace, uid } = metadata;
    const message = text.slice(0, MAX_MESSAGE_LENGTH);
    const key = `${uid}/${reason}/${message}`;
    const isRepeat = clock.monotonicMs() - (this.#saidAtMs.get(key) ?? Number.NEGATIVE_INFINITY) < REPEAT_AFTER_MS;
    if (isRepeat || this.#inFlight >= MAX_IN_FLIGHT) return;
    if (this.#saidAtMs.size >= REMEMBERED) this.#saidAtMs.clear();
    this.#saidAtMs.set(key, clock.monotonicMs());
    const now = timestamp(clock.wallMs());
    const suffix = Math.floor(random() * 2 ** 52).toString(16);
    this.#inFlight++;
    this.#client
      .resource(events, namespace ?? "default")
      .create({
        metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, "")}.${suffix}` },
        involvedObject: { apiVersion, kind, name, namespace, uid },
        type,
        reason,
        message,
        source: { component: FIELD_MANAGER },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      })
      .catch((error: unknown) => {
        this.#saidAtMs.delete(key);
        log.debug({ reason, cause: messageOf(error) }, "cannot record an Event");
      })
      .finally(() => this.#inFlight--);
  }
}
