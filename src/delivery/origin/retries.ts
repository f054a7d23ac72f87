import { RETRY_ANNOTATION } from "../../api/cluster-controller.ts";
import type { Delivery } from "../../api/delivery.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { OriginPorts } from "./ports.ts";
import type { Sighting } from "./sighting.ts";

/** A cluster that fails in the same way again has nothing new to report, so its old report counts again after this. */
const PATIENCE_MS = 5000;

/** Acts on the retry annotation: each reachable cluster that is not Ready is asked to try again now. */
export class Retries {
  readonly #ports: OriginPorts;
  readonly #key: string;
  readonly #asked = new Set<string>();
  #handled: string | undefined;
  #untilMs = 0;

  constructor(ports: OriginPorts, key: string) {
    this.#ports = ports;
    this.#key = key;
  }

  /** Gives the request that the status may now call handled. It waits for no answer. */
  handle({ metadata, status }: Delivery, sightings: readonly Sighting[]): string | undefined {
    const { assigner, runtime } = this.#ports;
    const request = metadata.annotations?.[RETRY_ANNOTATION];
    if (request === undefined || request === (this.#handled ?? status?.handled?.retry)) return request;
    this.#handled = request;
    this.#untilMs = runtime.clock.monotonicMs() + PATIENCE_MS;
    for (const { listing, contact, report } of sightings) {
      if (contact !== "InTouch" || !report || (report.state === "Ready" && !report.drifted)) continue;
      if (report.state === "Failed") this.#asked.add(listing.name);
      assigner.ask(listing.name, { type: "retry", name: this.#key }).catch((error: unknown) => {
        const fields = { delivery: this.#key, member: listing.name, cause: messageOf(error) };
        runtime.log.debug(fields, "a request to try again was lost");
      });
    }
    return request;
  }

  /** How much longer some cluster's failure is in doubt. */
  get leftMs(): number {
    return this.#asked.size > 0 ? Math.max(0, this.#untilMs - this.#ports.runtime.clock.monotonicMs()) : 0;
  }

  isAwaited(cluster: string): boolean {
    return this.#asked.has(cluster) && this.leftMs > 0;
  }

  noteReport(cluster: string): void {
    this.#asked.delete(cluster);
  }
}
