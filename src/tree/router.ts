import { Alarm } from "../runtime/alarm.ts";
import { chunks } from "../runtime/collections.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { Ending } from "../tunnel/link.ts";
import { type Frame, type FrameOf, type FrameType, LIMITS, ProtocolError } from "../tunnel/protocol.ts";
import { openAnnouncement } from "./announcement.ts";
import type { TreeContext, TreeLink } from "./context.ts";
import { FrameQueue } from "./frame-queue.ts";
import { isNews, type RouteChange, RouteTable } from "./route-table.ts";

const RETELL_MS = 200;

type Handler = (frame: Frame, link: TreeLink) => void;

/** A daemon's links, the routes behind them, and who handles each frame. It keeps its parent told of the routes. */
export class Router {
  readonly routes: RouteTable<TreeLink>;
  /** Every open link, also those of a parent that is only being tried, and of a child that is trying us. */
  readonly links = new Set<TreeLink>();
  readonly onLink = new Listeners<[TreeLink]>();
  readonly onParent = new Listeners<[TreeLink]>();
  readonly onRoutes = new Listeners<[RouteChange<TreeLink>[]]>();
  readonly #context: TreeContext;
  readonly #handlers = new Map<FrameType, Handler>();
  readonly #retell: Alarm;
  readonly #intake: FrameQueue;
  #parent: TreeLink | undefined;
  /** The clusters that the parent has yet to hear of, each with the reason to give if it is gone. */
  #untold = new Map<string, string>();

  constructor(context: TreeContext) {
    const { identity, notices } = context;
    this.#context = context;
    this.#retell = new Alarm(context.clock, context.signal, () => this.#tellParent());
    this.#intake = new FrameQueue(context, (frame, link) => this.#handlers.get(frame.type)?.(frame, link));
    this.routes = new RouteTable({
      self: () => identity.member,
      peerOf: (link) => link.peer.member,
      isRevoked: (key) => notices.isRevoked(key),
    });
    this.handle("routes", (frame, link) => this.#learn(frame, link));
    notices.onAdded.add(() => this.#expelRevoked());
  }

  /** The link that this daemon is attached by. */
  get parent(): TreeLink | undefined {
    return this.#parent;
  }

  handle<T extends FrameType>(type: T, handler: (frame: FrameOf<T>, link: TreeLink) => void): void {
    this.#handlers.set(type, handler as Handler);
  }

  add(link: TreeLink): void {
    const { notices, signal } = this.#context;
    if (signal.aborted) link.close("Shutdown", "the daemon is shutting down");
    if (notices.isRevoked(link.peer.member.key)) link.close("Revoked", `${link.peer.member.name} was revoked`);
    if (link.ending) return;
    this.links.add(link);
    link.onClosed.add((ending) => this.#remove(link, ending));
    this.onLink.emit(link);
    link.listen((frame) => this.#intake.take(frame, link));
  }

  /** Makes this link the parent, and brings the subtree along. */
  attach(link: TreeLink): void {
    const old = this.#parent;
    this.#parent = link;
    this.onParent.emit(link);
    const subtree = [...this.routes.values()].map(({ announcement }) => announcement);
    subtree.sort((a, b) => a.member.path.length - b.member.path.length);
    this.#untold = new Map(subtree.map(({ member }) => [member.name, "LinkClosed"]));
    this.#tellParent();
    old?.close("Left", `it attached to ${link.peer.member.name}`);
  }

  closeAll(reason: string, message: string): void {
    // The parent first, so that it hears one cause for this daemon rather than a withdrawal for each child.
    this.#parent?.close(reason, message);
    for (const link of [...this.links]) link.close(reason, message);
  }

  /** Where to send what is for this cluster. What is not in the table goes up, and nothing goes back. */
  nextHop(name: string, from?: TreeLink): TreeLink | undefined {
    const link = this.routes.get(name)?.link ?? (from?.peer.role === "parent" ? undefined : this.#parent);
    return link === from ? undefined : link;
  }

  /**
   * Whether traffic in this cluster's name may arrive by this link. Throws if a child speaks for a cluster
   * that it never announced; an honest one cannot, because routes and traffic keep their order.
   */
  speaksFor(link: TreeLink, name: string): boolean {
    if (link.peer.role === "parent") return name !== this.#context.identity.name;
    if (this.routes.claim(link, name)) return this.routes.get(name)?.link === link;
    throw new ProtocolError(`${link.peer.member.name} spoke for ${name}, which is not attached beneath it`);
  }

  /** Whether traffic in this cluster's name may be sent on this link: the other side of `speaksFor`. */
  maySpeakFor(link: TreeLink, name: string): boolean {
    if (link.peer.role === "child") return true;
    const isAnnounced = this.routes.get(name) !== undefined && !this.#untold.has(name);
    return link === this.#parent && (name === this.#context.identity.name || isAnnounced);
  }

  #learn({ announce, withdraw }: FrameOf<"routes">, link: TreeLink): void {
    if (link.peer.role !== "child") throw new ProtocolError("a parent sent routes");
    const announced = announce.map((signed) => openAnnouncement(this.#context.identity.trust, signed));
    const added = announced.filter(({ member }) => !this.routes.claim(link, member.name)).length;
    const gone = new Set(withdraw.map(({ name }) => name).filter((name) => this.routes.claim(link, name))).size;
    if (this.routes.claimCount(link) + added - gone > LIMITS.clustersPerChild) {
      throw new ProtocolError(`one child may have at most ${LIMITS.clustersPerChild} clusters behind it`);
    }
    this.#publish(this.routes.update(link, announced, withdraw));
  }

  #remove(link: TreeLink, { reason }: Ending): void {
    this.links.delete(link);
    this.#intake.forget(link);
    if (this.#parent === link) this.#parent = undefined;
    this.#publish(this.routes.remove(link, reason));
  }

  #expelRevoked(): void {
    for (const link of [...this.links]) {
      const { name, key } = link.peer.member;
      const notice = this.#context.notices.revocationOf(key);
      if (notice) link.close("Revoked", `${name} was revoked`, notice);
    }
    this.#publish(this.routes.review());
  }

  #publish(changes: RouteChange<TreeLink>[]): void {
    if (changes.length === 0) return;
    if (this.#parent) for (const { name, reason } of changes.filter(isNews)) this.#untold.set(name, reason);
    this.#tellParent();
    this.onRoutes.emit(changes);
  }

  /** While the link is congested only the latest news of each cluster is kept, so no churn below can overload it. */
  #tellParent(): void {
    const parent = this.#parent;
    if (!parent) return;
    // A withdrawal must not overtake a large frame in that cluster's name, which the parent would then refuse.
    const speaking = parent.overtakenSpeakers();
    const due = [...this.#untold].filter(([name]) => this.routes.get(name) || !speaking.has(name));
    if (due.length < this.#untold.size) this.#retell.within(RETELL_MS);
    for (const part of chunks(due, LIMITS.itemsPerFrame)) {
      if (parent.congested) {
        this.#retell.within(RETELL_MS);
        return;
      }
      parent.send({
        type: "routes",
        announce: part.flatMap(([name]) => this.routes.get(name)?.announcement.signed ?? []),
        withdraw: part.flatMap(([name, reason]) => (this.routes.get(name) ? [] : [{ name, reason }])),
      });
      for (const [name] of part) this.#untold.delete(name);
    }
  }
}
