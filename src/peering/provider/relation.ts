import { formatCidr } from "../../api/cidr.ts";
import type { Peering } from "../../api/peering.ts";
import type { Cost } from "../../api/resources.ts";
import { type Amounts, resourceListOf } from "../../kube/amounts.ts";
import { timestamp } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { backoffMs } from "../../runtime/retry.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { OfferSpec, OfferVerdict } from "../exchange.ts";
import type { OwnNetwork } from "../own-network.ts";
import type { Courier } from "./courier.ts";
import type { ReturnCredential } from "./credential.ts";
import { endsOf, namespacesOf, ttlSecondsOf } from "./offer.ts";

const LONGEST_REFRESH_MS = 60_000;
const RETRY = { firstMs: 200, capMs: 10_000 };
const FIRST_ANSWER_MS = 250;

/** What the consumer should hold. */
interface Proposal {
  /** Those that are active or draining. With none, the offer is withdrawn. */
  standing: readonly Peering[];
  closing: boolean;
  resources: Amounts;
  cost: Cost | undefined;
}

interface RelationOptions {
  peer: string;
  clusterID: string;
  credential: ReturnCredential;
  network(): Promise<OwnNetwork>;
  nowMs(): number;
}

/** The conversation with one consumer: keeps its Advertisement fresh, and knows what it last said. */
export class Relation {
  readonly credential: ReturnCredential;
  /** Why the consumer may not have the latest offer. */
  trouble: string | undefined;
  verdict: OfferVerdict | null | undefined;
  podCIDR: string | undefined;
  isWithdrawn = false;
  readonly #options: RelationOptions;
  readonly #runtime: Runtime;
  readonly #firstAnswerDueMs: number;
  #delivered: { text: string; refreshAtMs: number } | undefined;
  #failures = 0;
  #failed: { courier: Courier | undefined; subject: string; retryAtMs: number } | undefined;

  constructor(options: RelationOptions, runtime: Runtime) {
    this.#options = options;
    this.#runtime = runtime;
    this.credential = options.credential;
    this.#firstAnswerDueMs = runtime.clock.monotonicMs() + FIRST_ANSWER_MS;
  }

  /** How much longer to wait before saying that there is no answer yet. Saying so would only delay a prompt one. */
  get patienceMs(): number {
    if (this.trouble || this.verdict?.phase) return 0;
    return Math.max(0, this.#firstAnswerDueMs - this.#runtime.clock.monotonicMs());
  }

  /** Never throws. It gives the time until it should be called again. */
  async converse(courierOf: () => Courier | undefined, proposal: Proposal): Promise<number> {
    const { clock, log, random } = this.#runtime;
    const versions = proposal.standing.map(({ metadata }) => [metadata.uid, metadata.generation]);
    const subject = JSON.stringify([versions, proposal.closing]);
    let courier: Courier | undefined;
    if (proposal.standing.length > 0) this.isWithdrawn = false;
    try {
      courier = courierOf();
      if (!courier) return LONGEST_REFRESH_MS;
      // A stream that breaks wakes us at once. Only news of our own cuts the pause short.
      if (this.#failed?.courier === courier && this.#failed.subject === subject) {
        const leftMs = this.#failed.retryAtMs - clock.monotonicMs();
        if (leftMs > 0) return leftMs;
      }
      const waitMs = await (proposal.standing.length > 0 ? this.#offer(courier, proposal) : this.#withdraw(courier));
      this.verdict = courier.verdict;
      this.trouble = this.#failed = undefined;
      this.#failures = 0;
      return waitMs;
    } catch (error) {
      this.trouble = messageOf(error).slice(0, 1000);
      if (this.#failures === 0)
        log.warn({ peer: this.#options.peer, cause: this.trouble }, "cannot deliver an offer; trying again");
      this.#delivered = this.verdict = undefined;
      const pauseMs = backoffMs(++this.#failures, RETRY, random);
      this.#failed = { courier, subject, retryAtMs: clock.monotonicMs() + pauseMs };
      return pauseMs;
    }
  }

  async #withdraw(courier: Courier): Promise<number> {
    if (!this.isWithdrawn) await courier.deliver(null);
    this.isWithdrawn = true;
    this.#delivered = undefined;
    return LONGEST_REFRESH_MS;
  }

  async #offer(courier: Courier, { standing, closing, resources, cost }: Proposal): Promise<number> {
    const { clusterID, network, nowMs } = this.#options;
    const { clock } = this.#runtime;
    const specs = standing.map(({ spec }) => spec);
    const found = specs.some(({ podCIDR }) => podCIDR) ? undefined : (await network()).podCIDR;
    this.podCIDR = specs.find(({ podCIDR }) => podCIDR)?.podCIDR ?? (found && formatCidr(found));
    const returning = specs.find(({ returnServer }) => returnServer);
    const recipient = courier.verdict?.phase === "Accepted" ? courier.verdict.sealingKey : undefined;
    const offer = {
      // Never empty: an apply that empties a map leaves null, which the schema refuses.
      resources: { pods: "0", ...resourceListOf(resources) },
      namespaces: namespacesOf(standing),
      podCIDR: this.podCIDR,
      ttlSeconds: ttlSecondsOf(standing),
      closing: closing || undefined,
      returnServer: returning?.returnServer,
      credential: returning && recipient ? await this.credential.current(returning, recipient) : undefined,
    };
    const overAtMs = Math.max(...standing.map((peering) => endsOf(peering).overAtMs));
    const text = JSON.stringify([offer, cost, overAtMs]);
    const isFresh = this.#delivered?.text === text && clock.monotonicMs() < this.#delivered.refreshAtMs;
    if (!isFresh || !courier.verdict) {
      // So that a consumer which is cut off lets go when we do.
      const ttlSeconds = Math.max(1, Math.min(offer.ttlSeconds, Math.ceil((overAtMs - nowMs()) / 1000)));
      const spec: OfferSpec = { clusterID, cost, timestamp: timestamp(nowMs()), offer: { ...offer, ttlSeconds } };
      await courier.deliver(spec);
      this.#delivered = {
        text,
        refreshAtMs: clock.monotonicMs() + Math.min(LONGEST_REFRESH_MS, (offer.ttlSeconds * 1000) / 3),
      };
    }
    return (this.#delivered?.refreshAtMs ?? 0) - clock.monotonicMs();
  }
}
