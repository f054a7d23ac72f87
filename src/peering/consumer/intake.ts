import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { advertisements, OWN_ADVERTISEMENT } from "../../api/advertisement.ts";
import type { Member } from "../../identity/member.ts";
import { sleep } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { messages, type OfferSpec, type OfferVerdict, offerMessageSchema, send, verdictOf } from "../exchange.ts";
import type { PeeringParts } from "../parts.ts";

/** One sender costs this cluster's API at most five writes a second. */
const PACE_MS = 200;

/** Serves the `offer` stream: writes each sender's Advertisement under its proven name, and tells it the answer. */
export class Intake {
  readonly #parts: PeeringParts;
  readonly #runtime: Runtime;
  readonly #senders = new Map<string, { stream: Duplex; path: string; told?: OfferVerdict | null }>();

  constructor(parts: PeeringParts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
    parts.advertisements.onChange((name) => this.#tell(name));
  }

  /** The home path of a sender that is connected now. */
  pathOf(name: string): string | undefined {
    return this.#senders.get(name)?.path;
  }

  async serve(stream: Duplex, { name, path }: Member): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    this.#senders.get(name)?.stream.destroy();
    this.#senders.set(name, { stream, path: path.join("/") });
    this.#tell(name);
    try {
      for await (const { spec } of messages(stream, offerMessageSchema)) {
        // What is left of an older stream must not overwrite what a newer one has brought.
        if (this.#senders.get(name)?.stream !== stream) break;
        const error = await this.#write(name, spec).then(() => undefined, messageOf);
        send(stream, { done: { error } });
        await sleep(clock, PACE_MS, signal);
      }
    } catch (error) {
      log.debug({ member: name, cause: messageOf(error) }, "a stream of offers ended");
    }
    stream.destroy();
    if (this.#senders.get(name)?.stream === stream) this.#senders.delete(name);
  }

  async #write(name: string, spec: OfferSpec | null): Promise<void> {
    const { client, advertisements: cache } = this.#parts;
    const objects = client.resource(advertisements);
    const stored = cache.get(name);
    if (name === OWN_ADVERTISEMENT || (stored && (!stored.spec?.offer || stored.spec.offer.returnServer))) {
      if (spec) throw new Error(`the consumer has an Advertisement named ${name} that is not ours`);
    } else if (spec) {
      const { returnServer: _server, credential: _credential, ...offer } = spec.offer;
      cache.observe(await objects.apply({ metadata: { name }, spec: { ...spec, offer } }));
    } else if (stored) {
      await objects.delete(name, { uid: stored.metadata.uid });
    }
  }

  #tell(name: string): void {
    const sender = this.#senders.get(name);
    const stored = this.#parts.advertisements.get(name);
    const verdict = stored?.spec?.offer ? verdictOf(stored.status) : null;
    if (!sender || isDeepStrictEqual(sender.told, verdict)) return;
    sender.told = verdict;
    send(sender.stream, { verdict });
  }
}
