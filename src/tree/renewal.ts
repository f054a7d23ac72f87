import { Alarm } from "../runtime/alarm.ts";
import { messageOf } from "../runtime/errors.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import { backoffMs } from "../runtime/retry.ts";
import type { Dial } from "../tunnel/dial.ts";
import { INTERVALS, type TreeContext } from "./context.ts";
import { enrol, type Petition, type Ruling } from "./enrolment.ts";
import { STAGGER_MS } from "./parent-dialer.ts";
import { race } from "./race.ts";
import type { Surroundings } from "./surroundings.ts";

/** The share of a certificate's life after which it is renewed. */
const RENEW_AT = 2 / 3;

/** Gets a new certificate when the old one ages, has expired, or states a home path from before a move. */
export class Renewal {
  readonly #context: TreeContext;
  readonly #surroundings: Surroundings;
  readonly #dial: Dial;
  readonly #alarm: Alarm;
  readonly #warn: Warn;
  #saidToBeOutdated = false;
  #busy = false;
  #attempts = 0;
  #notBeforeMs = 0;

  /** `dial` shows no certificate, since ours may no longer be accepted. */
  constructor(context: TreeContext, surroundings: Surroundings, dial: Dial) {
    this.#context = context;
    this.#surroundings = surroundings;
    this.#dial = dial;
    this.#warn = quietWarnings(context.log, context.clock);
    this.#alarm = new Alarm(context.clock, context.signal, () => void this.#renew());
    this.review();
  }

  outdated(): void {
    this.#saidToBeOutdated = true;
    this.review();
  }

  /** Call it on each beacon and each notice. */
  review(): void {
    if (!this.#isDue()) this.#attempts = 0;
    else if (!this.#busy) this.#alarm.within(this.#notBeforeMs - this.#context.clock.monotonicMs());
  }

  #isDue(): boolean {
    const { identity, notices, time } = this.#context;
    const { issuedAtMs, expiresAtMs } = identity.member;
    const aged = time.known && time.nowMs() > issuedAtMs + (expiresAtMs - issuedAtMs) * RENEW_AT;
    return aged || this.#saidToBeOutdated || notices.hasMoved(identity.member);
  }

  async #renew(): Promise<void> {
    const { clock, heartbeatMs, identity, log, notices, random, time } = this.#context;
    if (!this.#isDue()) return;
    this.#busy = true;
    try {
      const ruling = await this.#ask();
      if (ruling && "refused" in ruling) {
        if (ruling.notice) notices.add([ruling.notice]);
        throw new Error(ruling.refused);
      }
      if (ruling) {
        const { issuedAtMs } = identity.member;
        // One of ours that was issued in the future is from a root whose clock has since been put right.
        if (identity.trust.identify(ruling.certificate).issuedAtMs < issuedAtMs && issuedAtMs <= time.nowMs()) {
          throw new Error("the certificate that came back is older than the one in use");
        }
        this.#saidToBeOutdated = false;
        identity.renew(ruling.certificate);
        this.#surroundings.learnAncestors(ruling.ancestors);
        log.info({ path: identity.member.path.join("/") }, "renewed the certificate");
      }
    } catch (error) {
      this.#warn({ cause: messageOf(error) }, "cannot renew the certificate; will try again");
    }
    const backoff = { firstMs: heartbeatMs / 5, capMs: heartbeatMs * INTERVALS.redial };
    this.#notBeforeMs = clock.monotonicMs() + backoffMs(++this.#attempts, backoff, random);
    this.#busy = false;
    this.review();
  }

  /** Each attempt starts one candidate further on, so that no single relay can stand in the way. */
  #ask(): Promise<Ruling | undefined> {
    const { clock, identity } = this.#context;
    const { name, certificate, trust } = identity;
    const candidates = this.#surroundings.candidates();
    const start = this.#attempts % candidates.length;
    const applicant = {
      name,
      clock,
      trustOf: () => trust,
      enrolment: (via: string) => ({
        petition: identity.sign("enrolment", { name, via } satisfies Petition),
        certificate,
      }),
    };
    return race(
      [...candidates.slice(start), ...candidates.slice(0, start)],
      {
        staggerMs: STAGGER_MS,
        attempt: async ({ address }, signal) => enrol(await this.#dial(address, signal), applicant),
        failed: ({ address }, error) =>
          this.#warn({ address, cause: messageOf(error) }, "cannot renew through a parent"),
        discard: () => {},
      },
      this.#context,
    );
  }
}
