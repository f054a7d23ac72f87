import { ROOT } from "../api/cluster.ts";
import { messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import { isRecord, parseJson } from "../runtime/parse.ts";
import type { Channel } from "../tunnel/channel.ts";
import { Link } from "../tunnel/link.ts";
import { type FrameOf, LIMITS, TIMEOUTS } from "../tunnel/protocol.ts";
import type { Beacons } from "./beacons.ts";
import type { LinkPeer, TreeContext, TreeLink } from "./context.ts";
import { ENROL_SERVICE, type Enrolment, enrolmentSchema } from "./enrolment.ts";
import type { Requests } from "./requests.ts";
import type { Router } from "./router.ts";
import { vet } from "./vetting.ts";

/** Past this many refused joins in a minute, an address must wait for the next minute. Renewals are not held up. */
export const REFUSED_JOINS_PER_MINUTE = 60;
const REMEMBERED_ADDRESSES = 10_000;

interface ReceptionParts {
  router: Router;
  requests: Requests;
  beacons: Beacons;
  caCertificate: string;
}

/** Meets whoever dials this daemon: a member becomes a child, and a stranger may only ask the root for a certificate. */
export class Reception {
  readonly #context: TreeContext;
  readonly #parts: ReceptionParts;
  readonly #warn: Warn;
  readonly #linksByKey = new Map<string, TreeLink[]>();
  #refusals = { minute: 0, byAddress: new Map<string | undefined, number>() };

  constructor(context: TreeContext, parts: ReceptionParts) {
    this.#context = context;
    this.#parts = parts;
    this.#warn = quietWarnings(context.log, context.clock);
  }

  /** Settles when the handshake is over, which for a stranger is when it has its answer. */
  async accept(channel: Channel): Promise<void> {
    if (channel.certificate === undefined) return this.#serveStranger(channel);
    const { clock, heartbeatMs, identity, notices, time } = this.#context;
    const { path } = identity.member;
    const member = vet(this.#context, channel.certificate, "child");
    if ("reason" in member) {
      this.#warn({ from: channel.remoteHost, reason: member.reason, cause: member.message }, "refused a link");
      return Link.refuse(channel, member);
    }
    channel.admit();
    const { reachesRoot } = this.#parts.beacons;
    const greeting = { heartbeatMs, notices: notices.version, reachesRoot, timeMs: time.nowMs() };
    const link = await Link.open<LinkPeer>(channel, { role: "child", member }, greeting, clock);
    if (path.join() !== identity.member.path.join()) link.close("Moved", "the parent has a new home path");
    if (!link.ending) this.#track(link);
    this.#parts.router.add(link);
  }

  #track(link: TreeLink): void {
    const { key, name } = link.peer.member;
    const links = [...(this.#linksByKey.get(key) ?? []), link];
    this.#linksByKey.set(key, links);
    link.onClosed.add(({ reason, message }) => {
      const left = this.#linksByKey.get(key)?.filter((other) => other !== link) ?? [];
      if (left.length > 0) this.#linksByKey.set(key, left);
      else this.#linksByKey.delete(key);
      const atFault = reason === "ProtocolError" || reason === "Overloaded";
      if (atFault) this.#warn({ child: name, reason, cause: message }, "closed the link of a child");
      else this.#context.log.debug({ child: name, reason, cause: message }, "the link of a child ended");
    });
    if (links.length > LIMITS.linksPerMember) links[0]?.close("Replaced", `${name} opened too many links`);
  }

  async #serveStranger(channel: Channel): Promise<void> {
    const { clock, heartbeatMs, time } = this.#context;
    const greeting = {
      heartbeatMs: Math.max(heartbeatMs, TIMEOUTS.handshakeMs),
      ca: this.#parts.caCertificate,
      reachesRoot: this.#parts.beacons.reachesRoot,
      timeMs: time.nowMs(),
    };
    const link = await Link.open(channel, undefined, greeting, clock);
    const cancelTimer = clock.after(TIMEOUTS.handshakeMs, () => link.close("Timeout", "no enrolment came"));
    const request = await new Promise<FrameOf<"request"> | undefined>((resolve) => {
      if (link.ending) resolve(undefined);
      link.onClosed.add(() => resolve(undefined));
      link.listen((frame) => {
        if (frame.type === "request" && frame.service === ENROL_SERVICE) resolve(frame);
        else link.close("NoCertificate", "a daemon without a certificate must join first, with --join-token");
      });
    });
    cancelTimer();
    if (!request) return;
    const answer = await this.#passOn(request.body, channel.remoteHost);
    link.send({ type: "reply", from: ROOT, to: request.from, id: request.id, hops: 0, ...answer });
    // The stranger hangs up once it has the reply. A `bye` from here could overtake it.
    const cancelClose = clock.after(TIMEOUTS.handshakeMs, () => link.close("Timeout", "the enrolment is over"));
    link.onClosed.add(cancelClose);
    if (link.ending) cancelClose();
  }

  async #passOn(text: string, address: string | undefined): Promise<{ body?: string; error?: string }> {
    const minute = Math.floor(this.#context.clock.monotonicMs() / 60_000);
    if (minute !== this.#refusals.minute || this.#refusals.byAddress.size >= REMEMBERED_ADDRESSES) {
      this.#refusals = { minute, byAddress: new Map() };
    }
    const { byAddress } = this.#refusals;
    try {
      const enrolment = parseJson(enrolmentSchema, text, "the enrolment");
      if ((byAddress.get(address) ?? 0) >= REFUSED_JOINS_PER_MINUTE && !this.#isRenewal(enrolment)) {
        return { error: `over ${REFUSED_JOINS_PER_MINUTE} joins from this address were refused in a minute` };
      }
      const ruling = await this.#parts.requests.call(ROOT, ENROL_SERVICE, enrolment);
      if (isRecord(ruling) && "refused" in ruling) byAddress.set(address, (byAddress.get(address) ?? 0) + 1);
      return { body: JSON.stringify(ruling) };
    } catch (error) {
      return { error: messageOf(error) };
    }
  }

  #isRenewal(enrolment: Enrolment): boolean {
    if (enrolment.certificate === undefined) return false;
    try {
      return !this.#context.notices.isRevoked(this.#context.identity.trust.identify(enrolment.certificate).key);
    } catch {
      return false;
    }
  }
}
