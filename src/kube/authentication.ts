import type { X509Certificate } from "node:crypto";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { TLSSocket } from "node:tls";
import { configMaps } from "../api/core.ts";
import { AUTHENTICATED_GROUP } from "../api/rbac.ts";
import type { Clock } from "../runtime/clock.ts";
import { digestOf } from "../runtime/digest.ts";
import { quietWarnings, type Warn } from "../runtime/log.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { AnswerCache } from "./answer-cache.ts";
import type { KubeClient } from "./client.ts";
import { type CertifiedClient, certifiedClient, parseBundle } from "./client-certificate.ts";
import { isForbidden } from "./errors.ts";

/** How a browser, which can set no header on a WebSocket, sends its token. */
export const BEARER_PROTOCOL = "base64url.bearer.authorization.k8s.io.";

/** How long a review may take, and how long its yes and its no are believed. */
export const REVIEWS = { timeoutMs: 10_000, yesMs: 10_000, noMs: 2000 } as const;

/** For an HTTPS server whose requests go to an Authenticator, which judges the certificate itself. */
export const ASK_FOR_CERTIFICATE = { requestCert: true, rejectUnauthorized: false, ca: [] };

export interface User {
  username: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

interface ClientCas {
  certificates: X509Certificate[];
  /** A connection's chain is checked once for each reading of the CAs. */
  verdicts: WeakMap<TLSSocket, CertifiedClient | undefined>;
}

/** Tells who sent a request, as this cluster's API server would: by client certificate, or else by bearer token. */
export class Authenticator {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  readonly #warn: Warn;
  readonly #tokens: AnswerCache<User | undefined>;
  readonly #cas: AnswerCache<ClientCas>;
  readonly #showsCertificate = new WeakMap<TLSSocket, boolean>();

  constructor(client: KubeClient, { clock, log }: Pick<Runtime, "clock" | "log">) {
    this.#client = client;
    this.#clock = clock;
    this.#warn = quietWarnings(log, clock);
    this.#tokens = new AnswerCache(clock, (user) => (user ? REVIEWS.yesMs : REVIEWS.noMs));
    this.#cas = new AnswerCache(clock, () => REVIEWS.yesMs);
  }

  /** Undefined for a stranger. It throws if the API server could not be asked. */
  async authenticate({ socket, headers }: IncomingMessage): Promise<User | undefined> {
    const certified = socket instanceof TLSSocket && this.#hasCertificate(socket) && (await this.#certified(socket));
    if (certified) return certified;
    const token = bearerTokenOf(headers);
    return token ? this.#tokens.get(digestOf(token), () => this.#review(token)) : undefined;
  }

  #hasCertificate(socket: TLSSocket): boolean {
    const shows = this.#showsCertificate.get(socket) ?? socket.getPeerCertificate()?.raw !== undefined;
    this.#showsCertificate.set(socket, shows);
    return shows;
  }

  async #certified(socket: TLSSocket): Promise<User | undefined> {
    const { certificates, verdicts } = await this.#cas.get("", () => this.#readCas());
    if (!verdicts.has(socket)) verdicts.set(socket, certifiedClient(socket, certificates));
    const client = verdicts.get(socket);
    const nowMs = this.#clock.wallMs();
    if (!client || !(client.fromMs <= nowMs && nowMs <= client.untilMs)) return undefined;
    return { username: client.commonName, groups: [...client.organizations, AUTHENTICATED_GROUP] };
  }

  async #readCas(): Promise<ClientCas> {
    const published = await this.#client
      .resource(configMaps, "kube-system")
      .within({ timeoutMs: REVIEWS.timeoutMs })
      .get("extension-apiserver-authentication")
      .catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        this.#warn({ cause: error.message }, "client certificates are refused: the client CA cannot be read");
      });
    return { certificates: parseBundle(published?.data?.["client-ca-file"] ?? ""), verdicts: new WeakMap() };
  }

  async #review(token: string): Promise<User | undefined> {
    const { status } = await this.#client.json<{ status?: { authenticated?: boolean; user?: User } }>({
      method: "POST",
      path: "/apis/authentication.k8s.io/v1/tokenreviews",
      body: { apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: { token } },
      timeoutMs: REVIEWS.timeoutMs,
    });
    return status?.authenticated && status.user?.username ? status.user : undefined;
  }
}

function bearerTokenOf({
  authorization = "",
  "sec-websocket-protocol": protocols,
}: IncomingHttpHeaders): string | undefined {
  const token = /^bearer (\S+)/i.exec(authorization)?.[1];
  if (token) return token;
  const offered = protocols?.split(",").find((protocol) => protocol.trim().startsWith(BEARER_PROTOCOL));
  return offered && Buffer.from(offered.trim().slice(BEARER_PROTOCOL.length), "base64url").toString();
}
