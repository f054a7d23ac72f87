import { randomUUID } from "node:crypto";
import type { Cancel } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { jsonOrUndefined } from "../runtime/parse.ts";
import { type FrameOf, LIMITS, TIMEOUTS } from "../tunnel/protocol.ts";
import type { TreeContext, TreeLink } from "./context.ts";
import type { Router } from "./router.ts";

type Request = FrameOf<"request">;
type Reply = FrameOf<"reply">;

/** `from` is as the relays on the way report it. A service that needs proof has its caller sign the body. */
type Service = (body: unknown, from: string) => Promise<unknown> | unknown;

const MAX_SERVED_AT_ONCE = 1024;
const ECHO_SERVICE = "echo";

interface Pending {
  to: string;
  settle(reply: Pick<Reply, "body" | "error">): void;
  cancelTimer: Cancel;
}

/** Small questions and answers between two daemons, routed hop by hop. Either may be lost, so callers ask again. */
export class Requests {
  readonly #context: TreeContext;
  readonly #router: Router;
  readonly #services = new Map<string, Service>();
  readonly #pending = new Map<string, Pending>();
  /** On each link, since when a large frame from one daemon to another has been in the queue. */
  readonly #queuedAtMs = new WeakMap<TreeLink, Map<string, number>>();
  #serving = 0;

  constructor(context: TreeContext, router: Router) {
    this.#context = context;
    this.#router = router;
    const receive = (frame: Request | Reply, link: TreeLink): void => {
      if (router.speaksFor(link, frame.from)) this.#route(frame, link);
    };
    this.serve(ECHO_SERVICE, () => null);
    router.handle("request", receive);
    router.handle("reply", receive);
    context.signal.addEventListener("abort", () => {
      for (const id of [...this.#pending.keys()]) this.#settle(id, { error: "the daemon is shutting down" });
    });
  }

  serve(name: string, service: Service): void {
    this.#services.set(name, service);
  }

  call(to: string, service: string, body: unknown): Promise<unknown> {
    const { clock, identity, signal } = this.#context;
    // Unguessable, since any relay on the way may answer with an error.
    const id = randomUUID();
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const text = encode(body);
      this.#pending.set(id, {
        to,
        settle: (reply) =>
          reply.error === undefined ? resolve(jsonOrUndefined(reply.body ?? "")) : reject(new Error(reply.error)),
        cancelTimer: clock.after(TIMEOUTS.requestMs, () => this.#settle(id, { error: `${to} did not answer` })),
      });
      this.#route({ type: "request", from: identity.name, to, id, service, body: text, hops: 0 });
    });
  }

  /**
   * Sends a question after all that has left by this link, and calls back on its reply, however late. Even a refusal
   * shows that what went before is no longer on its way. If the link ends first, it never calls back.
   */
  follow(link: TreeLink, to: string, arrived: () => void): void {
    const { clock, identity, signal } = this.#context;
    const id = randomUUID();
    const ask = (): void => {
      this.#pending.delete(id);
      if (link.ending || signal.aborted) return;
      this.#pending.set(id, { to, settle: arrived, cancelTimer: clock.after(TIMEOUTS.requestMs, ask) });
      link.send({ type: "request", from: identity.name, to, id, service: ECHO_SERVICE, body: "null", hops: 1 });
    };
    ask();
  }

  #route(frame: Request | Reply, from?: TreeLink): void {
    const self = this.#context.identity.name;
    if (frame.to === self) {
      if (frame.type === "request") void this.#answer(frame);
      else if (this.#pending.get(frame.id)?.to === frame.from || frame.error) this.#settle(frame.id, frame);
      return;
    }
    const link = frame.hops < LIMITS.hops ? this.#router.nextHop(frame.to, from) : undefined;
    const isCongested = link && (link.congested || this.#isBehindOverdue(frame, link));
    if (link && !isCongested && this.#router.maySpeakFor(link, frame.from)) {
      this.#send({ ...frame, hops: frame.hops + 1 }, link);
    } else if (frame.type === "request") {
      const error = isCongested
        ? `the link from ${self} towards ${frame.to} is congested`
        : `${self} has no route to ${frame.to}`;
      this.#reply(frame, { error });
    }
  }

  /** The caller of an earlier large one has given up, and this is most likely its repeat. */
  #isBehindOverdue(frame: Request | Reply, link: TreeLink): boolean {
    const sinceMs = isLarge(frame) ? this.#queuedAtMs.get(link)?.get(pairOf(frame)) : undefined;
    return sinceMs !== undefined && this.#context.clock.monotonicMs() - sinceMs >= TIMEOUTS.requestMs;
  }

  #send(frame: Request | Reply, link: TreeLink): void {
    link.send(frame);
    if (!isLarge(frame)) return;
    const queued = this.#queuedAtMs.get(link) ?? new Map<string, number>();
    const pair = pairOf(frame);
    this.#queuedAtMs.set(link, queued);
    if (!queued.has(pair)) queued.set(pair, this.#context.clock.monotonicMs());
    link.whenLeft(frame, () => queued.delete(pair));
  }

  async #answer(request: Request): Promise<void> {
    try {
      const service = this.#services.get(request.service);
      if (++this.#serving > MAX_SERVED_AT_ONCE) throw new Error(`${request.to} is busy`);
      if (!service) throw new Error(`${request.to} does not serve ${request.service}`);
      this.#reply(request, { body: encode(await service(jsonOrUndefined(request.body), request.from)) });
    } catch (error) {
      this.#reply(request, { error: messageOf(error).slice(0, 1000) });
    } finally {
      this.#serving--;
    }
  }

  #reply({ from, id }: Request, answer: Pick<Reply, "body" | "error">): void {
    this.#route({ type: "reply", from: this.#context.identity.name, to: from, id, hops: 0, ...answer });
  }

  #settle(id: string, reply: Pick<Reply, "body" | "error">): void {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    pending?.cancelTimer();
    pending?.settle(reply);
  }
}

function isLarge({ body = "" }: Request | Reply): boolean {
  return body.length > LIMITS.promptBytes;
}

function pairOf({ type, from, to }: Request | Reply): string {
  return `${type}/${from}/${to}`;
}

function encode(body: unknown): string {
  const text = JSON.stringify(body ?? null);
  if (text.length > LIMITS.requestChars)
    throw new Error(`a body is over the limit of ${LIMITS.requestChars} characters`);
  return text;
}
